"""A pair or table is stored some time after it is yielded, and its code may change or reuse the objects meanwhile."""

import copy
from collections import Counter, OrderedDict, defaultdict
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from newt_yarn.mapreduce.tables import Array, Table

FIXED = frozenset([NoneType, bool, int, float, complex, str, bytes, date, datetime, time, timedelta, Decimal])

_MAPPINGS = (dict, Counter, OrderedDict, defaultdict)
_FLAT = (set, bytearray, np.ndarray)
_SHALLOW = 5
"""Any deeper, a value may contain itself."""

_are_fixed = FIXED.issuperset


def as_it_is(value: Any, depth: int = 0) -> Any:
    """An equal value that shares nothing changeable with this one. What cannot be stored is left to be refused."""
    kind = type(value)
    if kind in FIXED or (kind is tuple and _are_fixed(map(type, value))):
        return value
    if depth == _SHALLOW:
        try:
            return copy.deepcopy(value)
        except (RecursionError, TypeError):
            return value
    if kind in _MAPPINGS:
        copied = value.copy()
        if not _are_fixed(map(type, value.values())):
            for key, member in value.items():
                if type(member) not in FIXED:
                    copied[key] = as_it_is(member, depth + 1)
        return copied
    if kind is list:
        return value.copy() if _are_fixed(map(type, value)) else [as_it_is(member, depth + 1) for member in value]
    if isinstance(value, tuple):
        return tuple.__new__(kind, [as_it_is(member, depth + 1) for member in value]) if _is_plain(kind) else value
    return value.copy() if kind in _FLAT else value


def _is_plain(kind: type) -> bool:
    """Not the tuples that are written in C, such as a `struct_time`."""
    return kind is tuple or hasattr(kind, "_fields")


def table_as_it_is(table: Table) -> Table:
    """Arrow wraps a NumPy array of numbers without a copy, and does not say which of its buffers are such."""
    columns = [
        pa.chunked_array(map(_copied, column.chunks), column.type) if _may_wrap_numpy(column.type) else column
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, table.column_names)


def _may_wrap_numpy(kind: Any) -> bool:
    if kind.num_fields:
        return any(_may_wrap_numpy(kind.field(index).type) for index in range(kind.num_fields))
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_temporal(kind))


def _copied(array: Array) -> Array:
    """A plain array keeps its bitmap of nulls, and so its weight."""
    copied = pa.concat_arrays([array])
    if array.offset or array.type.num_fields:
        return copied
    return pa.Array.from_buffers(array.type, len(array), [array.buffers()[0], copied.buffers()[1]], array.null_count)
