"""HDFS through hdfs-native, which needs no JVM."""

import errno
import io
import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, Self

import hdfs_native

from newt_yarn.errors import ClusterError, InputError
from newt_yarn.storage import frozen, hadoop_conf, hdfs_client, kerberos
from newt_yarn.storage.path import StoredPath

_CHUNK_BYTES = 4 << 20


def locate(file_system: str | None, path: str, conf: str | None) -> "HdfsPath":
    file_system = file_system or hadoop_conf.settings(conf).get("fs.defaultFS", "").rstrip("/")
    if not file_system.startswith(("hdfs://", "viewfs://")):
        raise InputError(
            f"hdfs://{path} names no NameNode, and the Hadoop configuration has no HDFS as fs.defaultFS; "
            "set HADOOP_CONF_DIR, or name a cluster with --on"
        )
    return HdfsPath(file_system, "/" + posixpath.normpath(path).lstrip("/"), conf)


@contextmanager
def _os_errors(place: "HdfsPath") -> Iterator[None]:
    """hdfs-native raises RuntimeError for most failures, with the Java exception in its text."""
    try:
        with frozen.watch():
            yield
    except (RuntimeError, OSError, ClusterError) as error:
        text = str(error)
        if isinstance(error, FileNotFoundError) or "java.io.FileNotFoundException" in text:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(place)) from None
        if isinstance(error, FileExistsError) or "FileAlreadyExistsException" in text:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(place)) from None
        cause = text.split("\n\tat ")[0].split("\\n\\tat ")[0]
        silent = "".join(f"; the NameNode at {address} does not answer" for address in frozen.found.copy())
        raise OSError(f"{place}: {cause}{silent}") from None


class HdfsPath(StoredPath):
    def __init__(self, file_system: str, path: str, conf: str | None) -> None:
        self.file_system = file_system
        self.path = path
        self._conf = conf

    def __str__(self) -> str:
        return self.file_system + self.path

    def _at(self, path: str) -> Self:
        return type(self)(self.file_system, path, self._conf)

    @property
    def _hdfs(self) -> hdfs_native.Client:
        return hdfs_client.connect(self.file_system, self._conf, kerberos.login_for(self._conf))

    def open(self) -> BinaryIO:
        with _os_errors(self):
            return io.BufferedReader(_Reader(self, self._hdfs.read(self.path)), 1 << 18)

    def create(self, parts: Iterable[Any], *, private: bool = True) -> None:
        mode = 0o600 if private else 0o644
        options = hdfs_native.WriteOptions(permission=mode, overwrite=False, create_parent=False)
        with _os_errors(self):
            writer = self._hdfs.create(self.path, options)
        try:
            for part in parts:
                view = memoryview(part)
                for start in range(0, len(view), _CHUNK_BYTES):
                    with _os_errors(self):
                        # hdfs-native reads a view item by item, with the GIL, ten times slower than it writes bytes.
                        writer.write(view[start : start + _CHUNK_BYTES].tobytes())
            with _os_errors(self):
                writer.close()
        except BaseException:
            with suppress(OSError):  # closing it, as finalisation does, would make a short file look whole
                self.delete()
            raise

    def append(self, data: bytes) -> None:
        with _os_errors(self), self._hdfs.append(self.path) as writer:
            writer.write(data)

    def rename(self, target: Self) -> None:
        with _os_errors(self):
            self._hdfs.rename(self.path, target.path, overwrite=False)

    def mkdir(self, *, parents: bool = False, private: bool = True) -> None:
        with _os_errors(self):
            if parents:  # apart, because mkdirs gives its mode to the parents that it makes
                self._hdfs.mkdirs(self.parent.path, 0o755, create_parent=True)
            self._hdfs.mkdirs(self.path, 0o700 if private else 0o755, create_parent=False)

    def make_private(self) -> None:
        with _os_errors(self):
            self._hdfs.set_permission(self.path, 0o700)

    def list(self) -> list[str]:
        return [*self.modified()]

    def modified(self) -> dict[str, float]:
        """The names in a folder, each with the time of its last change."""
        with _os_errors(self):
            listed = self._hdfs.list_status(self.path)
            return {posixpath.basename(entry.path): entry.modification_time / 1000 for entry in listed}

    def is_dir(self) -> bool:
        with _os_errors(self):
            return self._hdfs.get_file_info(self.path).isdir

    def size(self) -> int:
        with _os_errors(self):
            return self._hdfs.get_file_info(self.path).length

    def delete(self) -> None:
        with _os_errors(self):
            self._hdfs.delete(self.path, recursive=True)


class _Reader(io.RawIOBase):
    """Gives hdfs-native's reader the `readinto` that buffered and text readers need."""

    def __init__(self, place: HdfsPath, reader: hdfs_native.FileReader) -> None:
        self._place = place
        self._reader = reader
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._reader))[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), str(self._place))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        wanted = min(len(view), len(self._reader) - self._position)
        filled = 0
        if wanted > 0:
            with _os_errors(self._place):
                for chunk in self._reader.read_range_stream(self._position, wanted):
                    view[filled : filled + len(chunk)] = chunk
                    filled += len(chunk)
        self._position += filled
        return filled

    def readall(self) -> bytes:
        rest = bytearray(max(0, len(self._reader) - self._position))
        return bytes(memoryview(rest)[: self.readinto(rest)])
