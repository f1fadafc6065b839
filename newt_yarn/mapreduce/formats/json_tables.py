"""JSON Lines as Arrow tables that all have one schema, whichever fields a block happens to hold."""

from collections.abc import Callable
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from msgspec.structs import replace

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.arrow_types import with_leaves
from newt_yarn.mapreduce.formats import json_rows, lines
from newt_yarn.mapreduce.plan import Source

_EXACT_IN_FLOAT = 2**53
_ADVICE = "A batch job needs objects whose fields each keep one type; a per-record job takes any JSON"


def survey(sources: list[Source], open_source: Callable[[Source], BinaryIO], encoding: str, limit: int) -> list[Source]:
    """Finds the schema from about `limit` bytes. Workers refuse a row beyond those that does not fit it."""
    schema = pa.schema([])
    for source, share in zip(sources, lines.shares(sources, limit), strict=True):
        with open_source(source) as file:
            for block in lines.read_blocks(file, source, encoding, 0, source.size):
                found = with_leaves(_read(block, None).schema, _without_times)
                try:
                    schema = pa.unify_schemas([schema, found], promote_options="permissive")
                except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
                    raise InputError(f"{block.place(0)} or below: {error}. {_ADVICE}") from None
                if block.offset + len(block.data) > share:
                    break
    serialised = schema.serialize().to_pybytes()
    return [replace(source, schema=serialised) for source in sources]


def parse(block: lines.Block, schema: bytes | None) -> Any:
    table = _read(block, pa.ipc.read_schema(pa.py_buffer(schema)) if schema else None)
    if any(map(_has_huge_float, (chunk for column in table.columns for chunk in column.chunks))):
        for index, (exact, row) in enumerate(zip(json_rows.parse(block), table.to_pylist(), strict=True)):
            if (number := _rounded(exact, row)) is not None:
                place = json_rows.place_of_row(block, index)
                raise InputError(f"{place}: {number} would be rounded in a column of floats; put it in quotes")
    return table


def _read(block: lines.Block, schema: Any) -> Any:
    block.text()  # pyarrow does not check the encoding
    data = b"\n" + block.utf8()
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="infer" if schema is None else "error")
    try:
        table = pyarrow.json.read_json(pa.BufferReader(data), reading, parsing)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        json_rows.parse(block)  # words broken JSON better
        cause, _, row = str(error).partition(" in row ")
        place = json_rows.place_of_row(block, int(row)) if row.isdigit() else f"{block.place(0)} or below"
        raise InputError(f"{place}: {cause}. {_ADVICE}") from None
    if len(table) != data.rstrip().count(b"\n"):
        json_rows.parse(block)  # pyarrow also takes values that span lines, which a split could cut
    return table


def _without_times(kind: Any) -> Any:
    """pyarrow makes timestamps of strings that look like them."""
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _has_huge_float(array: Any) -> bool:
    if pa.types.is_struct(array.type):
        return any(map(_has_huge_float, array.flatten()))
    if pa.types.is_list(array.type):
        return _has_huge_float(array.flatten())
    return bool(pa.types.is_floating(array.type) and (pc.max(pc.abs(array)).as_py() or 0) >= _EXACT_IN_FLOAT)


def _rounded(exact: Any, read: Any) -> int | None:
    """An integer of `exact` that is another number in `read`."""
    if isinstance(exact, dict):
        pairs = [(value, read[name]) for name, value in exact.items()]
    elif isinstance(exact, list):
        pairs = list(zip(exact, read, strict=True))
    else:
        return exact if isinstance(exact, int) and exact != read else None
    return next((number for pair in pairs if (number := _rounded(*pair)) is not None), None)
