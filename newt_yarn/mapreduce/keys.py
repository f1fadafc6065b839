"""Keys: their normal form, their total order and their stable hash.

Keys that are equal in Python have one normal form, and so have all NaNs. The order is None, numbers, NaN, str
(by code point), bytes, dates, times without a zone, times with one, and tuples (member by member).
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from types import NoneType
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce import values

_ALWAYS_NORMAL = frozenset([NoneType, int, str, bytes, date])
_RANKS: dict[type, int] = {NoneType: 0, int: 1, float: 1, Decimal: 1, str: 3, bytes: 4, date: 5, datetime: 6}
_NAN_RANK, _TUPLE_RANK = 2, 8

_pack = msgspec.msgpack.Encoder().encode


def are_plain(keys: Sequence[Any]) -> bool:
    """A quick test that keys are normal and hold no NaN. Normal keys may fail it."""
    for _ in range(values.MAX_DEPTH):
        kinds = set(map(type, keys))
        if not kinds - {tuple} <= _ALWAYS_NORMAL:
            return False
        if tuple not in kinds:
            return True
        keys = list(chain.from_iterable(keys if len(kinds) == 1 else (key for key in keys if type(key) is tuple)))
    return False


def normal(key: Any) -> Any:
    kind = type(key)
    if kind in _ALWAYS_NORMAL:
        return key
    if kind is float:
        return int(key) if key.is_integer() else key if key == key else math.nan
    if kind is tuple:
        return tuple(map(normal, key))
    if isinstance(key, int):
        return int.__index__(key) + 0  # a plain int, also from a bool or an enum
    if isinstance(key, str):
        return str.__str__(key)
    if kind is datetime:
        return key if key.utcoffset() is None else key.astimezone(UTC)
    if kind is Decimal and key.is_nan():
        return math.nan
    if kind in (Decimal, Fraction):
        if math.isfinite(key) and key == int(key):
            return int(key)
        if key == float(key):
            return float(key)
        if kind is Decimal:  # without trailing zeros; `normalize` would round
            sign, digits, exponent = key.as_tuple()
            kept = len(bytes(digits).rstrip(b"\0"))
            return Decimal((sign, digits[:kept], exponent + len(digits) - kept))
    with suppress(ProgramError):
        if (simpler := values.plain(key)) is not key:
            return normal(simpler)
    raise ProgramError(
        f"{values.shown(key)}, of type {kind.__name__}, cannot be a key. "
        "Keys are None, numbers, str, bytes, dates, datetimes and tuples of them"
    )


def rank(key: Any) -> tuple[Any, ...]:
    """What a normal key sorts by."""
    kind = type(key)
    if kind is tuple:
        return _TUPLE_RANK, *map(rank, key)
    if key != key:
        return (_NAN_RANK,)
    return _RANKS[kind] + (kind is datetime and key.tzinfo is not None), key


def ordered(keys: list[Any]) -> list[Any]:
    """Normal keys, sorted."""
    # Where Python can compare keys, it agrees with `rank`, and is several times faster.
    if are_plain(keys) or (set(map(type, keys)) <= {int, float} and math.nan not in keys):
        with suppress(TypeError):
            return sorted(keys)
    return sorted(keys, key=rank)


def hashes(keys: Sequence[Any]) -> list[int]:
    """For each normal key, 64 bits that are the same on every machine."""
    try:
        return list(map(xxh3_64_intdigest, map(_pack, keys)))
    except (OverflowError, UnicodeEncodeError):
        return list(map(_hash, keys))


def _hash(key: Any) -> int:
    try:
        return xxh3_64_intdigest(_pack(key))
    except (OverflowError, UnicodeEncodeError):
        return xxh3_64_intdigest(values.encode([key])[0])
