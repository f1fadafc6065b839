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
        keys: list[Any] = []
        given: list[Any] = []
        with blaming(where):
            if not _collect(islice(pairs, step), keys, given, where, True):
                return
        batch = _weighed(keys, given)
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
        keys: list[Any] = []
        held: list[Any] = []
        with blaming(self._where):
            _collect(islice(self._pairs, count), keys, held, self._where, self._is_last)
            # A batch ends with a record, so that it is the same whatever order the record's pairs come in,
            # as from a set. Only a record with a huge output is cut.
            step, weight = 32, 0
            while _collect(islice(self._output, step), keys, held, self._where, self._is_last) == step:
                weight += values.weigh(keys[-step:]) + values.weigh(held[-step:])
                if weight > _RECORD_WEIGHT:
                    break
                step = min(2 * step, _MAP_PAIRS)
        return _weighed(keys, held) if keys else None

    def _outputs(self, function: Callable[[Any], Iterable[Any] | None], records: list[Any]) -> Iterator[Iterator[Any]]:
        for self._index, record in enumerate(records):
            output = function(record)
            if output is not None:
                self._output = output = iter(output)
                yield output

    def _where(self) -> str:
        return f"map of {self._chunk.where(self._index)}"


def _collect(pairs: Iterator[Any], keys: list[Any], held: list[Any], where: Callable[[], str], any_keys: bool) -> int:
    """Without `any_keys` they are for the shuffle, which refuses those that could change."""
    before = len(keys)
    fixed_key = fixed_value = None  # the types last seen to need no copy, since `is` costs a pair least
    for pair in pairs:
        match pair:  # unlike unpacking, this refuses a string of two characters
            case (key, value):
                if any_keys and type(key) is not fixed_key:
                    key, fixed_key = (key, type(key)) if type(key) in FIXED else (as_it_is(key), None)
                if type(value) is not fixed_value:
                    value, fixed_value = (value, type(value)) if type(value) in FIXED else (as_it_is(value), None)
                keys.append(key)
                held.append(value)
            case _:
                raise not_a_pair(pair, where())
    return len(keys) - before


def _weighed(keys: list[Any], held: list[Any]) -> Batch:
    return Batch(keys, held, values.weigh(held))


def _next_step(batch: Batch, step: int, most: int) -> int:
    return max(1, min(2 * step, most, len(batch.keys) * FRAME_WEIGHT // batch.weight))
