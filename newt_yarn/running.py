"""What user code can learn about, and tell to, the job that it runs in."""

import operator
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO

from newt_yarn.errors import InputError, ProgramError

if TYPE_CHECKING:
    from newt_yarn.bsp.comm import Comm
    from newt_yarn.storage import StoredPath


class Context:
    """The place where user code is running. Get it from `newt.context()`."""

    def __init__(
        self,
        locate: "Callable[[str], StoredPath]",
        host: str = "",
        attempt: int = 0,
        *,
        cloud: int = 0,
        rank: int | None = None,
        task: str | None = None,
    ) -> None:
        self.cloud = cloud
        self.host = host
        self.rank = rank
        self.task = task
        self.source: str | None = None
        self.attempt = attempt
        self.counters: dict[str, int] = {}
        self.figures: dict[str, object] = {}
        self.comm: Comm | None = None
        self._locate = locate

    def __reduce__(self) -> tuple[object, ...]:
        """Kept in a program's state, it is the live one again after a restore."""
        return context, ()

    def open(self, path: str | os.PathLike[str]) -> BinaryIO:
        """Opens a file to read bytes: one of the job's `input`, an `hdfs://` URL, or a path on this node."""
        return self._locate(os.fspath(path)).open()

    def files(self, path: str | os.PathLike[str]) -> list[str]:
        """The files in a folder, sorted, without hidden ones such as `_SUCCESS`; or the one file named."""
        name = os.fspath(path)
        place = self._locate(name)
        if not place.exists():
            raise InputError(f"{name} does not exist")
        return [os.path.join(name, inner) if inner else name for inner in place.files()]

    def count(self, name: str, n: int = 1) -> None:
        """Adds to a counter in the report. Work that is repeated after a fault counts once."""
        if not isinstance(name, str):
            raise TypeError(f"a counter's name must be a string, not {type(name).__name__}")
        self.counters[name] = self.counters.get(name, 0) + operator.index(n)

    def progress(self, **figures: object) -> None:
        """Shows figures, such as a residual, in the live progress line."""
        self.figures = self.figures | figures


current: Context | None = None
in_container = False


def context() -> Context:
    """The context of the step or task that is running."""
    if current is None:
        raise ProgramError("newt.context() works only inside a step or task; __init__ runs on the client")
    return current
