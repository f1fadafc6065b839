"""Reads the header of a CSV file: its delimiter and the names of its columns."""

import csv
import io
import itertools
import re
from collections import Counter

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats.csv_rows import row_ends
from newt_yarn.mapreduce.formats.lines import Block
from newt_yarn.mapreduce.plan import ColumnType, CsvLayout

_PREAMBLE = re.compile(rb"(?:sep=([,\t;|])(?=[\r\n]))?(?:[ \r\n]*[\r\n])?")
"""Excel's line that names the delimiter, and blank lines."""
_FIRST_ROW = re.compile(rb'(?:"[^"]*"|[^\r\n])*')
_NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")


def read_header(block: Block) -> CsvLayout:
    """The layout that a file's first block gives. Its named columns are all text so far."""
    preamble = _PREAMBLE.match(block.data)
    assert preamble is not None
    block = block.cut(preamble.end())
    delimiter = preamble[1].decode() if preamble[1] else _find_delimiter(block)
    ends, _ = row_ends(block.data, delimiter)
    if block.data and not len(ends):
        raise InputError(f"{block.place(0)}: a quote in the header is not closed")
    header = block.cut(0, int(ends[0]) if block.data else 0)
    try:
        cells = next(csv.reader(io.StringIO(header.text(), ""), delimiter=delimiter), [])
    except csv.Error as error:
        raise InputError(f"{header.place(0)}: the header cannot be read: {error}") from None
    padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    columns = _columns(block.source, [cell.strip() for cell in cells])
    return CsvLayout(delimiter, columns, header.offset + len(header.data), padded)


def _find_delimiter(block: Block) -> str:
    first = _FIRST_ROW.match(block.data)
    assert first is not None
    unquoted = re.sub(r'"[^"]*"', "", block.cut(0, first.end()).text())
    return "\t" if "\t" in unquoted else max(",;|", key=unquoted.count)


def _columns(source: str, cells: list[str]) -> dict[str, ColumnType]:
    # pandas heads unnamed columns 0, 1, 2.
    if all(map(_NUMBER.fullmatch, cells)) and cells != [str(index) for index in range(len(cells))]:
        raise InputError(
            f"{source} starts with numbers, not with a header that names its columns; "
            "add one, or read its lines with format='text'"
        )
    names = [cell or f"column_{number}" for number, cell in enumerate(cells, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source}: the header names the column {repeated[0]!r} twice")
    # Row labels, as pandas and R write them, come before the first name and are kept.
    named_yet = itertools.accumulate(map(bool, cells), max) if any(cells) else [True] * len(cells)
    return {
        name: "unnamed" if after_a_name and not cell else "string"
        for name, cell, after_a_name in zip(names, cells, named_yet, strict=True)
    }
