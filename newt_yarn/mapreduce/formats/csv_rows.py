"""Finds the rows of a CSV file, whose quoted fields may hold line ends, and parses them."""

import itertools
import re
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

_MAX_ROW_BYTES = 64 * MIB
_QUOTE, _LF, _CR = b'"\n\r'


class OpenQuoteError(InputError):
    """The data ended within a quoted field."""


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
    if octets[openers[openers > 0] - 1].tobytes().translate(None, delimiter.encode() + b'\n\r"'):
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


def place_of_row(block: Block, layout: CsvLayout, index: int) -> str:
    bounds = itertools.pairwise([0, *row_ends(block.data, layout.delimiter)[0].tolist()])
    return block.place([start for start, stop in bounds if not _is_blank(block.data[start:stop], layout)][index])


def parse(block: Block, layout: CsvLayout, conversion: Any) -> Any:
    """Whole rows as an Arrow table."""
    if not block.data.isascii():
        block.text()  # names the place of a bad byte, which pyarrow does not
    # The blank line keeps pyarrow from taking a U+FEFF in the first cell for a byte order mark.
    data = b"\n" + block.utf8()
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        ragged.append(row)
        return "skip" if _is_blank(row.text.encode(), layout) else "error"

    reading = pyarrow.csv.ReadOptions(column_names=list(layout.columns), use_threads=False, block_size=len(data) + 1)
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
    )
    try:
        return pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, conversion)
    except pa.ArrowInvalid as error:
        if not ragged or _is_blank(ragged[-1].text.encode(), layout):
            raise InputError(f"{block.place(0)} or below: {error}") from None
    row = ragged[-1]
    raise InputError(
        f"{place_of_row(block, layout, row.number - len(ragged))}: the row {row.text[:200]!r} has "
        f"{row.actual_columns} field(s), but the header, which must be the first line, has "
        f"{row.expected_columns}: {layout.delimiter.join(layout.columns)[:200]!r}"
    )


def _is_blank(row: bytes, layout: CsvLayout) -> bool:
    """Spaces alone are a value only where there is a single column."""
    return not row.strip(b"\r\n " if len(layout.columns) > 1 else b"\r\n")
