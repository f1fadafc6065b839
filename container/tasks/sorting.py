"""Stable sorts, built on NumPy's vectorised sort of integers."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from newt_yarn.mapreduce import tables
from newt_yarn.mapreduce.tables import Array, Table

_PREFIX_MASKS = np.array([(1 << 64) - (1 << 64 - 8 * length) for length in range(9)], np.uint64)


def code_order(codes: NDArray[Any]) -> NDArray[np.int64]:
    """The order of integers from 0 to 2**31."""
    tagged = codes.astype(np.int64)
    tagged <<= 32
    tagged |= np.arange(len(codes), dtype=np.uint32)
    tagged.sort()
    tagged &= 0xFFFFFFFF
    return tagged


def bytes_order(array: Array) -> NDArray[Any]:
    """The order of strings or binaries with no nulls. Arrow compares only those whose first eight bytes tie."""
    offsets, data = tables.contents(array)
    if len(data) < 8:
        return _compared(array)
    words = np.ndarray(len(data) - 7, ">u8", data, strides=(1,))
    starts = np.minimum(offsets[:-1], len(words) - 1)
    prefixes = words[starts].astype(np.uint64) << (8 * np.minimum(offsets[:-1] - starts, 7)).astype(np.uint8)
    prefixes &= _PREFIX_MASKS[np.minimum(np.diff(offsets), 8)]
    order = np.argsort(prefixes)
    prefixes = prefixes[order]
    tied = np.append(prefixes[1:] == prefixes[:-1], False)
    tied |= np.roll(tied, 1)
    if np.count_nonzero(tied) > len(tied) // 2:  # not worth a copy
        return _compared(array)
    rows = np.sort(order[tied])
    order[tied] = rows[_compared(array.take(tables.from_numpy(rows)))]
    return order


def _compared(array: Array) -> NDArray[Any]:
    return tables.to_numpy(pc.sort_indices(array), np.int64)


def table_order(table: Table, key: list[str]) -> Array:
    table = pa.Table.from_arrays([_sortable(table[name]) for name in key], key)
    column = table[key[0]]
    if len(key) == 1 and tables.is_bytes(column.type) and not column.null_count:
        return tables.from_numpy(bytes_order(tables.whole(column)))
    if len(key) > 1 and (codes := _joint_codes(table, key)) is not None:
        return tables.from_numpy(code_order(codes))
    return pc.sort_indices(table, sort_keys=[(name, "ascending") for name in key])


def _sortable(column: Array) -> Array:
    """Arrow sorts the narrow decimals by their bytes."""
    kind = column.type
    is_narrow = pa.types.is_decimal(kind) and kind.byte_width < 16
    return column.cast(pa.decimal128(kind.precision, kind.scale)) if is_narrow else column


def _joint_codes(table: Table, key: list[str]) -> NDArray[np.int64] | None:
    """One small integer for each row, in the order of the key columns; or None if they have too many combinations."""
    codes, combinations = np.zeros(len(table), np.int64), 1
    for name in key:
        if table[name].null_count == len(table):
            continue
        coded = tables.whole(table[name]).dictionary_encode(null_encoding="encode")
        if (combinations := combinations * len(coded.dictionary)) > 2**31:
            return None
        codes *= len(coded.dictionary)
        codes += np.argsort(_compared(coded.dictionary))[tables.to_numpy(coded.indices, np.int32)]
    return codes
