"""Arrow tables in key order: the blocks of a batch job's shuffle.

The order is Arrow's: each key column ascending, then NaN, then null. Rows with equal keys keep their order.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce import frames, keys, tables
from newt_yarn.mapreduce.tables import Array, Table

from .runs import Run, in_frames, read_run
from .sorting import table_order

_NAN, _NULL = (1,), (2,)


class Rows:
    def __init__(self, table: Table, key: list[str]) -> None:
        self.table = table
        self.key = key

    @staticmethod
    def of(table: Table, key: list[str]) -> "Rows":
        table = table.combine_chunks()
        return Rows(table.take(table_order(table, key)), key)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def _key_arrays(self) -> list[Array]:
        return [_comparable(tables.whole(self.table[name])) for name in self.key]

    def rank(self, index: int) -> Any:
        return [rank_of(array[index].as_py()) for array in self._key_arrays]

    def slice(self, start: int, stop: int) -> "Rows":
        return Rows(self.table.slice(start, stop - start), self.key)

    def merged(self, later: Sequence["Rows"]) -> "Rows":
        return Rows.of(pa.concat_tables([block.table for block in (self, *later)]), self.key)

    def frames(self) -> Iterator[tuple[bytes, int]]:
        return table_frames(self.table)

    def hashes(self) -> NDArray[np.uint64]:
        """Equal keys hash alike even in columns of different types, such as 1 and 1.0."""
        mixed = np.zeros(len(self), np.uint64)
        for name in self.key:
            mixed = _scrambled(mixed + _hashes(tables.whole(self.table[name]), is_sorted=name == self.key[0]))
        return mixed


def rank_of(value: Any) -> tuple[Any, ...]:
    return _NULL if value is None else _NAN if value != value else (0, value)


def table_frames(table: Table) -> Iterator[tuple[bytes, int]]:
    weights = tables.row_bytes(table)

    def encode(start: int, stop: int, most: float) -> tuple[bytes, int]:
        weight = int(weights[start:stop].sum())
        if weight > most:
            return b"", weight
        return frames.frame(frames.TABLE, tables.encode(table.slice(start, stop - start))), weight

    return in_frames(len(table), encode)


def read_rows(run: Run, schema: Any, key: list[str]) -> Iterator[Rows]:
    for payload in read_run(run, frames.TABLE):
        table = tables.decode(payload)
        frames.require(len(table) and set(key) <= set(table.column_names))
        yield Rows(tables.conform(table, schema), key)


def with_normal_keys(table: Table, key: list[str]) -> Table:
    """Gives the key columns one zero and one NaN, since Arrow groups floats by their bits."""
    for name in key:
        if table.column_names.count(name) != 1:
            raise ProgramError(f"the job's key needs one column {name!r}, but it made a table of {table.column_names}")
        kind = table[name].type
        if kind.num_fields or pa.types.is_interval(kind) or pa.types.is_float16(kind):
            raise ProgramError(f"the key column {name!r} has the type {kind}, which has no order")
        if pa.types.is_floating(kind):
            array = tables.whole(table[name])
            zero, nan = tables.from_numpy(np.array([0, np.nan], f"f{kind.byte_width}"))
            normal = pc.if_else(pc.is_nan(array), nan, pc.add(array, zero))
            table = table.set_column(table.column_names.index(name), name, normal)
    return table


def _comparable(array: Array) -> Array:
    """Times as integers, since Python's cannot hold them all."""
    if pa.types.is_temporal(array.type):
        return array.view(pa.int64() if array.type.byte_width == 8 else pa.int32())
    return array


def _hashes(array: Array, *, is_sorted: bool) -> NDArray[np.uint64]:
    kind = array.type
    if pa.types.is_null(kind):
        return np.zeros(len(array), np.uint64)
    if tables.is_bytes(kind) or pa.types.is_fixed_size_binary(kind):
        bits = _text_hashes(array.cast(pa.large_binary()), is_sorted)
    else:
        numbers = tables.to_numpy(_comparable(array).cast(pa.float64(), safe=False), np.float64)
        if pa.types.is_temporal(kind):
            per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}.get(getattr(kind, "unit", "s"), 1)
            numbers = numbers / per_second
        bits = numbers.view(np.uint64)
    return np.where(tables.to_numpy(array.is_valid(), bool), bits, np.uint64(0)) if array.null_count else bits


def _text_hashes(array: Array, is_sorted: bool) -> NDArray[np.uint64]:
    """Each distinct text is hashed once."""
    if is_sorted:
        runs = pc.run_end_encode(array)
        lengths = np.diff(tables.to_numpy(runs.run_ends, np.int32), prepend=0)
        return np.repeat(np.array(keys.hashes(runs.values.to_pylist()), np.uint64), lengths)
    coded = array.dictionary_encode(null_encoding="encode")
    hashed = np.array(keys.hashes(coded.dictionary.to_pylist()), np.uint64)
    return hashed.take(tables.to_numpy(coded.indices, np.int32))


def _scrambled(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
