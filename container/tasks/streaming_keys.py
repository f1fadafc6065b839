"""Streaming's keys: how a line divides into key and value, and bytes that sort as Hadoop's comparator does."""

import re
from itertools import repeat

from newt_yarn.mapreduce.hadoop_settings import Fields, Protocol
from newt_yarn.mapreduce.key_fields import KeyField

_NUMBER = re.compile(rb"(-?)0*(\d*)(?:\.(\d*))?")
_FLIPPED = bytes(range(255, -1, -1))
_ORDINARY = bytes(range(256)).translate(None, b"\t\n")
_ABSENT, _NEGATIVE, _ZERO, _PRESENT = b"\0", b"\1", b"\2", b"\3"


def split_pairs(block: bytes, fields: Fields) -> tuple[list[bytes], list[bytes]]:
    """The keys and values of some lines. A line with too few separators is all key."""
    separator, count = fields
    if fields == (b"\t", 1) and block.translate(None, _ORDINARY) == b"\t\n" * block.count(b"\n"):
        cells = block.replace(b"\t", b"\n").split(b"\n")  # every line has one tab
        return cells[:-1:2], cells[1::2]
    lines = block[:-1].split(b"\n")
    if count == 1:
        keys, _, values = zip(*map(bytes.partition, lines, repeat(separator)), strict=True)
        return list(keys), list(values)
    parts = [line.split(separator, count) for line in lines]
    return [separator.join(part[:count]) for part in parts], [b"".join(part[count:]) for part in parts]


def sort_key(key: bytes, protocol: Protocol) -> bytes:
    return b"".join([_ordered(field.of(key, protocol.key_separator), field) for field in protocol.sort_by])


def partition_key(key: bytes, protocol: Protocol) -> bytes:
    return b"".join([field.of(key, protocol.key_separator) or b"" for field in protocol.partition_by])


def _ordered(part: bytes | None, field: KeyField) -> bytes:
    """No result is the start of another, so results can be joined, and flipping their bits reverses their order."""
    if part is None:
        ordered = _ABSENT
    elif field.numeric:
        ordered = _ordered_number(part)
    else:
        ordered = _PRESENT + part.replace(b"\0", b"\0\1") + b"\0\0"
    return ordered.translate(_FLIPPED) if field.reverse else ordered


def _ordered_number(part: bytes) -> bytes:
    """The decimal that the text starts with, exactly. Text that starts with none is zero."""
    number = _NUMBER.match(part)
    assert number is not None
    minus, whole, fraction = number.groups(b"")
    digits = whole + fraction.rstrip(b"0")
    if not digits:
        return _ZERO
    magnitude = len(whole).to_bytes(4) + digits + b"\0"
    return _NEGATIVE + magnitude.translate(_FLIPPED) if minus else _PRESENT + magnitude
