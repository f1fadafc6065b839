"""Reading parts of matrix and vector files inside a step. A file's content tells its format, not its name."""

import bz2
import gzip
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import BinaryIO, NamedTuple, cast
from zipfile import BadZipFile

import numpy as np
from numpy.lib.format import MAGIC_PREFIX as _NPY_MAGIC

import newt_yarn as newt
from newt_yarn.algorithms import matrix_market, matrix_npz
from newt_yarn.algorithms.matrix_entries import Share, Vector, real_values

_ZIP_MAGIC = b"PK"
_BATCH_NUMBERS = 1 << 16


class _Opened(NamedTuple):
    file: BinaryIO
    start: bytes
    compressed: bool


def read_share(path: str, rank: int, size: int) -> Share:
    """About 1/size of a matrix's entries. Over all ranks, each entry is read once."""
    with _open(path) as (file, start, compressed):
        if matrix_market.has_banner(start):
            return matrix_market.read_share(file, path, rank, size, compressed)
        if start.startswith(_ZIP_MAGIC):
            return matrix_npz.read_share(file, path, rank, size)
    raise newt.InputError(
        f"{path} is neither a Matrix Market file, which is ASCII text that starts with %%MatrixMarket, "
        f"nor a .npz from scipy.sparse.save_npz: " + (f"it starts with {start[:20]!r}" if start else "it is empty")
    )


def read_vector(path: str, length: int, first: int, stop: int) -> Vector:
    """The entries from `first` to `stop` of a vector that must have `length` of them."""

    def check(shape: tuple[int, ...]) -> None:
        if math.prod(shape) != length or max(shape, default=1) != length:
            found = " by ".join(f"{size:,}" for size in shape or (1,))
            raise newt.InputError(f"{path} holds {found} numbers, but the matrix has {length:,} rows")

    with _open(path) as (file, start, compressed):
        if start.startswith(_NPY_MAGIC):
            stored = matrix_npz.StoredArray(file)
            check(stored.shape)
            return real_values(stored.flat(first, stop), path)
        if start.startswith(_ZIP_MAGIC):
            raise newt.InputError(f"{path} is an archive; give a vector as text, .npy or Matrix Market")
        part, seen = np.zeros(stop - first), 0
        if matrix_market.has_banner(start):
            share = matrix_market.read_share(file, path, 0, 1, compressed)
            check(share.shape)
            check_count(path, share.declared, sum(len(piece.values) for piece in share.pieces))
            for rows, columns, values in share.pieces:
                places = rows + columns  # one of the two is 0
                own = (first <= places) & (places < stop)
                np.add.at(part, places[own] - first, values[own])
            return part
        numbers = _numbers(file, path)
        while (batch := np.fromiter(islice(numbers, _BATCH_NUMBERS), np.float64)).size:
            wanted = batch[max(0, first - seen) : max(0, stop - seen)]
            part[max(0, seen - first) :][: len(wanted)] = wanted
            seen += len(batch)
        check((seen,))
        return part


def check_count(path: str, declared: int | None, found: int) -> None:
    if declared is not None and found != declared:
        cause = "; was it cut short?" if found < declared else ""
        raise newt.InputError(f"{path} declares {declared:,} entries but holds {found:,}{cause}")


def _numbers(file: BinaryIO, path: str) -> Iterator[float]:
    """One column or one row. A table is refused, since its columns would be interleaved."""
    lines = widest = 0
    with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        for number, line in enumerate(text, 1):
            if words := line.partition("#")[0].partition("%")[0].split():
                lines, widest = lines + 1, max(widest, len(words))
                if lines > 1 and widest > 1:
                    raise newt.InputError(f"{path}, line {number}: it has several columns; give one number a line")
                try:
                    yield from map(float, words)
                except ValueError:
                    raise newt.InputError(
                        f"{path}, line {number}: {line.strip()[:80]!r} is not a number; "
                        "give one number a line, with a decimal point and no header"
                    ) from None


@contextmanager
def _open(path: str) -> Iterator[_Opened]:
    """Blames the file for what the parsers raise. An error of the storage is left to be retried."""
    try:
        with newt.context().open(path) as raw:
            start = _peek(raw)
            if start.startswith((b"\x1f\x8b", b"BZh")):
                with bz2.BZ2File(raw) if start.startswith(b"BZh") else gzip.GzipFile(fileobj=raw) as inner:
                    file = cast(BinaryIO, inner)
                    yield _Opened(file, _peek(file), True)
            else:
                yield _Opened(raw, start, False)
    except newt.InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise newt.InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise newt.InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (EOFError, BadZipFile, gzip.BadGzipFile, zlib.error) as error:
        raise newt.InputError(f"{path} is damaged or cut short: {error}") from None
    except ValueError as error:
        raise newt.InputError(f"{path} cannot be read: {error}") from None


def _peek(file: BinaryIO) -> bytes:
    start = file.read(256)
    file.seek(0)
    return start
