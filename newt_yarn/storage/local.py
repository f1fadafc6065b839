"""Local disk."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO, Self

from newt_yarn.storage.path import StoredPath


class LocalPath(StoredPath):
    def __init__(self, path: str) -> None:
        self.path = path

    def __str__(self) -> str:
        return self.path

    def _at(self, path: str) -> Self:
        return type(self)(path)

    def open(self) -> BinaryIO:
        return open(self.path, "rb")

    def create(self, parts: Iterable[Any], *, private: bool = True) -> None:
        mode = 0o600 if private else 0o666
        with open(self.path, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        self._sync_folder()

    def append(self, data: bytes) -> None:
        with open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "ab") as file:
            file.write(data)

    def rename(self, target: Self) -> None:
        try:
            os.link(self.path, target.path)  # unlike rename, it refuses to replace
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
                raise
            # A folder, or a file system without links.
            if target.exists():
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target.path) from None
            os.rename(self.path, target.path)
        else:
            os.unlink(self.path)
        target._sync_folder()

    def mkdir(self, *, parents: bool = False, private: bool = True) -> None:
        if parents:
            os.makedirs(self.parent.path, exist_ok=True)
        with suppress(FileExistsError):
            os.mkdir(self.path, 0o700 if private else 0o777)

    def make_private(self) -> None:
        os.chmod(self.path, 0o700)

    def list(self) -> list[str]:
        return os.listdir(self.path)

    def is_dir(self) -> bool:
        return stat.S_ISDIR(os.stat(self.path).st_mode)

    def size(self) -> int:
        return os.stat(self.path).st_size

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            (shutil.rmtree if self.is_dir() else os.unlink)(self.path)

    def _sync_folder(self) -> None:
        descriptor = os.open(self.parent.path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
