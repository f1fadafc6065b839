"""Finds the rows of a CSV file, whose quoted fields may hold line ends, and parses them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats.lines import Block
from newt_yarn.mapreduce.plan import CsvLayout
from newt_yarn.units import MIB, show_size

_DELIMITERS = ",\t;|"
_MAX_ROW_BYTES = 64 * MIB
_QUOTE, _LF, _CR = b'"\n\r'
_NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")


class OpenQuoteError(InputError):
    """The data ended within a quoted field."""


def read_header(block: Block) -> CsvLayout:
    """The layout that a file's first block gives. Its columns have no types yet."""
    block = block.cut(len(block.data) - len(block.data.lstrip(b"\r\n")))
    text = block.text()
    unquoted = re.sub(r'"[^"]*"', "", text[:1_000_000].partition("\n")[0].partition("\r")[0])
    delimiter = "\t" if "\t" in unquoted else max(_DELIMITERS, key=unquoted.count)
    ends, _ = row_ends(block.data, delimiter)
    header = block.cut(0, int(ends[0]) if len(ends) else None)
    try:
        names = [name.strip() for name in next(csv.reader(io.StringIO(header.text(), ""), delimiter=delimiter), [])]
    except csv.Error as error:
        raise InputError(f"{header.place(0)}: the header cannot be read: {error}") from None
    if names and all(map(_NUMBER.fullmatch, names)) and names != [str(index) for index in range(len(names))]:
        raise InputError(
            f"{block.source} starts with numbers, not with a header that names its columns; "
            "add one, or read its lines with format='text'"
        )
    names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{block.source}: the header names the column {repeated[0]!r} twice")
    return CsvLayout(delimiter, dict.fromkeys(names, "string"), header.offset + len(header.data))


def row_ends(data: bytes, delimiter: str) -> tuple[NDArray[np.intp], int]:
    """The offsets just past each whole row of some lines that start with a row, and how many lines there are."""
    octets = np.frombuffer(data, np.uint8)
    is_end = octets == _LF
    if b"\r" in data:
        is_end[:-1] |= (octets[:-1] == _CR) & ~is_end[1:]
    is_end[-1:] = True
    ends = np.flatnonzero(is_end) + 1
    quotes = np.flatnonzero(octets == _QUOTE)
    openers = quotes[::2]
    if not np.isin(octets[openers[openers > 0] - 1], (ord(delimiter), _LF, _CR, _QUOTE)).all():
        # A quote within an unquoted field, as in 5'10", is an ordinary character, so counting them is not enough.
        field = re.compile(rb'(?<![^%b\r\n])"[^"]*+(?:""[^"]*+)*+(")?' % delimiter.encode())
        marks = [at for found in field.finditer(data) for at in (found.start(), found.start(1)) if at >= 0]
        quotes = np.array(marks, np.intp)
    return ends[np.searchsorted(quotes, ends) % 2 == 0], len(ends)


def whole_rows(blocks: Iterable[Block], layout: CsvLayout) -> Iterator[tuple[Block, bool]]:
    """Blocks of whole rows below the header, each with whether a row of it spans lines."""
    held: Block | None = None
    for block in blocks:
        if block.offset < layout.first_row:
            block = block.cut(layout.first_row - block.offset)
        if held:
            block, held = replace(held, data=held.data + block.data), None
        spans_lines = False
        known_simple = not layout.starts and block.offset + len(block.data) <= layout.surveyed
        if not known_simple and b'"' in block.data:
            ends, lines = row_ends(block.data, layout.delimiter)
            spans_lines = len(ends) < lines
            end = int(ends[-1]) if len(ends) else 0
            if end < len(block.data):
                block, held = block.cut(0, end), block.cut(end)
        if block.data:
            yield block, spans_lines
        if held and len(held.data) > _MAX_ROW_BYTES:
            raise InputError(f"{held.place(0)}: a quote in this row is not closed within {show_size(_MAX_ROW_BYTES)}")
    if held:
        raise OpenQuoteError(f"{held.place(0)}: a quote in this row is not closed")


def place_of_row(block: Block, delimiter: str, index: int) -> str:
    starts = [0, *row_ends(block.data, delimiter)[0][:-1].tolist()]
    return block.place([start for start in starts if block.data[start] not in (_LF, _CR)][index])


def parse(block: Block, layout: CsvLayout, conversion: Any) -> Any:
    """Whole rows as an Arrow table."""
    # The blank line keeps pyarrow from taking a U+FEFF in the first cell for a byte order mark.
    data = b"\n" + block.utf8()
    ragged: list[Any] = []

    def refuse(row: Any) -> str:
        ragged.append(row)
        return "error"

    reading = pyarrow.csv.ReadOptions(column_names=list(layout.columns), use_threads=False, block_size=len(data) + 1)
    parsing = pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True)
    try:
        return pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, conversion)
    except pa.ArrowInvalid as error:
        problem = f"{block.place(0)} or below: {error}"
    block.text()  # a wrong encoding is the likelier cause
    parsing.invalid_row_handler = refuse
    try:
        pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, conversion)
    except pa.ArrowInvalid:
        if ragged:
            row = ragged[0]
            problem = (
                f"{place_of_row(block, layout.delimiter, row.number - 1)}: the row {row.text[:200]!r} has "
                f"{row.actual_columns} fields, but the header, which must be the first line, has "
                f"{row.expected_columns}: {layout.delimiter.join(layout.columns)[:200]!r}"
            )
    raise InputError(problem)
