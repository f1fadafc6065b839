"""Groups, combines and partitions a per-record map's output, one window at a time.

When a combiner runs, and where a window ends, follows from the pairs and the plan alone.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, compress, islice, repeat
from operator import ge, mod
from typing import Any

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce import keys, values
from newt_yarn.mapreduce.jobs import Job, MapReduce, RangePartitioned, TaskJob

from .groups import Groups
from .pairs import Batch, not_a_pair, rebatched
from .raised import blaming
from .runs import Partitions

_ENTRY_BYTES = 160
"""A key's place in the dict and its list, and what sorting them takes."""
_WORTH_COMBINING = 8
"""Until a window ends, fewer values than this free too little to pay for a call."""
_SLICE = 1 << 16


def shuffle(job: Job, batches: Iterable[Batch], limit: int, partitions: Partitions) -> None:
    combine = getattr(job, "combine", None) if isinstance(job, MapReduce) else None
    for groups in _windows(batches, limit, combine):
        if isinstance(job, TaskJob) and job.combines:
            pairs = (groups.slice(start, start + _SLICE).pairs() for start in range(0, len(groups), _SLICE))
            for combined in _windows(rebatched(job.combine_task(pairs)), limit, None):
                _spill(job, combined, partitions)
        else:
            _spill(job, groups, partitions)


def _windows(batches: Iterable[Batch], limit: int, combine: Any) -> Iterator[Groups]:
    """Each is emptied when the next is asked for, so that only one is ever in memory."""
    window = _Window(combine)
    for batch in batches:
        window.add(batch)
        if window.weight > limit and not window.shrinks_to(limit * 3 // 4):
            yield from window.drained()
    yield from window.drained()


class _Window:
    def __init__(self, combine: Any) -> None:
        self._combine = combine
        self._by_key: defaultdict[Any, list[Any]] = defaultdict(list)
        self._keys_weight = self.weight = 0

    def add(self, batch: Batch) -> None:
        by_key, known = self._by_key, len(self._by_key)
        # Only new keys are looked at: one that is found equals a normal key already.
        lists = None
        with suppress(TypeError):
            lists = list(map(by_key.__getitem__, batch.keys))
        new = self._keys_since(known)
        if lists is None or not keys.are_plain(new):
            for _ in new:
                by_key.popitem()
            lists = list(map(by_key.__getitem__, map(keys.normal, batch.keys)))
            new = self._keys_since(known)
        deque(map(list.append, lists, batch.values), 0)
        keys_weight = _ENTRY_BYTES * len(new) + values.weigh(new)
        self._keys_weight += keys_weight
        self.weight += keys_weight + batch.weight

    def shrinks_to(self, limit: int) -> bool:
        """Combines, if that could bring the weight down to `limit`."""
        if self._combine is None or self._keys_weight > limit:
            return False
        self._combine_lists(_WORTH_COMBINING)
        self.weight = self._keys_weight + values.weigh(list(chain.from_iterable(self._by_key.values())))
        return self.weight <= limit

    def drained(self) -> Iterator[Groups]:
        if self._combine is not None:
            self._combine_lists(2)
        groups = Groups.of(self._by_key)
        self._by_key.clear()
        self._keys_weight = self.weight = 0
        if groups:
            yield groups
        groups.keys.clear()
        groups.lists.clear()

    def _keys_since(self, known: int) -> list[Any]:
        return list(islice(reversed(self._by_key), len(self._by_key) - known))

    def _combine_lists(self, least: int) -> None:
        by_key, combine = self._by_key, self._combine
        key: Any = None

        def where() -> str:
            return f"combine of the key {values.shown(key)}"

        emptied = []
        with blaming(where):
            for key, held in compress(by_key.items(), map(ge, map(len, by_key.values()), repeat(least))):
                combined = []
                for pair in combine(key, iter(held)) or ():
                    match pair:
                        case (same, value):
                            if same is not key and [keys.normal(same)] != [key]:
                                raise ProgramError(f"{where()} must keep that key, but gave {values.shown(same)}")
                            combined.append(value)
                        case _:
                            raise not_a_pair(pair, where())
                held[:] = combined
                if not combined:
                    emptied.append(key)
        for key in emptied:
            del by_key[key]


def _spill(job: Job, groups: Groups, partitions: Partitions) -> None:
    if partitions.reducers == 1:
        partitions.add(0, groups)
    elif isinstance(job, RangePartitioned):
        cuts = [bisect_left(groups.keys, keys.rank(keys.normal(first)), key=keys.rank) for first in job.boundaries]
        for partition, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(groups)], strict=True)):
            partitions.add(partition, groups.slice(start, stop))
    else:
        hashed = job.partition_keys(groups.keys) if isinstance(job, TaskJob) else groups.keys
        places = list(map(mod, keys.hashes(hashed), repeat(partitions.reducers)))
        shares = [Groups([], []) for _ in range(partitions.reducers)]
        deque(map(list.append, map([share.keys for share in shares].__getitem__, places), groups.keys), 0)
        deque(map(list.append, map([share.lists for share in shares].__getitem__, places), groups.lists), 0)
        for partition, share in enumerate(shares):
            partitions.add(partition, share)
