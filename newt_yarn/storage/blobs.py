"""Large stored files: a list of buffers, known by length and digest.

Layout, little-endian: b"NEWT", the format version (4 bytes), the number of parts (8 bytes), each
part's length (8 bytes), then the parts.
"""

import hashlib
import itertools
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from newt_yarn.errors import IntegrityError
from newt_yarn.protocol.control_pb2 import Blob
from newt_yarn.storage.path import StoredPath

FORMAT = 1

_HEAD = struct.Struct("<4sIQ")
_MAGIC = b"NEWT"
_SHA256_DIGITS = 64
_READ_BYTES = 64 << 20
_SMALL_BYTES = 4096


def frame(parts: Sequence[Any]) -> list[Any]:
    """The buffers that make up a file of these byte buffers. Small ones are joined, since each write has its price."""
    framed = [_HEAD.pack(_MAGIC, FORMAT, len(parts)), struct.pack(f"<{len(parts)}Q", *map(len, parts))]
    for small, run in itertools.groupby(parts, lambda part: len(part) < _SMALL_BYTES):
        alike = list(run)
        framed += [b"".join(alike)] if small else alike
    return framed


def digest(framed: Sequence[Any], *, voted: bool = False) -> str:
    """XXH3-128 guards against accidents. What is voted on needs SHA-256, which is seven times slower."""
    hasher = hashlib.sha256() if voted else xxhash.xxh3_128()
    for part in framed:
        hasher.update(part)
    return hasher.hexdigest()


def publish_once(place: StoredPath, parts: Sequence[Any]) -> None:
    """For a name that ends in the SHA-256 of these bytes, which another rank or replica may have stored already.

    A damaged copy is replaced, or computing it again would never mend it.
    """
    with suppress(FileNotFoundError):
        if place.exists():
            hasher = hashlib.sha256()
            for chunk in place.chunks():
                hasher.update(chunk)
            if place.name.endswith(hasher.hexdigest()):
                return
            place.delete()
    with suppress(FileExistsError):
        place.publish(parts)


def read(place: StoredPath, blob: Blob) -> list[NDArray[np.uint8]]:
    """The parts, each in memory of its own. Raises IntegrityError unless the file matches `blob`."""
    with place.open() as file:
        hasher, sizes = _read_head(file, place, blob)
        parts = [np.empty(size, np.uint8) for size in sizes]
        for part in parts:
            for start in range(0, part.size, _READ_BYTES):
                chunk = part.data[start : start + _READ_BYTES]
                file.readinto(chunk)  # type: ignore[attr-defined]
                hasher.update(chunk)
    if hasher.hexdigest() != blob.digest:
        raise IntegrityError(f"{place} does not match its digest")
    return parts


def peek(place: StoredPath, blob: Blob) -> bytes:
    """The first part alone, and so unchecked."""
    with place.open() as file:
        _, sizes = _read_head(file, place, blob)
        return file.read(sizes[0] if sizes else 0)


def _read_head(file: BinaryIO, place: StoredPath, blob: Blob) -> tuple[Any, tuple[int, ...]]:
    """Nothing is allocated for sizes that the file's known length cannot hold."""
    length = file.seek(0, 2)
    if length != blob.length or length < _HEAD.size:
        raise IntegrityError(f"{place} has {length} bytes, not {blob.length}")
    file.seek(0)
    head = file.read(_HEAD.size)
    magic, version, count = _HEAD.unpack(head)
    if (magic, version) == (_MAGIC, FORMAT) and _HEAD.size + 8 * count <= length:
        table = file.read(8 * count)
        sizes = struct.unpack(f"<{count}Q", table)
        if _HEAD.size + len(table) + sum(sizes) == length:
            return (hashlib.sha256 if len(blob.digest) == _SHA256_DIGITS else xxhash.xxh3_128)(head + table), sizes
    raise IntegrityError(f"{place} has a damaged header")
