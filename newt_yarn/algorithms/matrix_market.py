"""A rank's share of a Matrix Market file.

SciPy's reader takes only whole files, so each block of lines is given a header of its own.
"""

import codecs
import io
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from newt_yarn import InputError
from newt_yarn.algorithms.matrix_entries import Entries, Share, portion

_BLOCK_BYTES = 8 << 20
_BANNER = b"%%matrixmarket"
_WITHOUT_ENTRY = re.compile(rb"\n[ \t\r]*(?:%[^\n]*)?(?=\n)")
_VALUE = rb"[ \t]*+[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eEdD][-+]?+\d++)?+[ \t\r]*+\n"
_DENSE_LINES = re.compile(rb"(?:%s)*+" % _VALUE)
_SPARSE_LINES = re.compile(rb"(?:[ \t]*+\d++[ \t]++\d++[ \t]%s)*+" % _VALUE)
_FORTRAN_EXPONENTS = bytes.maketrans(b"dD", b"eE")


def has_banner(start: bytes) -> bool:
    return start.removeprefix(codecs.BOM_UTF8).lstrip().lower().startswith(_BANNER)


def read_share(file: BinaryIO, name: str, rank: int, size: int, compressed: bool) -> Share:
    import scipy.io

    header = _header(file, name)
    rows, columns, declared, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(header))
    if field in ("pattern", "complex"):
        raise InputError(f"{name} is a {field} matrix, but only real and integer values are supported")
    if symmetry == "skew-symmetric":
        raise InputError(f"{name} is skew-symmetric, which is not supported")
    shape = (rows, columns)
    if layout == "array":  # a value's place depends on all lines before it, so the file cannot be split
        if rank:
            return Share(shape, [])
        lines = _entry_lines(file.read(), name, _DENSE_LINES)
        return Share(shape, [_parse(f"array real {symmetry}\n{rows} {columns}", lines, name)])
    pieces = []
    for block in islice(_blocks(file), rank, None, size) if compressed else _own_blocks(file, rank, size):
        lines = _entry_lines(block, name, _SPARSE_LINES)
        if count := lines.count(b"\n"):
            pieces.append(_parse(f"coordinate real general\n{rows} {columns} {count}", lines, name))
    return Share(shape, pieces, declared, mirrored=symmetry != "general")


def _header(file: BinaryIO, name: str) -> bytes:
    """The banner and the line of sizes. The file is left at the first entry."""
    lines = (line.removeprefix(codecs.BOM_UTF8).strip() for line in iter(file.readline, b""))
    banner = next(filter(None, lines))
    if b"\r" in banner:
        raise InputError(f"{name} has lines that end with a lone carriage return; save it with LF or CRLF")
    sizes = next((line for line in lines if line and not line.startswith(b"%")), None)
    if sizes is None:
        raise InputError(f"{name} ends before the line that gives the matrix's size")
    if not re.fullmatch(rb"\d+\s+\d+(\s+\d+)?", sizes):
        raise InputError(f"{name}: the line {_shown(sizes)} should give the numbers of rows, columns and entries")
    return b"%%MatrixMarket" + banner[len(_BANNER) :].lower() + b"\n" + sizes + b"\n"


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    while block := file.read(_BLOCK_BYTES):
        yield block + file.readline()


def _own_blocks(file: BinaryIO, rank: int, size: int) -> Iterator[bytes]:
    """The lines that begin in this rank's part of the remaining bytes."""
    body = file.tell()
    start, stop = (body + offset for offset in portion(file.seek(0, os.SEEK_END) - body, rank, size))
    file.seek(start - 1)
    file.readline()
    while (left := stop - file.tell()) > 0:
        yield file.read(min(left, _BLOCK_BYTES) - 1) + file.readline()


def _entry_lines(block: bytes, name: str, valid: re.Pattern[bytes]) -> bytes:
    """Only the lines that hold entries, each with its line end, and spelled as SciPy needs them.

    SciPy ignores whatever follows a value's first valid characters, so unchecked it would read 1,5 as 1.
    """
    if not valid.fullmatch(block):
        block = _WITHOUT_ENTRY.sub(b"", b"\n" + block + b"\n")[1:]
        if (good := valid.match(block)) and (rest := block[good.end() :]):
            line = _shown(rest.partition(b"\n")[0])
            wanted = "one value" if valid is _DENSE_LINES else "a row, a column and a value, with spaces between"
            raise InputError(f"{name}: the line {line} should hold {wanted}; a value is a finite number such as -1.5e3")
    return block.translate(_FORTRAN_EXPONENTS, delete=b"+")


def _parse(header: str, lines: bytes, name: str) -> Entries:
    import scipy.io
    import scipy.sparse

    text = f"%%MatrixMarket matrix {header}\n".encode() + lines
    try:
        read = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(text)))
    except (ValueError, OverflowError) as error:
        if place := re.match(r"Line (\d+): (.*)", str(error)):
            line = text.split(b"\n")[int(place[1]) - 1]
            raise InputError(f"{name}: the line {_shown(line)} is not a valid entry: {place[2]}") from None
        raise
    return Entries(read.row, read.col, np.asarray(read.data, np.float64))


def _shown(line: bytes) -> str:
    return repr(line.strip()[:80].decode(errors="replace"))
