"""Pairs as an Arrow table, for Parquet output and for a batch job that follows a per-record one."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce import tables, values

_NESTED = frozenset([tuple, list, set, frozenset, dict])


def pair_table(keys: Sequence[Any], held: Sequence[Any], schema: Any = None) -> tables.Table:
    """The columns are `key` and `value`, unless a schema names them."""
    if schema is not None and len(schema) != 2:
        raise ProgramError(f"output_schema needs two columns, for the key and the value, not {len(schema)}")
    names, kinds = (["key", "value"], [None, None]) if schema is None else (schema.names, schema.types)
    return pa.Table.from_arrays(list(map(_column, names, (keys, held), kinds)), names)


def _column(name: str, column: Sequence[Any], kind: Any) -> tables.Array:
    kinds = set(map(type, column))
    if any(issubclass(found, tuple(_NESTED)) for found in kinds):
        column = [_arrow_value(value, kind is None) for value in column]
    try:
        return pa.array(column, kind)
    except (pa.ArrowException, OverflowError, ValueError, TypeError) as error:
        raise ProgramError(
            f"the column {name!r}, with values such as {values.shown(column[0])}, has no one Arrow type ({error}). "
            "Tables and Parquet need values of one type; text output takes any"
        ) from None


def _arrow_value(value: Any, inferring: bool) -> Any:
    if isinstance(value, dict):
        return {key: _arrow_value(held, inferring) for key, held in value.items()}
    if type(value) not in _NESTED:
        return value
    members = values.in_order(value) if isinstance(value, set | frozenset) else value
    converted = [_arrow_value(member, inferring) for member in members]
    if type(value) is not tuple:
        return converted
    # Spark names the fields of a tuple this way too.
    return {f"_{place}": member for place, member in enumerate(converted, 1)} if inferring else tuple(converted)
