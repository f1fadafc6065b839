"""Hadoop's key specifications, as in `-k2,2nr`: which part of a key to sort or partition by."""

import re
from typing import NamedTuple

from newt_yarn.errors import InputError

_OPTION = re.compile(
    r"\s*-(?:(?P<all>[nr]+)|k\s*(?P<field>[1-9]\d*)(?:\.(?P<char>[1-9]\d*))?(?P<flags>[nr]*)"
    r"(?:,(?P<end_field>[1-9]\d*)(?:\.(?P<end_char>\d+))?(?P<end_flags>[nr]*))?)(?!\S)"
)


class KeyField(NamedTuple):
    """Fields and characters count from 1. An `end_field` of 0 is the key's end; an `end_char` of 0 the field's."""

    field: int = 1
    char: int = 1
    end_field: int = 0
    end_char: int = 0
    numeric: bool = False
    reverse: bool = False

    def of(self, key: bytes, separator: bytes) -> bytes | None:
        """This part of a key, or None if the key ends before it."""
        fields = key.split(separator)
        start = _start(fields, self.field, separator) + self.char - 1
        if self.field > len(fields) or start >= len(key):
            return None
        if not 0 < self.end_field <= len(fields):
            return key[start:]
        length = self.end_char or len(fields[self.end_field - 1])
        return key[start : _start(fields, self.end_field, separator) + length]


def parse_key_fields(setting: str, options: str) -> list[KeyField]:
    """As in sort(1), -n and -r on their own apply to the fields that have no flags."""
    if unknown := _OPTION.sub("", options).strip():
        raise InputError(f"{setting}: {unknown!r} is not supported; the options are -n, -r and -kF[.C][,F[.C]][nr]")
    found = list(_OPTION.finditer(options))
    general = "".join(option["all"] or "" for option in found)
    fields = []
    for option in found:
        if option["field"]:
            flags = option["flags"] + (option["end_flags"] or "") or general
            field, char, end_field, end_char = option.group("field", "char", "end_field", "end_char")
            numbers = int(field), int(char or 1), int(end_field or 0), int(end_char or 0)
            fields.append(KeyField(*numbers, "n" in flags, "r" in flags))
    return fields or ([KeyField(numeric="n" in general, reverse="r" in general)] if general else [])


def _start(fields: list[bytes], number: int, separator: bytes) -> int:
    return sum(map(len, fields[: number - 1])) + len(separator) * (number - 1)
