"""A few shared bytes on which a rank shows where it is, so that its agent can tell without asking it."""

import mmap
import tempfile
from typing import IO

_BYTES = 8


def new_file() -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process that it is for)
    file.truncate(_BYTES)
    return file


def attach(descriptor: int) -> "memoryview[int]":
    """One number: twice the superstep, plus one while user code is running."""
    return memoryview(mmap.mmap(descriptor, _BYTES)).cast("Q")
