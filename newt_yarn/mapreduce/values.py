"""The canonical encoding of Python values: equal values of equal types give equal bytes, and decoding runs no code.

A list of values is encoded as a tree of columns, in MessagePack, so that the work for each value is done by
C loops. A node is a list that starts with its kind:

    [plain, values]                      None, bool, int, float, str or bytes, all of one type
    [rows, column, ...]                  tuples of one length
    [records, names, column, ...]        dicts with the same str keys
    [a container, lengths, members]      and for a mapping [a mapping, lengths, keys, values]
    [a converted type, column]           dates, decimals and the like, as plainer values
    [mixed, picks, column, ...]          values of several types; a pick is the column that a value is in

Every decoded value is backed by at least one byte, which bounds what a malformed tree can allocate.
"""

import math
import reprlib
import sys
from array import array
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import accumulate, chain, compress, repeat
from operator import is_, itemgetter
from types import NoneType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce.frames import malformed, require

MAX_DEPTH = 100

_OBJECT_BYTES = 64
"""About what a Python object and a reference to it take, besides its contents."""
_INTEGER_BYTES = 40
_MOST_COLUMNS = 256
_SUSPECT_DEPTH = 5

_PLAIN = (NoneType, bool, int, float, str, bytes)
_CONTAINERS: dict[str, type] = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
_MAPPINGS: dict[str, type] = {kind.__name__: kind for kind in (dict, Counter, OrderedDict)}


def _array_parts(items: Any) -> tuple[str, tuple[int, ...], bytes]:
    import numpy as np

    if items.dtype.kind not in "biufcmMSU" or items.dtype.char in "gG":  # long doubles have arbitrary padding
        raise _refusal(items)
    if items.dtype.kind == "f":
        items = np.where(np.isnan(items), items.dtype.type("nan"), items)
    return items.dtype.str, items.shape, items.tobytes()


def _array(parts: tuple[str, tuple[int, ...], bytes]) -> Any:
    import numpy as np

    return np.frombuffer(parts[2], parts[0]).reshape(parts[1]).copy()


def _time_text(moment: datetime | time) -> str:
    """ISO 8601, or the time on the clock, the zone's name, and which of two such times it is."""
    if isinstance(zone := moment.tzinfo, ZoneInfo) and zone.key:
        return f"{moment.replace(tzinfo=None).isoformat()} {zone.key} {moment.fold}"
    return moment.isoformat()


def _time(kind: type[datetime | time], text: str) -> datetime | time:
    if " " not in text:
        return kind.fromisoformat(text)
    clock, zone, fold = text.split(" ")
    return kind.fromisoformat(clock).replace(tzinfo=ZoneInfo(zone), fold=int(fold))


_CONVERTED: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "int": (hex, lambda text: int(text, 16)),
    "str": (lambda text: text.encode(errors="surrogatepass"), lambda data: data.decode(errors="surrogatepass")),
    "bytearray": (bytes, lambda data: bytearray(memoryview(data))),
    "complex": (lambda number: (number.real, number.imag), lambda parts: complex(*parts)),
    "date": (date.toordinal, date.fromordinal),
    "datetime": (_time_text, partial(_time, datetime)),
    "time": (_time_text, partial(_time, time)),
    "timedelta": (lambda span: (span.days, span.seconds, span.microseconds), lambda parts: timedelta(*parts)),
    "Decimal": (str, Decimal),
    "Fraction": (Fraction.as_integer_ratio, lambda parts: Fraction(parts[0], parts[1])),
    "UUID": (str, UUID),
    "ndarray": (_array_parts, _array),
}
_KNOWN = {bytearray, complex, date, datetime, time, timedelta, Decimal, Fraction, UUID}
_KNOWN.update(_PLAIN, _CONTAINERS.values(), _MAPPINGS.values())

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder().decode


def encode(*columns: Sequence[Any], most: float = math.inf) -> tuple[bytes, int]:
    """The bytes of some lists of values, and about how much memory they take once decoded.

    If that is over `most`, the bytes may be left out, since making them would take as much again.
    """
    encoder = _Encoder(most)
    data = _pack([encoder.column(column, 0) for column in columns])
    return data, len(data) + encoder.objects * _OBJECT_BYTES + encoder.left_out


def decode(data: bytes) -> list[list[Any]]:
    with malformed():
        return [_column(node) for node in _unpack(data)]


