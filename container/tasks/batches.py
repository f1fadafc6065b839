"""Calls a batch job's code. Which rows each call gets follows from the data and the plan alone."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from newt_yarn import running
from newt_yarn.errors import ClusterError, ProgramError
from newt_yarn.mapreduce import frames, tables, values
from newt_yarn.mapreduce.jobs import BatchMapReduce, RangePartitioned, key_columns
from newt_yarn.mapreduce.tables import Table
from newt_yarn.units import show_size

from .chunks import Chunk
from .merging import merge
from .raised import blaming
from .rows import Rows, rank_of, read_rows, with_normal_keys
from .runs import Partitions, Run
from .yielded import table_as_it_is

_COLUMN_BYTES = 1024
"""What a column takes, however short."""
_COPIES = 4
"""Sorting or grouping a table takes about this many times its size."""
_WINDOWS_PER_CALL = 16


@contextmanager
def one_thread() -> Iterator[None]:
    """With more, the order of Arrow's groups and the rounding of its sums vary from run to run."""
    threads = pa.cpu_count()
    pa.set_cpu_count(1)
    try:
        yield
    finally:
        pa.set_cpu_count(threads)
        pa.default_memory_pool().release_unused()


def mapped(job: BatchMapReduce, chunks: Iterator[Chunk]) -> Iterator[Table]:
    for chunk in chunks:
        running.context().source = chunk.source
        if len(table := chunk.table()):
            yield from _called(job.map, table, partial(_map_place, chunk))


def shuffle(job: BatchMapReduce, outputs: Iterator[Table], window: int, partitions: Partitions) -> None:
    key, limit = key_columns(job), window // _COPIES
    held: list[Table] = []
    weight = 0
    for table in filter(len, outputs):
        held.append(with_normal_keys(table, key))
        weight += weigh(held[-1])
        if weight > limit:
            held = _combined(job, held)
            weight = sum(map(weigh, held))
            if weight > limit // 2:
                _spill(job, held, partitions)
                weight = 0
    _spill(job, _combined(job, held), partitions)


def reduced(job: BatchMapReduce, runs: list[Run], window: int, memory: int, scratch: Path) -> Iterator[Table]:
    """`memory` is what the task may use."""
    if not runs:
        return
    key = key_columns(job)
    schema = tables.common_schema(list(map(tables.read_schema, dict.fromkeys(run.schema for run in runs))))
    frames.require(set(key) <= set(schema.names))
    blocks = merge(runs, partial(read_rows, schema=schema, key=key), memory // (2 * _COPIES), scratch)
    for table in _calls(blocks, window // _WINDOWS_PER_CALL, memory // _COPIES, job.needs_whole_groups):
        yield from _called(job.reduce, table, partial(_reduce_place, table, key))


def weigh(table: Table) -> int:
    """Counts whole buffers, which a slice keeps alive."""
    return int(table.get_total_buffer_size() + _COLUMN_BYTES * table.num_columns)


def _called(function: Callable[[Table], Any], table: Table, where: Callable[[], str]) -> Iterator[Table]:
    with blaming(where):
        outputs = function(table)
        if isinstance(outputs, pa.Table | pa.RecordBatch):
            outputs = [outputs]
        for output in () if outputs is None else outputs:
            if not isinstance(output, pa.Table | pa.RecordBatch):
                raise ProgramError(f"{where()} must yield Arrow tables or batches, but gave {values.shown(output)}")
            if output.num_columns:
                yield table_as_it_is(tables.plain(output))


def _map_place(chunk: Chunk) -> str:
    return f"map of the batch that starts at {chunk.where(0)}"


def _reduce_place(table: Table, key: list[str]) -> str:
    return f"reduce of the keys from {_key_at(table, key, 0)} to {_key_at(table, key, len(table) - 1)}"


def _key_at(table: Table, key: list[str], index: int) -> str:
    (row,) = tables.rows(table.select(key).slice(index, 1))
    return values.shown(row if len(row) > 1 else row[0])


def _combined(job: BatchMapReduce, held: list[Table]) -> list[Table]:
    if not held or getattr(job, "combine", None) is None:
        return held
    table = tables.joined(held)
    outputs = list(_called(job.combine, table, lambda: "combine"))
    for output in outputs:
        if sorted(output.column_names) != sorted(table.column_names):
            raise ProgramError(
                f"combine must keep the columns {table.column_names}, since it may run any number of times, "
                f"but gave {output.column_names}"
            )
    return [with_normal_keys(output, key_columns(job)) for output in outputs if len(output)]


def _spill(job: BatchMapReduce, held: list[Table], partitions: Partitions) -> None:
    """Empties `held`."""
    if not held:
        return
    table = tables.joined(held).combine_chunks()
    held.clear()
    pa.default_memory_pool().release_unused()
    rows = Rows.of(table, key_columns(job))
    schema = tables.schema_bytes(table.schema)
    del table
    for partition, share in enumerate(_shares(job, rows, partitions.reducers)):
        if len(share):
            partitions.add(partition, share.frames(), schema)


def _shares(job: BatchMapReduce, rows: Rows, reducers: int) -> Iterable[Rows]:
    if reducers == 1:
        return [rows]
    if isinstance(job, RangePartitioned):
        cuts = [bisect_left(range(len(rows)), [rank_of(first)], key=rows.rank) for first in job.boundaries]
        return map(rows.slice, [0, *cuts], [*cuts, len(rows)])
    places = (rows.hashes() % np.uint64(reducers)).astype(np.uint16)
    shares = np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places))[:-1])
    return (Rows(rows.table.take(tables.from_numpy(share)), rows.key) for share in shares)


def _calls(blocks: Iterator[Rows], size: int, most: int, whole_groups: bool) -> Iterator[Table]:
    """Cuts after the row that reaches `size` bytes, or after the last row of its group."""
    held: list[Table] = []
    weight = 0
    closing = None
    for block in blocks:
        ends = np.cumsum(tables.row_bytes(block.table))
        start = 0
        while start < len(block):
            before = int(ends[start - 1]) if start else 0
            stop = start
            if closing is None:
                stop = int(np.searchsorted(ends, before + size - weight)) + 1
                if stop <= len(block):
                    closing = block.rank(stop - 1)
            if closing is not None and whole_groups:
                stop = bisect_right(range(len(block)), closing, stop, key=block.rank)
            stop = min(stop, len(block))
            if stop > start:
                held.append(block.table.slice(start, stop - start))
                weight += int(ends[stop - 1]) - before
            if weight > size + most and whole_groups:
                raise ClusterError(
                    f"the rows of the key {_key_at(held[-1], block.key, len(held[-1]) - 1)} take over "
                    f"{show_size(most)}, too much to pass to reduce in one table with this memory. Give the job "
                    "a combine method or more memory, or use newt.MapReduce, whose reduce streams its values"
                )
            if closing is not None and (stop < len(block) or not whole_groups):
                yield _drained(held)
                weight, closing = 0, None
            start = stop
    if held:
        yield _drained(held)


def _drained(held: list[Table]) -> Table:
    table = pa.concat_tables(held).combine_chunks()
    held.clear()
    return table
