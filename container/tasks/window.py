"""Groups, combines and partitions a per-record map's output, one window at a time.

When a combiner runs, and where a window ends, follows from the pairs and the plan alone.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce import keys, values
from newt_yarn.mapreduce.jobs import Job, MapReduce, Pairs, RangePartitioned, TaskJob

from .codes import AnyCoder, Coder, TextCoder
from .groups import group_frames
from .pairs import Batch, not_a_pair, rebatched
from .raised import blaming
from .runs import Partitions
from .sorting import code_order
from .yielded import FIXED, as_it_is

_PAIR_BYTES = 24
"""A pair's code, and what sorting by it takes."""
_WORTH_COMBINING = 8
"""Until a window ends, fewer values than this free too little to pay for a call."""
_SLICE = 1 << 16

Column = NDArray[Any]
"""Python objects; or plain integers as numbers, which are moved without touching an object for each."""


def shuffle(job: Job, batches: Iterable[Batch], limit: int, partitions: Partitions) -> None:
    def spill(window: _Window) -> None:
        window.spill(job, partitions)

    if isinstance(job, TaskJob) and job.combines:
        _fill(batches, limit, None, lambda full: _fill(rebatched(job.combine_task(full.pairs())), limit, None, spill))
    else:
        _fill(batches, limit, getattr(job, "combine", None) if isinstance(job, MapReduce) else None, spill)


def _fill(batches: Iterable[Batch], limit: int, combine: Any, drain: "Callable[[_Window], None]") -> None:
    window = _Window(combine)
    for batch in batches:
        window.add(batch)
        if window.weight > limit and not window.shrinks_to(limit * 3 // 4):
            drain(window)
            window = _Window(combine)
            pa.default_memory_pool().release_unused()
    drain(window)


class _Window:
    """Pairs in the order that they came: the code of each key, and each value."""

    def __init__(self, combine: Any) -> None:
        self._combine = combine
        self._coder: Coder = TextCoder()
        self._codes: list[NDArray[Any]] = []
        self._values: list[Column] = []
        self._pairs_weight = 0

    @property
    def weight(self) -> int:
        return self._coder.weight + self._pairs_weight

    def add(self, batch: Batch) -> None:
        if not self._coder.add(batch.keys):
            self._codes.append(self._coder.settle())
            self._coder = AnyCoder(self._coder.keys(np.arange(len(self._coder))))
            self._coder.add(batch.keys)
        self._values.append(np.asarray(batch.integers) if batch.integers else _objects(batch.values))
        self._pairs_weight += batch.weight + _PAIR_BYTES * len(batch.values)

    def shrinks_to(self, limit: int) -> bool:
        self._codes.append(self._coder.settle())
        if self._coder.weight < limit < self.weight and self._combine is not None:
            self._combine_groups(self._coder.order(), _WORTH_COMBINING)
            self._pairs_weight = sum(values.weigh(held.tolist()) + _PAIR_BYTES * len(held) for held in self._values)
        return self.weight <= limit

    def pairs(self) -> Iterator[Pairs]:
        """In key order."""
        codes, held = self._taken()
        order = code_order(_inverse(self._coder.order())[codes])
        for start in range(0, len(order), _SLICE):
            some = order[start : start + _SLICE]
            distinct, places = np.unique(codes[some], return_inverse=True)
            yield _objects(self._coder.keys(distinct))[places].tolist(), held[some].tolist()

    def spill(self, job: Job, partitions: Partitions) -> None:
        self._codes.append(self._coder.settle())
        ranked = self._coder.order()
        if self._combine is not None:
            self._combine_groups(ranked, 2)
        codes, held = self._taken()
        counts = np.bincount(codes, minlength=len(self._coder))
        ranked = ranked[counts[ranked] > 0]
        found = self._coder.keys(ranked)
        places = _places(job, found, partitions.reducers)
        by_place = np.argsort(places, kind="stable")
        ranked, ordered = ranked[by_place], _objects(found)[by_place]
        held = held.take(code_order(_inverse(ranked, len(counts)).take(codes)))
        counts = counts[ranked]
        ends = np.concatenate([[0], np.cumsum(counts)])
        for partition, (start, stop) in enumerate(pairwise([0, *np.cumsum(np.bincount(places)).tolist()])):
            if start < stop:
                share = ordered[start:stop].tolist(), counts[start:stop].tolist()
                partitions.add(partition, group_frames(*share, held[ends[start] : ends[stop]].tolist()))

    def _taken(self) -> tuple[NDArray[Any], Column]:
        """Removes the pairs."""
        codes = np.concatenate([*self._codes, self._coder.settle()])
        held = np.concatenate([np.zeros(0, np.uint8), *self._values])
        self._codes, self._values = [], []
        return codes, held

    def _combine_groups(self, ranked: NDArray[Any], least: int) -> None:
        """Combines the values of each key that has at least so many, in key order."""
        codes, held = self._taken()
        counts = np.bincount(codes, minlength=len(self._coder))
        chosen = ranked[counts[ranked] >= least]
        order = code_order(_inverse(chosen, len(counts)).take(codes))
        counts = counts[chosen]
        total = int(counts.sum())
        self._codes, self._values = [codes[order[total:]]], [held[order[total:]]]
        held = held.take(order[:total])
        del codes, order
        groups = values.cut(held.tolist(), counts.tolist())
        del held
        lengths, combined = _combined(self._combine, self._coder.keys(chosen), groups)
        self._codes.append(np.repeat(chosen.astype(np.int32), lengths))
        packed = values.packed_integers(combined) if set(map(type, combined)) <= {int} else None
        self._values.append(np.asarray(packed[0]) if packed else _objects(combined))


def _combined(combine: Any, found: list[Any], groups: Iterator[list[Any]]) -> tuple[NDArray[Any], list[Any]]:
    """How many values the combiner gave for each key, and all of them."""
    key: Any = None
    ends, combined = [0], []

    def where() -> str:
        return f"combine of the key {values.shown(key)}"

    with blaming(where):
        for key, held in zip(found, map(iter, groups), strict=True):
            for pair in combine(key, held) or ():
                match pair:
                    case (same, value):
                        if same is not key and [keys.normal(same)] != [key]:
                            raise ProgramError(f"{where()} must keep that key, but gave {values.shown(same)}")
                        combined.append(value if type(value) in FIXED else as_it_is(value))
                    case _:
                        raise not_a_pair(pair, where())
            ends.append(len(combined))
    return np.diff(ends), combined


def _places(job: Job, found: list[Any], reducers: int) -> NDArray[np.uint16]:
    """The reducer of each of some sorted keys."""
    if reducers == 1:
        return np.zeros(len(found), np.uint16)
    if isinstance(job, RangePartitioned):
        cuts = [bisect_left(found, keys.rank(keys.normal(first)), key=keys.rank) for first in job.boundaries]
        return np.repeat(np.arange(len(cuts) + 1, dtype=np.uint16), np.diff([0, *cuts, len(found)]))
    hashes = keys.hashes(job.partition_keys(found) if isinstance(job, TaskJob) else found)
    return (np.array(hashes, np.uint64) % np.uint64(reducers)).astype(np.uint16)


def _inverse(codes: NDArray[Any], size: int | None = None) -> NDArray[np.int32]:
    """For each code below `size`, its place among `codes`; or a place after them all."""
    places = np.full(len(codes) if size is None else size, len(codes), np.int32)
    places[codes] = np.arange(len(codes), dtype=np.int32)
    return places


def _objects(items: list[Any]) -> Column:
    return np.fromiter(items, object, len(items))
