"""Writes tables to a part, and any part as Parquet."""

import hashlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce import frames, records, tables
from newt_yarn.mapreduce.arrow_types import with_leaves
from newt_yarn.mapreduce.outcomes import Part, Stored
from newt_yarn.mapreduce.pair_tables import pair_table
from newt_yarn.mapreduce.tables import Array, Table

from . import text
from .parts import PartWriter
from .python_values import python_values
from .rows import table_frames
from .runs import FRAME_WEIGHT

_ROW_GROUP_BYTES = 16 << 20
_MOST_TABLES = 1024
_DECIMAL_DIGITS = 38


def write_tables(outputs: Iterator[Table], part: PartWriter) -> Part:
    schemas: dict[Any, None] = {}
    for table in _gathered(outputs, FRAME_WEIGHT):
        schemas[table.schema] = None
        part.count += len(table)
        if not part.verbatim:
            for data, _ in table_frames(table):
                part.record_file.write(data)
        if part.form == "text" and len(table):
            part.write_text(*_lines(table, part.verbatim))
    if schemas:
        tables.common_schema(list(schemas))
    return finish_parquet(part, list(schemas)) if part.form == "parquet" else part.finish()


def finish_parquet(part: PartWriter, schemas: list[Any]) -> Part:
    """Writes the record file again as Parquet, whose schema must be known first. A part of pairs has no `schemas`."""
    import pyarrow.parquet as pq

    schema, exact = part.job.output_schema, bool(schemas) or not part.count
    if schema is None:
        # Readers take their schema from any one file, so a guess in an empty one would hide the others' columns.
        if not part.count and not part.alone:
            return part.finish(exact=True)
        if schemas:
            schema = tables.common_schema(schemas)
        else:
            schemas = [table.schema for table in _stored_tables(part)] or [pair_table([], []).schema]
            schema = with_leaves(tables.common_schema(schemas), _with_all_digits)
    elif not isinstance(schema, pa.Schema):
        raise ProgramError(f"output_schema must be a pyarrow.schema, not {type(schema).__name__}")
    elif extra := [name for made in schemas for name in made.names if name not in schema.names]:
        raise ProgramError(f"the job made a column {extra[0]!r}, which its output_schema lacks")
    try:
        with pq.ParquetWriter(part.parquet_path, schema, compression="snappy") as writer:
            conformed = (tables.conform(table, schema) for table in _stored_tables(part))
            for table in _gathered(conformed, _ROW_GROUP_BYTES):
                writer.write_table(table)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise ProgramError(f"Parquet cannot hold the columns ({tables.described(schema)}): {error}") from None
    with part.parquet_path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
        return part.finish(Stored(file.tell(), digest), tables.described(schema), exact=exact)


def _with_all_digits(kind: Any) -> Any:
    """Or each part would have as many as its largest number."""
    return pa.decimal128(_DECIMAL_DIGITS, kind.scale) if pa.types.is_decimal128(kind) else kind


def _stored_tables(part: PartWriter) -> Iterator[Table]:
    path = part.record_file.path
    part.record_file.flush()
    with path.open("rb") as file:
        for mark, payload in records.read_frames(file, path.stat().st_size):
            if mark == frames.TABLE:
                yield tables.decode(payload)
            else:
                keys, held = records.pairs_of(payload)
                yield pair_table(keys, held, part.job.output_schema)


def _gathered(outputs: Iterator[Table], size: int) -> Iterator[Table]:
    """Joins small tables, by a measure that ignores how they lie in memory."""
    held: list[Table] = []
    weight = 0
    for table in outputs:
        held.append(table.combine_chunks())
        weight += int(tables.row_bytes(held[-1]).sum())
        if weight >= size or len(held) == _MOST_TABLES:
            yield tables.joined(held).combine_chunks()
            held, weight = [], 0
    if held:
        yield tables.joined(held).combine_chunks()


def _lines(table: Table, verbatim: bool) -> tuple[memoryview, tuple[str, ...]]:
    arrays = list(map(tables.whole, table.columns))
    if verbatim:
        texts, kinds = [array.cast(pa.large_string()) for array in arrays], [records.LINE]
    else:
        texts, kinds = map(list, zip(*map(_fields, arrays), strict=True))
    nothing, tab, newline = _strings(["", "\t", "\n"])
    separated = [piece for column in texts for piece in (column, tab)]
    lines = pc.binary_join_element_wise(*separated[:-1], newline, nothing, null_handling="replace")
    return tables.contents(lines)[1], tuple(kinds)


def _fields(array: Array) -> tuple[Array, str]:
    if pa.types.is_integer(array.type):
        return array.cast(pa.large_string()), "" if array.null_count else "int"
    if array.type in (pa.string(), pa.large_string()) and not array.null_count:
        data = bytes(tables.contents(array)[1])
        if not any(special in data for special in b"\t\n\r"):
            return array.cast(pa.large_string()), "str"
    if getattr(array.type, "unit", None) == "ns":  # finer than Python's times
        return array.cast(pa.large_string()), ""
    return _strings(text.fields(python_values(array))[0]), ""


def _strings(texts: list[str]) -> Array:
    data = "".join(texts).encode()
    lengths = map(len, texts if data.isascii() else map(str.encode, texts))
    offsets = np.cumsum(np.fromiter(chain([0], lengths), np.int64, len(texts) + 1))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
