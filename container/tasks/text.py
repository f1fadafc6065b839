"""The text form of records: one a line, with tabs between the fields."""

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any

import msgspec

from newt_yarn.mapreduce import values

_ESCAPES = {"\t": "\\t", "\n": "\\n", "\r": "\\r"}
_JSON_READY = frozenset([NoneType, bool, int, float, str, Decimal, date, datetime, list, tuple, dict])
_PRINTERS: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys([bool, int, float, Decimal], str),
    **{kind: kind.isoformat for kind in (date, datetime, time)},
}

_json = msgspec.json.Encoder().encode
_sorted_json = msgspec.json.Encoder(order="deterministic").encode


def pair_lines(keys: list[Any], held: list[Any]) -> tuple[bytes, tuple[str, ...]]:
    """The lines, and how their fields read back: "" for one that does not."""
    lines, key_kind = fields(keys)
    value_kind = "none"
    if (kinds := set(map(type, held))) != {NoneType}:
        texts, value_kind = fields(held)
        if NoneType in kinds:
            lines = [key if v is None else f"{key}\t{text}" for key, text, v in zip(lines, texts, held, strict=True)]
        else:
            lines = list(map("\t".join, zip(lines, texts, strict=True)))
    return "\n".join(chain(lines, [""])).encode(), (key_kind, value_kind)


def verbatim_lines(keys: list[bytes], held: list[bytes | None]) -> bytes:
    lines = [key if value is None else key + b"\t" + value for key, value in zip(keys, held, strict=True)]
    return b"\n".join(chain(lines, [b""]))


def fields(column: list[Any]) -> tuple[list[str], str]:
    """The text of each value, and how it reads back."""
    kinds = set(map(type, column))
    if NoneType in kinds:
        texts = iter(fields([value for value in column if value is not None])[0])
        return ["" if value is None else next(texts) for value in column], ""
    try:
        if kinds == {str}:
            together = "".join(column)
            together.encode()
            if not any(special in together for special in _ESCAPES):
                return column, "str"
        elif len(kinds) == 1 and (printer := _PRINTERS.get(type(column[0]))):
            return list(map(printer, column)), "int" if int in kinds else ""
        elif kinds <= {list, tuple, dict} and _are_json_ready(column):
            return list(map(bytes.decode, map(_sorted_json, column))), ""
    except ValueError:  # lone surrogates, or more digits than Python prints
        pass
    return list(map(_field, column)), ""


def _are_json_ready(column: Sequence[Any]) -> bool:
    """Whether `_jsonable` would change nothing that matters."""
    while column:
        by_type = values.by_type(column)
        if not by_type.keys() <= _JSON_READY or not all(map(math.isfinite, by_type.get(float, ()))):
            return False
        mappings = by_type.get(dict, ())
        has_zones = any(moment.tzinfo for moment in by_type.get(datetime, ()))
        if has_zones or not set(map(type, chain.from_iterable(mappings))) <= {str}:
            return False
        column = list(chain(*by_type.get(list, ()), *by_type.get(tuple, ()), *map(dict.values, mappings)))
    return True


def _field(value: Any) -> str:
    value = values.plain(value)
    if isinstance(value, tuple | list | set | frozenset | dict) or hasattr(value, "tolist"):
        return _json(_jsonable(value)).decode()
    text = _scalar(value)
    for special, escape in _ESCAPES.items():
        text = text.replace(special, escape)
    return text


def _scalar(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, date | time):
        return str(value.isoformat())
    try:
        return str(value).encode(errors="backslashreplace").decode()
    except ValueError:
        return hex(value)


def _jsonable(value: Any) -> Any:
    value = values.plain(value)
    if isinstance(value, dict):
        return {_name(key): _jsonable(value[key]) for key in values.in_order(value)}
    if isinstance(value, tuple | list | set | frozenset):
        return list(map(_jsonable, value if isinstance(value, tuple | list) else values.in_order(value)))
    if hasattr(value, "tolist"):
        return _jsonable(value.tolist())
    if value is None or type(value) is bool or (type(value) is float and math.isfinite(value)):
        return value
    text = _scalar(value)
    return msgspec.Raw(text) if type(value) is int and "x" not in text else text


def _name(key: Any) -> str:
    name = _jsonable(key)
    return name if isinstance(name, str) else _json(name).decode()
