"""The columns that Hive, Spark and pandas keep in the names of folders, as in `day=2026-01-01/`."""

import re
from collections import defaultdict
from urllib.parse import unquote

from msgspec.structs import replace

from newt_yarn.mapreduce.plan import ColumnType, Source

_FOLDER = re.compile(r"(?<![^/])([^/=]+)=([^/]*)/")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}


def with_partitions(sources: list[Source]) -> list[Source]:
    """As in CSV, a column has one type in all the files, which damages none of its values."""
    found = [
        {unquote(name): unquote(text) for name, text in _FOLDER.findall(source.name) if source.format != "text"}
        for source in sources
    ]
    texts = defaultdict(set)
    for folders in found:
        for name, text in folders.items():
            texts[name].add(text)
    kinds = {name: _type_of(seen - {_NULL}) for name, seen in texts.items()}
    return [
        replace(source, partition={name: (kinds[name], _value(text, kinds[name])) for name, text in folders.items()})
        for source, folders in zip(sources, found, strict=True)
    ]


def _type_of(texts: set[str]) -> ColumnType:
    if texts and all(_INTEGER.fullmatch(text) and int(text).bit_length() < 64 for text in texts):
        return "int64"
    return "bool" if texts and texts <= _BOOLEANS.keys() else "string"


def _value(text: str, kind: ColumnType) -> int | bool | str | None:
    if text == _NULL:
        return None
    return int(text) if kind == "int64" else _BOOLEANS[text] if kind == "bool" else text
