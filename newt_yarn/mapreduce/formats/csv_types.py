"""Gives a CSV column the narrowest type that damages none of its values.

pyarrow's own inference looks at one block, and reads 01234 as 1234 and a 20-digit id as a rounded float.
"""

import bisect
from enum import Flag, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from newt_yarn.mapreduce.formats import csv_rows
from newt_yarn.mapreduce.formats.lines import Block
from newt_yarn.mapreduce.plan import ColumnType, CsvLayout

_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"]
_TRUE = ["true", "True", "TRUE"]
_FALSE = ["false", "False", "FALSE"]
_EXACT_DIGITS = 15
_ZERO, _MINUS, _PLUS = b"0-+"


class Seen(Flag):
    """The kinds of value in a column."""

    INTEGER = auto()
    LONG_INTEGER = auto()
    """Fits 64 bits, but a float may round it."""
    SIGNED_INTEGER = auto()
    """Such as +15551234: among floats a number, and otherwise likely a telephone's."""
    FLOAT = auto()
    DECIMAL_COMMA = auto()
    BOOLEAN = auto()
    TEXT = auto()


NOTHING = Seen(0)
_HOLDS: dict[ColumnType, Seen] = {
    "int64": Seen.INTEGER | Seen.LONG_INTEGER,
    "float64": Seen.INTEGER | Seen.SIGNED_INTEGER | Seen.FLOAT,
    "decimal_comma": Seen.INTEGER | Seen.SIGNED_INTEGER | Seen.DECIMAL_COMMA,
    "bool": Seen.BOOLEAN,
    "string": ~NOTHING,
    "unnamed": NOTHING,
}


def type_for(seen: Seen) -> ColumnType:
    if not seen or (Seen.SIGNED_INTEGER in seen and not seen & (Seen.FLOAT | Seen.DECIMAL_COMMA)):
        return "string"
    return next(name for name, held in _HOLDS.items() if seen in held)


def read_cells(block: Block, layout: CsvLayout) -> Any:
    """The rows as text, with nulls for missing values, for `classify`."""
    conversion = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(layout.columns, "string"),
        null_values=_spellings(_MISSING, layout),
        strings_can_be_null=True,
    )
    return csv_rows.parse(block, layout, conversion)


def read_typed(block: Block, layout: CsvLayout) -> Any:
    """The rows in their columns' types. A text column has no nulls, and keeps every cell as it is."""
    kinds = {name: kind for name, kind in layout.columns.items() if kind != "unnamed"}
    conversion = pyarrow.csv.ConvertOptions(
        column_types={name: "string" if kind == "decimal_comma" else kind for name, kind in kinds.items()},
        include_columns=list(kinds),
        null_values=_spellings(_MISSING, layout),
        true_values=_spellings(_TRUE, layout),
        false_values=_spellings(_FALSE, layout),
    )
    table = csv_rows.parse(block, layout, conversion)
    cells = read_cells(block, layout) if "decimal_comma" in kinds.values() else None
    for index, (name, kind) in enumerate(kinds.items()):
        if cells is not None and kind == "decimal_comma":
            table = table.set_column(index, name, _with_points(cells[name]).cast("float64"))
        elif layout.padded and kind == "string":
            table = table.set_column(index, name, pc.ascii_ltrim(table[name], " "))
    return table


def classify(column: Any, layout: CsvLayout) -> Seen:
    """What a column of `read_cells` holds."""
    cells = (column.drop_null() if column.null_count else column).combine_chunks()
    if not len(cells):
        return NOTHING
    if (seen := _classify_numbers(cells)) != Seen.TEXT:
        return seen
    if pc.all(pc.match_substring_regex(cells, f"^({'|'.join(_spellings(_TRUE + _FALSE, layout))})$")).as_py():
        return Seen.BOOLEAN
    # Where the comma is the decimal mark, spreadsheets delimit with semicolons.
    if layout.delimiter == ";" and not pc.any(pc.match_substring(cells, ".")).as_py():
        seen = _classify_numbers(_with_points(cells))
        return seen ^ Seen.FLOAT ^ Seen.DECIMAL_COMMA if Seen.FLOAT in seen else seen
    return _classify_numbers(pc.ascii_trim(cells, " \t"))


def first_misfit(column: Any, layout: CsvLayout, kind: ColumnType) -> int | None:
    def overflows(last: int) -> bool:
        return classify(column[: last + 1], layout) not in _HOLDS[kind]

    if kind == "string" or not overflows(len(column)):
        return None
    return bisect.bisect_left(range(len(column)), True, key=overflows)


def _spellings(words: list[str], layout: CsvLayout) -> list[str]:
    return words + [f" {word}" for word in words if layout.padded]


def _with_points(cells: Any) -> Any:
    return pc.replace_substring(pc.ascii_trim(cells, " \t"), ",", ".")


def _classify_numbers(cells: Any) -> Seen:
    whole = _casts(cells, "int64")
    if not whole and not _casts(cells, "float64"):
        return Seen.TEXT
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32)[cells.offset : cells.offset + len(cells) + 1]
    octets = np.frombuffer(data, np.uint8)
    first = octets[bounds[:-1]]
    starts = bounds[:-1] + ((first == _MINUS) | (first == _PLUS))
    lengths = bounds[1:] - starts
    if octets[starts[(octets[starts] == _ZERO) & (lengths > 1)] + 1].tobytes().strip(b".eE"):  # 01234 or 0x1F
        return Seen.TEXT
    is_long, has_plus = lengths > _EXACT_DIGITS, first == _PLUS
    if whole:
        return Seen.INTEGER | _if(is_long, Seen.LONG_INTEGER) | _if(has_plus, Seen.SIGNED_INTEGER)
    integers = pc.ascii_is_decimal(pc.ascii_ltrim(cells, "+-")).cast("uint8")
    is_integer = np.frombuffer(integers.buffers()[1], np.bool_, len(cells))
    if (is_integer & is_long).any():
        return Seen.TEXT
    return _if(~is_integer, Seen.FLOAT) | _if(is_integer & has_plus, Seen.SIGNED_INTEGER)


def _if(anywhere: NDArray[np.bool_], kind: Seen) -> Seen:
    return kind if anywhere.any() else NOTHING


def _casts(cells: Any, to: str) -> bool:
    try:
        cells[:16].cast(to)  # a cast words an error for every bad cell before it gives up
        cells.cast(to)
    except pa.ArrowInvalid:
        return False
    return True
