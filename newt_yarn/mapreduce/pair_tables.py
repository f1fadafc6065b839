"""Pairs as an Arrow table, for Parquet output and for a batch job that follows a per-record one.

pyarrow changes some values to make them fit, without a word: it cuts 1.5 to 1 and a datetime to a date, takes a time
without a zone for UTC, and drops the keys of a dict that a struct lacks. All such values are refused here.
"""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, repeat
from operator import itemgetter
from types import NoneType
from typing import Any

import pyarrow as pa

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce import arrow_types, tables, values

_types = pa.types
_NESTED = frozenset([tuple, list, set, frozenset, dict])
_KEPT_BY = {
    bool: [_types.is_boolean],
    int: [_types.is_integer, _types.is_floating, _types.is_decimal],
    float: [_types.is_floating],
    Decimal: [_types.is_decimal],
    str: [_types.is_string, _types.is_large_string],
    date: [_types.is_date],
}
"""The Arrow types into which pyarrow puts a Python type as it is, or else raises."""
_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1, "ns": 1}


def pair_table(keys: Sequence[Any], held: Sequence[Any], schema: Any = None) -> tables.Table:
    """The columns are `key` and `value`, unless a schema names two others, or more to spread a pair over."""
    if schema is None:
        return pa.Table.from_arrays([_column("key", keys, None), _column("value", held, None)], ["key", "value"])
    is_pair = len(schema) == 2 and (schema.types[1].num_fields or dict not in map(type, held))
    columns = [keys, held] if is_pair else _spread(keys, held, schema.names)
    return pa.Table.from_arrays(list(map(_column, schema.names, columns, schema.types)), schema.names)


def _spread(keys: Sequence[Any], held: Sequence[Any], names: list[str]) -> list[Sequence[Any]]:
    rows, known = [], set(names)
    for key, value in zip(keys, held, strict=True):
        row = key if type(key) is tuple else (key,)
        if not isinstance(value, dict):
            row += value if type(value) is tuple else () if value is None and len(row) == len(names) else (value,)
        elif value.keys() <= known:
            first = () if key is None else row
            whole = dict(zip(names, first, strict=False))
            fits = all(value.get(name, member) == member for name, member in whole.items())
            row = tuple(map((whole | value).get, names)) if fits and len(whole) == len(first) else ()
        else:
            row = ()
        if len(row) != len(names):
            raise ProgramError(
                f"the pair {values.shown((key, value))} does not fit output_schema's columns {names}. The members "
                "of the key fill the first; those of the value fill the rest, a tuple's in order and a dict's by name"
            )
        rows.append(row)
    return list(zip(*rows, strict=True)) or [()] * len(names)


def _column(name: str, column: Sequence[Any], kind: Any) -> tables.Array:
    if _needs_converting(column, kind is None):
        column = [_arrow_value(value, kind is None) for value in column]
    try:
        array = pa.array(column, kind)
        for value, place in _changed(column, array.type):
            raise ValueError(f"{values.shown(value)} would be changed to fit {place}")
    except (pa.ArrowException, OverflowError, ValueError, TypeError) as error:
        problem = "has no one Arrow type" if kind is None else f"does not fit output_schema's {kind}"
        raise ProgramError(
            f"the column {name!r}, with values such as {values.shown(column[0])}, {problem} ({error}). "
            "Tables and Parquet need values of one type; text output takes any"
        ) from None
    # pyarrow takes the zone of the first value, which differs from batch to batch.
    settled = arrow_types.with_leaves(array.type, arrow_types.in_utc) if kind is None else kind
    return array if settled == array.type else array.cast(settled)


def _needs_converting(column: Sequence[Any], inferring: bool) -> bool:
    while column:
        by_type = values.by_type(column)
        if set in by_type or frozenset in by_type or (inferring and tuple in by_type):
            return True
        inner = [
            map(kind.values, same) if issubclass(kind, dict) else same
            for kind, same in by_type.items()
            if issubclass(kind, dict | list | tuple)
        ]
        column = list(chain.from_iterable(chain.from_iterable(inner)))
    return False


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


def _changed(column: Sequence[Any], kind: Any) -> Iterator[tuple[Any, Any]]:
    """The values that pyarrow did not keep when it converted a column, each with the type that it gave them."""
    by_type = values.by_type(column)
    by_type.pop(NoneType, None)
    for found, same in by_type.items():
        if _types.is_struct(kind) and issubclass(found, dict):
            names = {field.name for field in kind}
            if not names.issuperset(chain.from_iterable(same)):
                yield next(value for value in same if not names.issuperset(value)), kind
            for field in kind:
                yield from _changed(list(map(dict.get, same, repeat(field.name))), field.type)
        elif _types.is_struct(kind) and found is tuple:
            for place, field in enumerate(kind):
                yield from _changed(list(map(itemgetter(place), same)), field.type)
        elif _types.is_map(kind):
            entries = chain.from_iterable(value.items() if isinstance(value, dict) else value for value in same)
            yield from _changed(list(entries), pa.struct([kind.key_field, kind.item_field]))
        elif kind.num_fields and not _types.is_struct(kind) and found in (list, tuple):
            yield from _changed(list(chain.from_iterable(same)), kind.value_type)
        elif found is datetime and _types.is_timestamp(kind):
            naive, step = kind.tz is None, _MICROSECONDS[kind.unit]
            yield from ((value, kind) for value in same if (value.tzinfo is None) != naive or value.microsecond % step)
        elif found is int and _types.is_temporal(kind) and len(by_type) == 1:  # counts of the schema's unit
            continue
        elif found.__name__ != "ndarray" and not any(keeps(kind) for keeps in _KEPT_BY.get(found, ())):
            stored = pa.array(same, kind).to_pylist()
            yield from ((value, kind) for value, kept in zip(same, stored, strict=True) if value != kept)
