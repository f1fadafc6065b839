"""Calls the user's per-record code, and collects what it yields into batches.

A batch's size adapts to the weight of its pairs, and depends on nothing else.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from newt_yarn import running
from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce import values
from newt_yarn.mapreduce.jobs import MapReduce, Pairs

from .chunks import Chunk
from .raised import blaming
from .runs import FRAME_WEIGHT
from .yielded import FIXED, as_it_is

_MAP_PAIRS = 2048
_REDUCE_PAIRS = 256
"""Fewer, since one output can be as large as a whole group."""
_RECORD_WEIGHT = 8 << 20


class Batch(NamedTuple):
    keys: list[Any]
    values: list[Any]
    weight: int
    """Of the values."""
    integers: memoryview | None = None
    """The same values, if they are known to be plain integers."""


def mapped(job: MapReduce, chunks: Iterator[Chunk], is_last: bool) -> Iterator[Batch]:
    """`is_last` says that no shuffle follows."""
    step = 1
    for chunk in chunks:
        running.context().source = chunk.source
        mapper = _Mapper(job.map, chunk, is_last)
        while batch := mapper.take(step):
            step = _next_step(batch, step, _MAP_PAIRS)
            yield batch


def reduced(job: MapReduce, groups: Iterator[tuple[Any, Iterator[Any]]]) -> Iterator[Batch]:
    key: Any = None

    def outputs() -> Iterator[Iterable[Any]]:
        nonlocal key
        reduce = job.reduce
        for key, held in groups:
            output = reduce(key, held)
            if output is not None:
                yield output

    def where() -> str:
        return f"reduce of the key {values.shown(key)}"

    pairs, step = chain.from_iterable(outputs()), 1
    while True:
        collected = _Collected(where, any_keys=True)
        with blaming(where):
            if not collected.add(islice(pairs, step)):
                return
        batch = collected.batch()
        step = _next_step(batch, step, _REDUCE_PAIRS)
        yield batch


def rebatched(batches: Iterator[Pairs]) -> Iterator[Batch]:
    """The same pairs, in batches that do not depend on how they came."""
    keys: list[Any] = []
    held: list[Any] = []
    step = 1
    for more_keys, more_held in batches:
        keys += more_keys
        held += more_held
        start = 0
        while len(keys) - start >= step:
            batch = _weighed(keys[start : start + step], held[start : start + step])
            start += step
            step = _next_step(batch, step, _MAP_PAIRS)
            yield batch
        del keys[:start], held[:start]
    if keys:
        yield _weighed(keys, held)


def not_a_pair(found: Any, where: str) -> ProgramError:
    return ProgramError(f"{where} must yield (key, value) pairs, but gave {values.shown(found)}")


class _Mapper:
    def __init__(self, function: Callable[[Any], Iterable[Any] | None], chunk: Chunk, is_last: bool) -> None:
        self._is_last = is_last
        self._chunk = chunk
        self._index = 0
        self._output: Iterator[Any] = iter(())
        self._pairs = chain.from_iterable(self._outputs(function, chunk.records()))

    def take(self, count: int) -> Batch | None:
        """At least `count` pairs, unless the chunk ends."""
        collected = _Collected(self._where, any_keys=self._is_last)
        keys, held = collected.keys, collected.values
        with blaming(self._where):
            collected.add(islice(self._pairs, count))
            # A batch ends with a record, so that it is the same whatever order the record's pairs come in,
            # as from a set. Only a record with a huge output is cut.
            step, weight = 32, 0
            while collected.add(islice(self._output, step)) == step:
                weight += values.weigh(keys[-step:]) + values.weigh(held[-step:])
                if weight > _RECORD_WEIGHT:
                    break
                step = min(2 * step, _MAP_PAIRS)
        return collected.batch() if keys else None

    def _outputs(self, function: Callable[[Any], Iterable[Any] | None], records: list[Any]) -> Iterator[Iterator[Any]]:
        for self._index, record in enumerate(records):
            output = function(record)
            if output is not None:
                self._output = output = iter(output)
                yield output

    def _where(self) -> str:
        return f"map of {self._chunk.where(self._index)}"


class _Collected:
    def __init__(self, where: Callable[[], str], *, any_keys: bool) -> None:
        """Without `any_keys` they are for the shuffle, which refuses those that could change."""
        self.keys: list[Any] = []
        self.values: list[Any] = []
        self._kinds: set[type | None] = set()
        self._where = where
        self._any_keys = any_keys

    def add(self, pairs: Iterator[Any]) -> int:
        """How many there were. This runs for every pair, so it looks closer only when a type changes."""
        keys, held, kinds, before = self.keys, self.values, self._kinds, len(self.keys)
        fixed, any_keys = None, self._any_keys
        for pair in pairs:
            try:
                key, value = pair if type(pair) is tuple else _sequence(pair)
            except ValueError:
                raise not_a_pair(pair, self._where()) from None
            if type(value) is not fixed:
                if type(value) in FIXED:
                    kinds.add(fixed := type(value))
                else:
                    kinds.add(None)
                    value = as_it_is(value)
            keys.append(as_it_is(key) if any_keys and type(key) is not str else key)
            held.append(value)
        return len(keys) - before

    def batch(self) -> Batch:
        if self._kinds == {int} and (packed := values.packed_integers(self.values)):
            return Batch(self.keys, self.values, packed[1], packed[0])
        return _weighed(self.keys, self.values)


def _sequence(pair: Any) -> Any:
    match pair:  # unlike unpacking, this refuses a string of two characters
        case (_, _):
            return pair
    return ()


def _weighed(keys: list[Any], held: list[Any]) -> Batch:
    return Batch(keys, held, values.weigh(held))


def _next_step(batch: Batch, step: int, most: int) -> int:
    return max(1, min(2 * step, most, len(batch.keys) * FRAME_WEIGHT // batch.weight))
