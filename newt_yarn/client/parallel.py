"""Doing one thing in every cloud, when any of them may hang."""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from newt_yarn.errors import ClusterError, NewtError, storage_errors

_In = TypeVar("_In")
_Out = TypeVar("_Out")

_UNDECIDED_PATIENCE = 10  # times as long, for a cloud whose answer could tip the balance


def in_parallel(
    action: Callable[[_In], _Out], clouds: Mapping[int, _In], patience_s: float = 30.0
) -> tuple[dict[int, _Out], dict[int, NewtError]]:
    """The results and the errors, by cloud. Once most have succeeded, or most failed, the rest get `patience_s`."""
    answers: queue.SimpleQueue[tuple[int, _Out | Exception]] = queue.SimpleQueue()

    def attempt(number: int) -> None:
        try:
            with storage_errors():
                answers.put((number, action(clouds[number])))
        except Exception as error:  # among several, whatever a cloud does costs only that cloud
            known = isinstance(error, NewtError) or len(clouds) == 1
            answers.put((number, error if known else ClusterError(f"{type(error).__name__}: {error}")))

    for number in clouds:
        if len(clouds) == 1:  # in this thread, so that Ctrl-C reaches it
            attempt(number)
        else:
            threading.Thread(target=attempt, args=(number,), daemon=True).start()
    results: dict[int, _Out] = {}
    errors: dict[int, NewtError] = {}
    deadline = last_resort = None
    while len(results) + len(errors) < len(clouds):
        if deadline is None and 2 * max(len(results), len(errors)) >= len(clouds):
            deadline = time.monotonic() + patience_s
        elif results or errors:
            last_resort = last_resort or time.monotonic() + _UNDECIDED_PATIENCE * patience_s
        try:
            until = deadline or last_resort
            number, answer = answers.get(timeout=until and max(0, until - time.monotonic()))
            if isinstance(answer, Exception):
                raise answer
            results[number] = answer
        except queue.Empty:
            late = clouds.keys() - results.keys() - errors.keys()
            errors |= {number: ClusterError(f"cloud {number} did not answer in time") for number in late}
        except NewtError as error:
            errors[number] = error
    return dict(sorted(results.items())), dict(sorted(errors.items()))
