"""Python keys with their values: the blocks of a per-record job's shuffle."""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, repeat
from typing import Any

from newt_yarn.errors import ClusterError
from newt_yarn.mapreduce import frames, keys, values
from newt_yarn.mapreduce.jobs import Pairs

from .runs import Run, in_frames, read_run


@dataclass
class Groups:
    """Distinct normal keys, in order, and some values of each."""

    keys: list[Any]
    lists: list[list[Any]]

    def __len__(self) -> int:
        return len(self.keys)

    def rank(self, index: int) -> Any:
        return keys.rank(self.keys[index])

    def slice(self, start: int, stop: int) -> "Groups":
        return Groups(self.keys[start:stop], self.lists[start:stop])

    def merged(self, later: Sequence["Groups"]) -> "Groups":
        by_key: defaultdict[Any, list[Any]] = defaultdict(list, zip(self.keys, self.lists, strict=True))
        for block in later:
            deque(map(list.extend, map(by_key.__getitem__, block.keys), block.lists), 0)
        ordered = keys.ordered(list(by_key))
        return Groups(ordered, list(map(by_key.__getitem__, ordered)))

    def frames(self) -> Iterator[tuple[bytes, int]]:
        return group_frames(self.keys, list(map(len, self.lists)), list(chain.from_iterable(self.lists)))

    def pairs(self) -> Pairs:
        repeated = map(repeat, self.keys, map(len, self.lists))
        return list(chain.from_iterable(repeated)), list(chain.from_iterable(self.lists))


def group_frames(found: list[Any], counts: list[int], flat: list[Any]) -> Iterator[tuple[bytes, int]]:
    """Frames of keys, how many values each has, and those values end to end."""
    ends = list(accumulate(counts))

    def encode(start: int, stop: int, most: float) -> tuple[bytes, int]:
        first, last = bisect_right(ends, start), bisect_left(ends, stop)
        own = counts[first : last + 1]
        own[0] -= start - (ends[first] - counts[first])
        own[-1] -= ends[last] - stop
        data, weight = values.encode(found[first : last + 1], own, flat[start:stop], most=most)
        return frames.frame(frames.GROUPS, data), weight

    return in_frames(len(flat), encode)


def read_groups(run: Run) -> Iterator[Groups]:
    for payload in read_run(run, frames.GROUPS):
        with frames.malformed():
            found, counts, flat = values.decode(payload)
            frames.require(len(found) == len(counts) and min(counts) > 0 and keys.ordered(found) == found)
            block = Groups(found, list(values.cut(flat, counts)))
        yield block


def whole_groups(blocks: Iterator[Groups]) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Each key once, with an iterator of all its values, which holds one block at a time."""
    block: Groups | None = next(blocks, None)
    intact = True

    def continued(key: Any, first: list[Any]) -> Iterator[list[Any]]:
        nonlocal block, intact
        intact = False
        yield first
        while (block := next(blocks, None)) is not None and block.keys[:1] == [key]:
            yield block.lists[0]
            if block := block.slice(1, len(block)):
                break
        intact = True

    def by_block() -> Iterator[Iterator[tuple[Any, Iterator[Any]]]]:
        while block is not None:
            yield zip(block.keys[:-1], map(iter, block.lists), strict=False)
            key = block.keys[-1]
            rest = continued(key, block.lists[-1])
            yield iter([(key, chain.from_iterable(rest))])
            deque(rest, 0)
            if not intact:
                raise ClusterError("a reduce's values could not be read, and the job's code caught the error")

    return chain.from_iterable(by_block())