def weigh(values: Sequence[Any], depth: int = 0) -> int:
    """About how much memory values take. It depends on what they are, never on their order or how they were built."""
    if integers := packed_integers(values):
        return integers[1]
    _check_depth(values, depth)
    total = _OBJECT_BYTES * len(values)
    for kind, same in by_type(values).items():
        if issubclass(kind, str | bytes | bytearray):
            total += sum(map(len, same))
        elif kind is int:
            total += sum(map(int.bit_length, same)) // 8
        elif issubclass(kind, tuple | list):
            total += weigh(list(chain.from_iterable(same)), depth + 1)
        elif issubclass(kind, set | frozenset | dict):
            members = list(chain.from_iterable(same))
            total += 160 * len(same) + 48 * len(members) + weigh(members, depth + 1)
            if issubclass(kind, dict):
                total += weigh(list(chain.from_iterable(map(dict.values, same))), depth + 1)
        elif _is_array(kind):
            total += sum(_OBJECT_BYTES + numbers.nbytes for numbers in same)
    return total


def packed_integers(values: Sequence[Any]) -> tuple[memoryview, int] | None:
    """Integers, bools included, as a buffer, with their weight. None if there is another value or a huge one."""
    with suppress(TypeError, ValueError):
        return memoryview(bytes(values)), 8 * len(values)  # Python shares its small integers
    with suppress(TypeError, OverflowError):
        return memoryview(array("q", values)), _INTEGER_BYTES * len(values)
    return None


def plain(value: Any) -> Any:
    """The value of a known type that stands for a NumPy scalar, a named tuple or the like."""
    kind = type(value)
    if kind in _KNOWN or _is_array(kind):
        return value
    if isinstance(value, tuple):
        return tuple(value)
    if kind is defaultdict:
        return dict(value)
    if isinstance(value, datetime) and type(finer := getattr(value, "nanosecond", None)) is int:  # pandas
        if finer:
            raise ProgramError(
                f"{shown(value)} has nanoseconds, and a stored time stops at microseconds. "
                'Yield its .floor("us"), or its .value, the nanoseconds since 1970; a batch job keeps it as it is'
            )
        return datetime.combine(value.date(), value.timetz())
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic):
        item = value.item()
        # A time in nanoseconds would turn into a bare integer.
        if type(item) in _KNOWN and (value.dtype.kind not in "mM" or type(item) is not int):
            return item
    raise _refusal(value)


def in_order(members: Iterable[Any]) -> list[Any]:
    """The members of a set, or the keys of a dict, in an order that depends on their values alone."""
    listed = list(members)
    if set(map(type, listed)) in ({str}, {int}, {bytes}):
        return sorted(listed)
    return sorted(listed, key=lambda member: encode([member])[0])


def cut(values: list[Any], lengths: list[int]) -> Iterator[list[Any]]:
    """Consecutive slices of the given lengths, which must use up the values."""
    require(sum(lengths) == len(values) and min(lengths, default=0) >= 0)
    ends = list(accumulate(lengths, initial=0))
    return map(values.__getitem__, map(slice, ends, ends[1:]))


def shown(value: Any) -> str:
    """A value, briefly, for a message."""
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 120
    try:
        return brief.repr(value)
    except ValueError:  # an integer with more digits than Python prints
        return f"a huge {type(value).__name__}"


