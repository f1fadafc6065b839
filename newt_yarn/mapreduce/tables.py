"""The canonical encoding of Arrow tables: equal tables give equal bytes.

Arrow's own stream format would keep chunking, dictionaries and whatever lies under nulls. Here a table is its
schema and a node for each column, in MessagePack. A node is the bitmap of the rows that are not null (empty if all
are, and there is other data to count them by), and then the parts of those rows alone. Numbers are little-endian.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce.frames import malformed, require

Table = Any
Array = Any

_types = pa.types


def encode(table: Table) -> bytes:
    """The bytes of a `plain` table."""
    nodes = [_node(whole(column)) for column in table.columns]
    return msgspec.msgpack.encode([schema_bytes(table.schema), table.num_rows, nodes])


def decode(data: bytes) -> Table:
    with malformed():
        stored, rows, nodes = msgspec.msgpack.decode(data, type=tuple[bytes, int, list[Any]])
        schema = read_schema(stored)
        arrays = [_array(field.type, rows, node) for field, node in zip(schema, nodes, strict=True)]
        return pa.Table.from_arrays(arrays, schema=schema)


def schema_bytes(schema: Any) -> bytes:
    return bytes(schema.serialize())


def read_schema(data: bytes) -> Any:
    with malformed():
        # Arrow allocates what the prefix announces.
        require(data[:8] == b"\xff" * 4 + (len(data) - 8).to_bytes(4, "little"))
        return pa.ipc.read_schema(pa.py_buffer(data))


def plain(table: Table) -> Table:
    """The same values without metadata, dictionaries, views or extension types."""
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            kind = _plain_type(column.type)
            columns.append(column if kind == column.type else column.cast(kind))
        except (TypeError, pa.ArrowNotImplementedError):
            raise ProgramError(f"the column {name!r} has the type {column.type}, which cannot be stored") from None
    return pa.Table.from_arrays(columns, table.column_names)


def common_schema(schemas: Sequence[Any]) -> Any:
    """The schema that tables of these can all be cast to."""
    first, *others = dict.fromkeys(schemas)
    for other in others:
        if sorted(other.names) != sorted(first.names):
            raise ProgramError(
                f"the job made tables with different columns: {first.names} and {other.names}; "
                "if the files differ, give the job input_columns"
            )
    try:
        return pa.unify_schemas([first, *others], promote_options="permissive") if others else first
    except pa.ArrowException as error:
        raise ProgramError(f"the job made tables whose columns have different types: {error}") from None


def conform(table: Table, schema: Any) -> Table:
    if table.schema == schema:
        return table
    try:
        return table.select(schema.names).cast(schema)
    except (KeyError, ValueError, pa.ArrowException) as error:
        raise ProgramError(
            f"a table of ({described(table.schema)}) does not fit ({described(schema)}): {error}"
        ) from None


def joined(tables: Sequence[Table]) -> Table:
    schema = common_schema([table.schema for table in tables])
    return pa.concat_tables([conform(table, schema) for table in tables])


def described(schema: Any) -> str:
    return ", ".join(f"{field.name}: {field.type}" for field in schema)


def rows(table: Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def whole(column: Any) -> Array:
    """A column as one array."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_bytes(kind: Any) -> bool:
    return kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def contents(array: Array) -> tuple[NDArray[Any], memoryview]:
    """For strings or binaries: the offsets, from 0, and the bytes that they point into."""
    _, offsets, data = array.buffers()
    if not len(array):
        return np.zeros(1, _offset_type(array.type)), memoryview(b"")
    ends = np.frombuffer(offsets, _offset_type(array.type), array.offset + len(array) + 1)[array.offset :]
    return ends - ends[0], memoryview(data or b"").cast("B")[ends[0] : ends[-1]]


def from_numpy(numbers: NDArray[Any]) -> Array:
    """As `pa.array`, which takes a sixth of a second to import pandas."""
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(np.ascontiguousarray(numbers))])


def to_numpy(array: Array, dtype: Any) -> NDArray[Any]:
    """The numbers of an array, with anything where it is null."""
    if dtype is bool:
        bits = np.unpackbits(np.frombuffer(array.buffers()[1] or b"", np.uint8), bitorder="little")
        return bits[array.offset : array.offset + len(array)].view(bool)
    return np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]


def _plain_type(kind: Any) -> Any:
    if _types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type)
    if _types.is_string_view(kind) or _types.is_binary_view(kind):
        return pa.string() if _types.is_string_view(kind) else pa.binary()
    if _types.is_struct(kind):
        return pa.struct([(field.name, _plain_type(field.type)) for field in kind])
    if _types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type))
    if _types.is_fixed_size_list(kind):
        return pa.list_(_plain_type(kind.value_type), kind.list_size)
    if _types.is_list(kind) or _types.is_large_list(kind):
        return (pa.list_ if _types.is_list(kind) else pa.large_list)(_plain_type(kind.value_type))
    if kind.num_fields:
        raise TypeError(kind)
    return kind


