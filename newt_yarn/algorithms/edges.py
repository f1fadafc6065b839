"""A rank's share of the edges of a graph, or of a list of its vertices."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from newt_yarn import InputError
from newt_yarn.algorithms import tables, vertex_ids
from newt_yarn.algorithms.edge_text import TextEdges, places_by_name
from newt_yarn.algorithms.vertex_ids import Ids
from newt_yarn.mapreduce.formats.lines import Block

Given = str | list[Ids]
"""A path, or the columns themselves."""


class Share(NamedTuple):
    columns: list[Ids]
    header: list[str] | None


def given(source: Any, count: int) -> Given:
    """Checks a path, or rows in memory that start with `count` ids."""
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    name = "the edges" if count == 2 else "the vertices"
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        return _from_table(pa.table(source), count, name)
    rows = source if isinstance(source, np.ndarray) else np.array(list(source), object)
    if count == 1 or not len(rows):
        rows = rows.reshape(-1, count)
    if rows.ndim != 2 or rows.shape[1] < count:
        raise InputError(f"the edges must be rows of one length, each a source and a target, not shape {rows.shape}")
    columns: list[Any] = [rows[:, place] for place in range(count)]
    if rows.dtype == object:
        columns = [[None if cell is None else str(cell) for cell in column] for column in columns]
    return [_from_column(pa.array(column), name) for column in columns]


def read(source: Given, count: int, header: bool | None, encoding: str, rank: int, size: int) -> Share:
    """About 1/size of the rows. Over all ranks, each is read once."""
    if not isinstance(source, str):
        return Share([vertex_ids.take(ids, np.arange(rank, len(ids), size)) for ids in source], None)
    parts: list[list[Ids]] = []
    names = None
    files = tables.files_of(source, encoding)
    for number, file in enumerate(files):
        # With enough files, each is read by one rank. Otherwise the ranks share each one.
        if len(files) >= 4 * size and number % size != rank:
            continue
        part, among = (0, 1) if len(files) >= 4 * size else ((rank - number) % size, size)
        if file.format == "parquet":
            with file.parquet() as parquet:
                for group in range(part, parquet.num_row_groups, among):
                    parts.append(_from_table(parquet.read_row_group(group), count, file.name))
        else:
            text = TextEdges(file, count, header)
            names = names or text.header
            parts += map(text.parse, _blocks(file, part, among))
    return Share([vertex_ids.joined([part[place] for part in parts]) for place in range(count)], names)


def _blocks(file: tables.TableFile, part: int, among: int) -> Iterator[Block]:
    if file.is_splittable:
        return file.blocks(file.size * part // among, file.size * (part + 1) // among)
    return islice(file.blocks(), part, None, among)


def _from_table(table: Any, count: int, name: str) -> list[Ids]:
    if table.num_columns < count:
        raise InputError(f"{name} must have a source and a target column, not only {table.column_names}")
    return [_from_column(table.column(place), name) for place in places_by_name(table.column_names, count)]


def _from_column(column: Any, name: str) -> Ids:
    if column.null_count:
        raise InputError(f"{name}: {column.null_count:,} of the ids are missing")
    try:
        whole = pa.types.is_floating(column.type) or pa.types.is_signed_integer(column.type)
        return vertex_ids.from_arrow(column.cast(pa.int64()) if whole else column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"{name}: ids must be whole numbers or text: {error}") from None
