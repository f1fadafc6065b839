"""Small input files, uploaded end to end in a few large ones, since HDFS takes half a second to close a file."""

import errno
import io
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, BinaryIO, NoReturn

from newt_yarn.errors import InputError
from newt_yarn.storage import StoredPath, locate

PREFIX = "inputs/bundle-"
SMALL_BYTES = 1 << 20
_BUNDLE_BYTES = 8 << 20
_MEMBER = re.compile(r"(.+)#(\d+)\+(\d+)")

File = tuple[str, StoredPath, int]
"""A name, the file, and its size."""


def grouped(files: Sequence[File]) -> Iterator[list[File]]:
    """In order, as maps read them."""
    group: list[File] = []
    size = 0
    for file in files:
        group.append(file)
        if (size := size + file[2]) >= _BUNDLE_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def places(bundle: str, files: Sequence[File]) -> Iterator[tuple[str, str]]:
    """Each name, and what `member` takes to find it."""
    offset = 0
    for name, _, size in files:
        yield name, f"{bundle}#{offset}+{size}"
        offset += size


def write(target: StoredPath, files: Sequence[File]) -> None:
    data = bytearray()
    for name, source, size in files:
        if len(content := source.read()) != size:
            raise InputError(f"{name} changed while it was uploaded")
        data += content
    target.parent.mkdir(parents=True)
    target.create([data])


def member(job_dir: StoredPath, place: str) -> StoredPath:
    found = _MEMBER.fullmatch(place)
    assert found is not None
    return _Member(job_dir / found[1], int(found[2]), int(found[3]))


class _Member(StoredPath):
    """It can only be read."""

    def __init__(self, bundle: StoredPath, offset: int, length: int) -> None:
        self.path = bundle.path
        self._bundle, self._offset, self._length = bundle, offset, length

    def __str__(self) -> str:
        return str(self._bundle)

    def open(self) -> BinaryIO:
        return io.BytesIO(_content(str(self))[self._offset : self._offset + self._length])

    def is_dir(self) -> bool:
        return False

    def size(self) -> int:
        return self._length

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotADirectoryError(errno.ENOTDIR, "an input file can only be read", str(self))

    _at = create = append = rename = mkdir = make_private = list = delete = _refuse


@lru_cache(1)
def _content(bundle: str) -> bytes:
    return locate(bundle).read()
