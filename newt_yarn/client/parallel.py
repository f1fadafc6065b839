"""Doing one thing in every cloud, when any of them may hang."""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from newt_yarn.errors import ClusterError, NewtError, storage_errors

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def in_parallel(
    action: Callable[[_In], _Out], clouds: Mapping[int, _In], patience_s: float = 30.0
) -> tuple[dict[int, _Out], dict[int, NewtError]]:
    """The results and the errors, by cloud. Once most clouds have answered, the rest get `patience_s` more."""
    answers: queue.SimpleQueue[tuple[int, _Out | Exception]] = queue.SimpleQueue()

    def attempt(number: int) -> None:
        try:
            with storage_errors():
                answers.put((number, action(clouds[number])))
        except Exception as error:
            answers.put((number, error))

    for number in clouds:
        if len(clouds) == 1:  # in this thread, so that Ctrl-C reaches it
            attempt(number)
        else:
            threading.Thread(target=attempt, args=(number,), daemon=True).start()
    results: dict[int, _Out] = {}
    errors: dict[int, NewtError] = {}
    deadline = None
    while len(results) + len(errors) < len(clouds):
        if deadline is None and 2 * (len(results) + len(errors)) >= len(clouds):
            deadline = time.monotonic() + patience_s
        try:
            number, answer = answers.get(timeout=None if deadline is None else max(0, deadline - time.monotonic()))
            if isinstance(answer, Exception):
                raise answer
            results[number] = answer
        except queue.Empty:
            late = clouds.keys() - results.keys() - errors.keys()
            errors |= {number: ClusterError(f"cloud {number} did not answer in time") for number in late}
        except NewtError as error:
            errors[number] = error
    return dict(sorted(results.items())), dict(sorted(errors.items()))