class _Encoder:
    def __init__(self, most: float) -> None:
        self.objects = self.left_out = 0
        self._most = most

    def column(self, values: Sequence[Any], depth: int) -> list[Any]:
        _check_depth(values, depth)
        if not values:
            return ["plain", []]
        columns = by_type(values)
        if not all(kind in _KNOWN or _is_array(kind) for kind in columns):
            values = list(map(plain, values))
            columns = by_type(values)
        kinds = sorted(columns, key=lambda kind: kind.__name__)
        nodes = [self._uniform(kind, columns[kind], depth) for kind in kinds]
        if len(nodes) == 1:
            return nodes[0]
        picks = {kind: pick for pick, kind in enumerate(kinds)}
        return ["mixed", bytes(map(picks.__getitem__, map(type, values))), *nodes]

    def _uniform(self, kind: type, values: Sequence[Any], depth: int) -> list[Any]:
        self.objects += len(values)
        name = kind.__name__
        if kind in (str, bytes) and self._most < math.inf and (size := sum(map(len, values))) > self._most:
            self.left_out += size
            return []
        if kind in _PLAIN:
            # What MessagePack cannot hold, integers past 64 bits and lone surrogates, is converted below.
            with suppress(OverflowError, UnicodeEncodeError):
                return ["plain", msgspec.Raw(_pack(_one_nan(values) if kind is float else values))]
        if name in _CONVERTED:
            return [name, self.column(list(map(_CONVERTED[name][0], values)), depth)]
        lengths = list(map(len, values))
        regular = 0 < lengths[0] <= _MOST_COLUMNS and lengths.count(lengths[0]) == len(lengths)
        if kind is tuple and regular:
            return ["rows", *self._fields(values, range(lengths[0]), depth)]
        if name in _CONTAINERS:
            members = values if kind in (tuple, list) else map(in_order, values)
            return [name, lengths, self.column(list(chain.from_iterable(members)), depth + 1)]
        self.objects += 2 * len(values)
        if kind is dict and regular and set(map(type, chain.from_iterable(values))) == {str}:
            names = sorted(set(chain.from_iterable(values)))
            if len(names) == lengths[0]:
                return ["records", self.column(names, depth), *self._fields(values, names, depth)]
        keys = list(map(list if kind is OrderedDict else in_order, values))
        held = [mapping[key] for mapping, own in zip(values, keys, strict=True) for key in own]
        return [name, lengths, self.column(list(chain.from_iterable(keys)), depth + 1), self.column(held, depth + 1)]

    def _fields(self, values: Sequence[Any], fields: Iterable[Any], depth: int) -> list[Any]:
        return [self.column(list(map(itemgetter(field), values)), depth + 1) for field in fields]


def _column(node: list[Any]) -> list[Any]:
    kind, *parts = node
    if kind == "plain":
        (values,) = parts
        require(type(values) is list)
        return _one_nan(values) if values and type(values[0]) is float else list(values)
    if kind == "rows":
        return list(zip(*map(_column, parts), strict=True))
    if kind == "records":
        names, *columns = map(_column, parts)
        require(len(names) == len(columns))
        return list(map(dict, map(zip, repeat(names), zip(*columns, strict=True))))
    if kind == "mixed":
        columns = list(map(_column, parts[1:]))
        require([parts[0].count(pick) for pick in range(len(columns))] == list(map(len, columns)))
        return list(map(next, map(list(map(iter, columns)).__getitem__, parts[0])))
    if kind in _CONVERTED:
        return list(map(_CONVERTED[kind][1], _column(*parts)))
    if kind in _CONTAINERS:
        members = cut(_column(*parts[1:]), parts[0])
        return list(members if kind == "list" else map(_CONTAINERS[kind], members))
    lengths, keys, held = parts
    mappings = map(dict, map(zip, cut(_column(keys), lengths), cut(_column(held), lengths)))
    return list(mappings if kind == "dict" else map(_MAPPINGS[kind], mappings))


def by_type(values: Sequence[Any]) -> dict[type, Sequence[Any]]:
    kinds = set(map(type, values))
    if len(kinds) == 1:
        return {kinds.pop(): values}
    types = list(map(type, values))
    return {kind: list(compress(values, map(is_, types, repeat(kind)))) for kind in kinds}


def _one_nan(numbers: Sequence[float]) -> list[float]:
    """NaNs differ in their bits from one CPU to another; and as keys, only one and the same object is found again."""
    if math.isnan(sum(numbers)):
        return [math.nan if number != number else number for number in numbers]
    return list(numbers)


def _is_array(kind: type) -> bool:
    return kind is getattr(sys.modules.get("numpy"), "ndarray", None)


def _refusal(value: Any) -> ProgramError:
    return ProgramError(
        f"{shown(value)}, of type {type(value).__name__}, cannot be stored. Keys and values are data: None, numbers, "
        "str, bytes, dates and times, NumPy arrays of numbers, and tuples, lists, sets and dicts of them"
    )


def _check_depth(values: Sequence[Any], depth: int) -> None:
    """A value that holds itself twice doubles at each level, so it is looked for long before the limit."""
    if depth > MAX_DEPTH or (depth == _SUSPECT_DEPTH and _has_cycle(values, set(), set())):
        raise ProgramError(f"a value that contains itself, or is nested over {MAX_DEPTH} deep, cannot be stored")


def _has_cycle(values: Iterable[Any], above: set[int], cleared: set[int]) -> bool:
    for value in values:
        if isinstance(value, tuple | list | dict) and id(value) not in cleared:
            members = value.values() if isinstance(value, dict) else value
            if id(value) in above or len(above) > MAX_DEPTH or _has_cycle(members, above | {id(value)}, cleared):
                return True
            cleared.add(id(value))
    return False
