"""The framing of every file that tasks write for each other: a mark, a length, and that many bytes.

A mark says what the frame holds, and ends in the version of that encoding.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from newt_yarn.errors import IntegrityError

RUN, GROUPS, PAIRS, TABLE = b"NWR1", b"NWG1", b"NWP1", b"NWT1"

_HEADER = struct.Struct("<4sQ")


def frame(mark: bytes, payload: bytes) -> bytes:
    return _HEADER.pack(mark, len(payload)) + payload


def read_frame(file: BinaryIO, room: int, *marks: bytes) -> tuple[bytes, bytes, int]:
    """The next frame's mark and payload, and its whole size, which may not exceed `room`."""
    header = file.read(_HEADER.size)
    if len(header) == _HEADER.size:
        mark, length = _HEADER.unpack(header)
        if mark not in marks:
            raise IntegrityError(f"stored records are damaged, or from another version: a frame is marked {mark!r}")
        if _HEADER.size + length <= room and len(payload := file.read(length)) == length:
            return mark, payload, _HEADER.size + length
    raise IntegrityError("stored records end in the middle of a frame")


@contextmanager
def malformed() -> Iterator[None]:
    """Around decoding, which runs no user code and touches no storage: whatever fails there is the data's fault."""
    try:
        yield
    except (IntegrityError, MemoryError):
        raise
    except Exception as error:
        raise IntegrityError(f"stored records are malformed: {type(error).__name__}: {error}"[:500]) from None


def require(condition: object) -> None:
    if not condition:
        raise IntegrityError("stored records are malformed: their parts do not fit together")
