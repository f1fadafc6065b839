"""The few file operations that the commit protocol rests on.

Both implementations promise:

- Nothing makes a missing parent, except `mkdir(parents=True)`. Fencing depends on it.
- `create` and `rename` never replace anything: they raise FileExistsError.
- FileNotFoundError means that storage answered, and the path is not there. Any other failure is
  another OSError, so an outage never reads as absence.
"""

import posixpath
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, Self

_COPY_BYTES = 8 << 20


class StoredPath(ABC):
    path: str

    @abstractmethod
    def __str__(self) -> str:
        """A form that `locate` takes on any machine of the cluster."""

    @abstractmethod
    def _at(self, path: str) -> Self: ...

    @abstractmethod
    def open(self) -> BinaryIO:
        """Opens the file for buffered, seekable reading."""

    @abstractmethod
    def create(self, parts: Iterable[Any], *, private: bool = True) -> None:
        """Writes a new file from byte buffers, durably. A failure may leave part of it."""

    @abstractmethod
    def append(self, data: bytes) -> None:
        """Adds to an existing file."""

    @abstractmethod
    def rename(self, target: Self) -> None: ...

    @abstractmethod
    def mkdir(self, *, parents: bool = False, private: bool = True) -> None:
        """Makes a folder, unless it exists."""

    @abstractmethod
    def make_private(self) -> None:
        """Closes a folder to everyone but its owner."""

    @abstractmethod
    def list(self) -> list[str]:
        """The names in a folder."""

    @abstractmethod
    def is_dir(self) -> bool:
        """Raises FileNotFoundError if nothing is there."""

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def delete(self) -> None:
        """Removes a file or a whole folder, if it is there."""

    def __truediv__(self, name: str) -> Self:
        return self._at(posixpath.join(self.path, name) if name else self.path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return self._at(posixpath.dirname(self.path))

    def shares_file_system(self, other: "StoredPath") -> bool:
        """Whether a rename from one to the other is worth trying."""
        return str(self._at("/")) == str(other._at("/"))

    def exists(self) -> bool:
        try:
            self.is_dir()
        except FileNotFoundError:
            return False
        return True

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def chunks(self) -> Iterator[bytes]:
        with self.open() as file:
            while chunk := file.read(_COPY_BYTES):
                yield chunk

    def publish(self, parts: Iterable[Any], *, private: bool = True) -> None:
        """Writes a new file that appears whole or not at all."""
        draft = self.parent / f".draft-{secrets.token_hex(8)}"
        try:
            draft.create(parts, private=private)
            draft.rename(self)
        except BaseException:
            with suppress(OSError):
                draft.delete()
            raise

    def files(self, hidden: tuple[str, ...] = ("_", ".")) -> Iterator[str]:
        """The relative paths of the files below, in order; by default not those that Hadoop hides. A file gives ""."""
        if not self.is_dir():
            yield ""
            return
        for name in sorted(self.list()):
            if not name.startswith(hidden):
                yield from (f"{name}/{inner}" if inner else name for inner in (self / name).files(hidden))
