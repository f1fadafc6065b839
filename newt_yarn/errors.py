"""Errors, split by who can fix them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class NewtError(Exception):
    """Base of every error that newt-yarn raises on purpose."""

    report: dict[str, Any] | None = None
    """The job's report, if the job got far enough to have one."""


class ProgramError(NewtError):
    """The user's code raised, or broke a rule of the programming model."""


class InputError(NewtError):
    """An option, path or input file is wrong. A step may raise it to end the job without a retry."""


class ClusterError(NewtError):
    """Machines, storage or the scheduler let the job down."""


class UndecidedError(NewtError):
    """Replicas disagreed and no answer could be certified."""


class IntegrityError(NewtError):
    """Stored data does not match its digest."""


BY_NAME: dict[str, type[NewtError]] = {
    kind.__name__: kind for kind in (NewtError, ProgramError, InputError, ClusterError, UndecidedError, IntegrityError)
}


@contextmanager
def storage_errors() -> Iterator[None]:
    """Gives a failure of storage to the user as one of the errors above."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        raise InputError(str(error)) from None
    except OSError as error:
        raise ClusterError(f"storage failed: {error}") from None
