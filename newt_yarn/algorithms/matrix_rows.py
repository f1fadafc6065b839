"""A square sparse matrix split by rows, so that every rank has about as many nonzeros.

A rank's vectors are *padded*: the entries that its rows need from lower ranks, its own entries, then
those that it needs from higher ranks. Only that halo is ever exchanged.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

import numpy as np
import scipy.sparse

import newt_yarn as newt
from newt_yarn.algorithms.matrix_entries import Entries, Indices, Vector

_MOST_BINS = 1 << 16


def histogram(pieces: list[Entries], order: int) -> Indices:
    """Nonzeros in each run of rows. Its size is bounded, since it is summed over all ranks."""
    width = _bin_width(order)
    counts = np.zeros(-(-order // width), np.int64)
    for piece in pieces:
        counts += np.bincount(piece.rows // width, minlength=len(counts))
    return counts


def split(counts: Indices, order: int, size: int) -> Indices:
    """Rank r gets the rows from `bounds[r]` to `bounds[r + 1]`, which may be none."""
    middles = np.cumsum(counts) - counts / 2
    bounds = np.searchsorted(middles, np.arange(size) * (counts.sum() / size)) * _bin_width(order)
    return np.append(np.minimum(bounds, order), order)


def _bin_width(order: int) -> int:
    return -(-order // _MOST_BINS)


def by_owner(piece: Entries, bounds: Indices) -> dict[int, Entries]:
    if not piece.rows.size:
        return {}
    lowest, highest = np.searchsorted(bounds, [piece.rows.min(), piece.rows.max()], side="right") - 1
    if lowest == highest:
        return {int(lowest): piece}
    owners = (np.searchsorted(bounds, piece.rows, side="right") - 1).astype(np.uint16)  # 16 bits sort by radix
    groups = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
    return {owner: piece.select(group) for owner, group in enumerate(groups) if group.size}


@dataclass
class Rows:
    """One rank's rows."""

    first: int
    matrix: "scipy.sparse.csr_array[np.float64, tuple[int, int]]"
    """Its columns are places in a padded vector."""
    own: slice
    """Where this rank's entries lie in a padded vector."""
    sources: dict[int, slice]
    """Where the entries from each other rank lie."""

    def times(self, padded: Vector) -> Vector:
        return cast(Vector, self.matrix @ padded)

    def padded(self, own: Vector) -> Vector:
        vector = np.zeros(self.matrix.shape[1])
        vector[self.own] = own
        return vector

    def fill_halo(self, vector: Vector, comm: "newt.Comm") -> None:
        for sender, values in comm.messages("halo"):
            vector[self.sources[sender]] = values


def assemble(pieces: list[Entries], bounds: Indices, rank: int) -> tuple[Rows, dict[int, Indices]]:
    """A rank's rows, and which of each other rank's own entries they need. Empties `pieces`, to save memory."""
    first, stop = int(bounds[rank]), int(bounds[rank + 1])
    outside = [np.flatnonzero((piece.columns < first) | (piece.columns >= stop)) for piece in pieces]
    needed = [piece.columns[places] for piece, places in zip(pieces, outside, strict=True)]
    halo = np.unique(np.concatenate([np.empty(0, np.int64), *needed]))
    below, height = int(np.searchsorted(halo, first)), stop - first
    places = np.arange(len(halo))
    places[below:] += height

    count, width = sum(len(piece.values) for piece in pieces), height + len(halo)
    index: type[np.integer[Any]] = np.int32 if max(count, width) < 2**31 else np.int64
    rows, columns, values = np.empty(count, index), np.empty(count, index), np.empty(count)
    while pieces:
        piece = pieces.pop()
        span = slice(count - len(piece.values), count)
        rows[span], columns[span], values[span] = piece.rows - first, piece.columns - (first - below), piece.values
        columns[span][outside.pop()] = places[np.searchsorted(halo, needed.pop())]
        count = span.start
    matrix = scipy.sparse.coo_array((values, (rows, columns)), shape=(height, width)).tocsr()

    runs = {owner: (a, b) for owner, (a, b) in enumerate(pairwise(np.searchsorted(halo, bounds))) if a < b}
    sources = {owner: slice(int(places[a]), int(places[b - 1]) + 1) for owner, (a, b) in runs.items()}
    needs = {owner: halo[a:b] - bounds[owner] for owner, (a, b) in runs.items()}
    return Rows(first, matrix, slice(below, below + height), sources), needs
