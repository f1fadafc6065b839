"""Reads CSV input before the job starts, to learn what no single split can: column types, and where rows start.

The survey stops at a limit, so that a huge input does not all pass through the client. Workers check what lies
beyond it. A file that is seen to quote line ends is followed to its end, since only that shows where to cut it.
"""

import dataclasses
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

import pyarrow as pa
from msgspec.structs import replace

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats import csv_header, csv_rows, csv_types, lines
from newt_yarn.mapreduce.formats.csv_types import Seen
from newt_yarn.mapreduce.plan import ColumnType, CsvLayout, Source

_Rows = tuple[lines.Block, CsvLayout]


def survey(sources: list[Source], open_source: Callable[[Source], BinaryIO], encoding: str, limit: int) -> list[Source]:
    """Columns of one name get one type in all the files."""
    layouts: list[CsvLayout] = []

    def all_rows() -> Iterator[_Rows]:
        for source, share in zip(sources, lines.shares(sources, limit), strict=True):
            with open_source(source) as file:
                yield from _scan(lines.read_blocks(file, source, encoding, 0, source.size), share, layouts.append)

    seen = _classify_all(all_rows())
    return [
        replace(source, csv=replace(layout, columns=_types(layout, seen)))
        for source, layout in zip(sources, layouts, strict=True)
    ]


def _types(layout: CsvLayout, seen: dict[str, Seen]) -> dict[str, ColumnType]:
    return {
        name: kind if kind == "unnamed" else csv_types.type_for(seen[name]) for name, kind in layout.columns.items()
    }


def _scan(blocks: Iterator[lines.Block], share: int, finish: Callable[[CsvLayout], None]) -> Iterator[_Rows]:
    first = next((block for block in blocks if block.data.strip(b" \r\n")), None)
    if first is None:
        finish(CsvLayout(",", {}, 0))
        return
    layout = csv_header.read_header(first)
    starts, has_long_rows, surveyed = [], False, layout.first_row
    for block, spans_lines in csv_rows.whole_rows(itertools.chain([first], blocks), layout):
        has_long_rows |= spans_lines
        starts.append(block.offset)
        if block.offset - layout.first_row < share:
            surveyed = block.offset + len(block.data)
            yield block, layout
        elif not has_long_rows:
            break
    finish(replace(layout, surveyed=surveyed, starts=starts if has_long_rows else []))


def _classify_all(rows: Iterable[_Rows]) -> dict[str, Seen]:
    seen: dict[str, Seen] = defaultdict(lambda: csv_types.NOTHING)
    running: deque[Future[dict[str, Seen]]] = deque()

    def collect(leave: int) -> None:
        while len(running) > leave:
            for name, kinds in running.popleft().result().items():
                seen[name] |= kinds

    threads = min(pa.cpu_count(), 16)
    with ThreadPoolExecutor(threads) as pool:
        for batch in _batches(rows):
            settled = {name for name, kinds in seen.items() if Seen.TEXT in kinds}
            running.append(pool.submit(_classify, batch, settled))
            collect(leave=2 * threads)
        collect(leave=0)
    return seen


def _batches(rows: Iterable[_Rows]) -> Iterator[list[_Rows]]:
    """Small files with the same columns are read together, since each parse and each look has a fixed cost."""
    for _, alike in itertools.groupby(
        rows, lambda one: (one[1].delimiter, one[1].padded, list(one[1].columns.items()))
    ):
        batch, size = [], 0
        for block, layout in alike:
            batch.append((block, layout))
            size += len(block.data)
            if size >= lines.BLOCK_BYTES // 2:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


def _classify(batch: list[_Rows], settled: set[str]) -> dict[str, Seen]:
    first, layout = batch[0]
    try:
        table = _cells(dataclasses.replace(first, data=b"\n".join(block.data for block, _ in batch)), layout)
    except InputError:
        for rows in batch:  # apart, so that the error has the right place
            _cells(*rows)
        raise
    return {name: csv_types.classify(table[name], layout) for name in table.column_names if name not in settled}


def _cells(block: lines.Block, layout: CsvLayout) -> Any:
    table = csv_types.read_cells(block, layout)
    for name, kind in layout.columns.items():
        if kind == "unnamed" and table[name].null_count < len(table):
            raise InputError(
                f"{block.source}: {name.replace('_', ' ')} has values, but no name in the first line. "
                "That line must be the header: name the column, or remove any title above the header"
            )
    return table