def _offset_type(kind: Any) -> str:
    return "<i8" if _types.is_large_list(kind) or kind in (pa.large_string(), pa.large_binary()) else "<i4"


def _entries(kind: Any) -> Any:
    return pa.struct([kind.key_field, kind.item_field]) if _types.is_map(kind) else kind.value_type


def as_list(array: Array) -> Array:
    """A map as the list of its entries, for which Arrow has kernels. Any other list is returned as it is."""
    return array.view(pa.list_(_entries(array.type))) if _types.is_map(array.type) else array


def _needs_bitmap(kind: Any) -> bool:
    """Whether rows of this type may take no bytes otherwise."""
    if _types.is_fixed_size_binary(kind):
        return not kind.byte_width
    return bool(_types.is_null(kind) or _types.is_struct(kind) or _types.is_fixed_size_list(kind))


def _bits(flags: Array) -> bytes:
    return np.packbits(to_numpy(flags, bool), bitorder="little").tobytes()


def _node(array: Array) -> list[Any]:
    kind = array.type
    bitmap = _bits(array.is_valid()) if array.null_count or _needs_bitmap(kind) else b""
    if array.null_count == len(array):
        return [bitmap]
    if array.null_count:
        array = array.drop_null()
    if _types.is_boolean(kind):
        return [bitmap, _bits(array)]
    if is_bytes(kind):
        offsets, data = contents(array)
        return [bitmap, offsets.data, data]
    if _types.is_struct(kind):
        return [bitmap, *map(_node, array.flatten())]
    if _types.is_fixed_size_list(kind):
        return [bitmap, _node(array.flatten())]
    if kind.num_fields:
        offsets = to_numpy(array.offsets, _offset_type(kind))
        return [bitmap, (offsets - offsets[0]).data, _node(array.values[offsets[0] : offsets[-1]])]
    if _types.is_floating(kind):
        numbers = to_numpy(array, f"<f{kind.byte_width}")
        return [bitmap, np.where(np.isnan(numbers), numbers.dtype.type("nan"), numbers).tobytes()]
    start = array.offset * kind.byte_width
    return [bitmap, memoryview(array.buffers()[1] or b"")[start : start + len(array) * kind.byte_width]]


def _array(kind: Any, length: int, node: list[Any]) -> Array:
    bitmap, *parts = node
    if not length:
        return pa.nulls(0, kind)
    if not bitmap:
        require(not _needs_bitmap(kind))
        return _dense(kind, length, parts)
    require(len(bitmap) == (length + 7) // 8)
    valid = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=length, bitorder="little")
    present = int(np.count_nonzero(valid))
    if not present:
        return pa.nulls(length, kind)
    dense = _dense(kind, present, parts)
    if present == length:
        return dense
    places = np.cumsum(valid, dtype=np.int64) - 1
    return dense.take(pa.Array.from_buffers(pa.int64(), length, [pa.py_buffer(bitmap), pa.py_buffer(places)]))


def _dense(kind: Any, length: int, parts: list[Any]) -> Array:
    children = None
    if _types.is_struct(kind):
        children, parts = [_array(field.type, length, part) for field, part in zip(kind, parts, strict=True)], []
    elif _types.is_fixed_size_list(kind):
        children, parts = [_array(kind.value_type, length * kind.list_size, *parts)], []
    elif kind.num_fields:
        members = int(np.frombuffer(parts[0], _offset_type(kind))[length])
        children, parts = [_array(_entries(kind), members, parts[1])], parts[:1]
        if _types.is_map(kind):  # Arrow aborts the process over these, rather than raise
            require(not children[0].null_count and not children[0].field(0).null_count)
    else:
        require(_plain_type(kind) == kind and not _types.is_null(kind))
    require(len(parts) == kind.num_buffers - 1)
    array = pa.Array.from_buffers(kind, length, [None, *map(pa.py_buffer, parts)], children=children)
    array.validate(full=True)
    return array


def row_bytes(table: Table) -> Any:
    """About how much memory each row takes, judged by its values alone."""
    return sum((_value_bytes(whole(column)) for column in table.columns), np.zeros(table.num_rows, np.int64))


def _value_bytes(array: Array) -> Any:
    kind = array.type
    sizes = np.full(len(array), 8, np.int64)
    if not len(array) or _types.is_null(kind) or _types.is_boolean(kind):
        return sizes
    if _types.is_struct(kind):
        return sum(map(_value_bytes, array.flatten()), sizes)
    if not kind.num_fields and not is_bytes(kind):
        return np.maximum(sizes, kind.byte_width)
    if is_bytes(kind):
        lengths = np.diff(contents(array)[0])
    else:
        lengths = to_numpy(pc.list_value_length(as_list(array)).cast(pa.int64()), np.int64)
    if array.null_count:
        lengths = lengths * to_numpy(array.is_valid(), bool)
    if is_bytes(kind):
        return sizes + lengths
    totals = np.concatenate([[0], np.cumsum(_value_bytes(as_list(array).flatten()))])
    return sizes + np.diff(totals[np.cumsum(lengths)], prepend=0)
