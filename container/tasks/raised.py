"""Tells the user's exceptions from the engine's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from newt_yarn.errors import NewtError


class TaskRaised(Exception):
    """The user's code raised the exception that is this one's cause."""

    def __init__(self, where: str) -> None:
        super().__init__(where)
        self.where = where


@contextmanager
def blaming(where: Callable[[], str]) -> Iterator[None]:
    """Around the user's code. Engine code that it calls into raises only NewtError."""
    try:
        yield
    except (NewtError, TaskRaised, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise TaskRaised(where()) from error
