"""A rank's share of a file from `scipy.sparse.save_npz`, which SciPy itself can only load whole."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any, BinaryIO
from zipfile import ZipFile

import numpy as np
import scipy.sparse
from numpy.lib import format as npy
from numpy.typing import NDArray

from newt_yarn import InputError
from newt_yarn.algorithms.matrix_entries import Entries, Share, portion, real_values

_PIECE_ENTRIES = 1 << 20


class StoredArray:
    """An array in the .npy format, read in slices of its first axis. Reading forwards is fastest."""

    def __init__(self, file: IO[bytes]) -> None:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        self.shape, self._by_columns, self._dtype = read_header(file)
        if self._dtype.hasobject:
            raise ValueError("it holds pickled objects rather than numbers")
        self._file, self._start = file, file.tell()

    def read(self, start: int, stop: int) -> NDArray[Any]:
        if self._by_columns:
            return self.flat(0, math.prod(self.shape)).reshape(self.shape, order="F")[start:stop]
        width = math.prod(self.shape[1:])
        return self.flat(start * width, stop * width).reshape(stop - start, *self.shape[1:])

    def flat(self, start: int, stop: int) -> NDArray[Any]:
        self._file.seek(self._start + start * self._dtype.itemsize, os.SEEK_SET)
        data = self._file.read((stop - start) * self._dtype.itemsize)
        if len(data) < (stop - start) * self._dtype.itemsize:
            raise EOFError("it is shorter than its header says")
        return np.frombuffer(data, self._dtype)


class _Archive:
    def __init__(self, archive: ZipFile, stack: ExitStack) -> None:
        self._archive, self._stack = archive, stack

    def sliced(self, member: str) -> StoredArray:
        return StoredArray(self._stack.enter_context(self._archive.open(f"{member}.npy")))

    def whole(self, member: str) -> NDArray[Any]:
        with self._archive.open(f"{member}.npy") as file:
            return npy.read_array(file)


def read_share(file: BinaryIO, name: str, rank: int, size: int) -> Share:
    with ZipFile(file) as zipped, ExitStack() as stack:
        if not {"format.npy", "shape.npy", "data.npy"} <= set(zipped.namelist()):
            raise InputError(f"{name} holds no sparse matrix; write it with scipy.sparse.save_npz")
        archive = _Archive(zipped, stack)
        layout, sizes = archive.whole("format").astype(str).item(), archive.whole("shape").tolist()
        if len(sizes) != 2:
            raise InputError(f"{name} holds an array of shape {tuple(sizes)}, not a matrix")
        shape, data = (sizes[0], sizes[1]), archive.sliced("data")
        start, stop = portion(data.shape[0], rank, size)
        stride = max(1, _PIECE_ENTRIES // max(1, math.prod(data.shape[1:])))
        spans = [(first, min(first + stride, stop)) for first in range(start, stop, stride)]
        if layout not in _READERS:
            raise InputError(f"{name} has the unknown sparse format {layout!r}")
        pieces = []
        for rows, columns, values in _READERS[layout](archive, data, spans, shape):
            piece = Entries(*((columns, rows) if layout == "csc" else (rows, columns)), real_values(values, name))
            for indices, limit in zip(piece[:2], shape, strict=True):
                if indices.size and not 0 <= indices.min() <= indices.max() < limit:
                    raise InputError(f"{name} has entries outside its shape {shape}")
            pieces.append(piece)
        return Share(shape, pieces)


_Spans = list[tuple[int, int]]
_Pieces = Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]


def _compressed(archive: _Archive, data: StoredArray, spans: _Spans, shape: tuple[int, int]) -> _Pieces:
    """CSR and BSR; and CSC, as its transpose."""
    pointers, indices = archive.whole("indptr"), archive.sliced("indices")
    for start, stop in spans:
        first, last = np.searchsorted(pointers, np.array([start, stop - 1], pointers.dtype), side="right") - 1
        counts = np.diff(pointers[first : last + 2].clip(start, stop))
        rows = np.repeat(np.arange(first, last + 1, dtype=pointers.dtype), counts)
        columns, values = indices.read(start, stop), data.read(start, stop)
        if values.ndim == 3:
            _, height, width = values.shape
            block, down, across = np.nonzero(values)
            rows, columns = rows[block] * height + down, columns[block] * width + across
            values = values[block, down, across]
        yield rows, columns, values


def _coordinates(archive: _Archive, data: StoredArray, spans: _Spans, shape: tuple[int, int]) -> _Pieces:
    rows, columns = archive.sliced("row"), archive.sliced("col")
    for span in spans:
        yield rows.read(*span), columns.read(*span), data.read(*span)


def _diagonals(archive: _Archive, data: StoredArray, spans: _Spans, shape: tuple[int, int]) -> _Pieces:
    offsets = archive.whole("offsets")
    for start, stop in spans:
        some = scipy.sparse.dia_array((data.read(start, stop), offsets[start:stop]), shape).tocoo()
        yield some.row, some.col, some.data


_READERS = {"csr": _compressed, "csc": _compressed, "bsr": _compressed, "coo": _coordinates, "dia": _diagonals}
