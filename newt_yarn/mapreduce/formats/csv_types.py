"""Gives a CSV column the narrowest type that damages none of its values.

pyarrow's own inference looks at one block, and reads 01234 as 1234 and a 20-digit id as a rounded float.
"""

import bisect
from enum import Flag, auto
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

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
    BOOLEAN = auto()
    TEXT = auto()


NOTHING = Seen(0)
_HOLDS: dict[ColumnType, Seen] = {
    "int64": Seen.INTEGER | Seen.LONG_INTEGER,
    "float64": Seen.INTEGER | Seen.SIGNED_INTEGER | Seen.FLOAT,
    "bool": Seen.BOOLEAN,
    "string": ~NOTHING,
}


def type_for(seen: Seen) -> ColumnType:
    if not seen or (Seen.SIGNED_INTEGER in seen and Seen.FLOAT not in seen):
        return "string"
    return next(name for name, held in _HOLDS.items() if seen in held)


def as_typed(layout: CsvLayout) -> Any:
    """Options that convert cells to their column's type. Text columns keep every cell as it is."""
    return pyarrow.csv.ConvertOptions(
        column_types=layout.columns, null_values=_MISSING, true_values=_TRUE, false_values=_FALSE
    )


def as_text(layout: CsvLayout) -> Any:
    """Options that give cells as `classify` takes them."""
    return pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(layout.columns, "string"), null_values=_MISSING, strings_can_be_null=True
    )


def classify(column: Any) -> Seen:
    """What a chunked array of cells holds."""
    cells = column.drop_null().combine_chunks()
    if not len(cells):
        return NOTHING
    if _casts(cells[:1], "float64") and (seen := _classify_numbers(cells)) is not Seen.TEXT:
        return seen
    if pc.all(pc.is_in(cells, _booleans())).as_py():
        return Seen.BOOLEAN
    return _classify_numbers(pc.ascii_trim(cells, " \t"))


def first_misfit(column: Any, kind: ColumnType) -> int | None:
    def overflows(last: int) -> bool:
        return classify(column[: last + 1]) not in _HOLDS[kind]

    if kind == "string" or not overflows(len(column)):
        return None
    return bisect.bisect_left(range(len(column)), True, key=overflows)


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
    after_zero = octets[starts[(octets[starts] == _ZERO) & (lengths > 1)] + 1]
    if (after_zero != ord(".")).any() and not np.isin(after_zero, tuple(b".eE")).all():  # 01234 or 0x1F
        return Seen.TEXT
    if whole:
        return Seen.INTEGER | (Seen.LONG_INTEGER if lengths.max() > _EXACT_DIGITS else NOTHING)
    integers = pc.ascii_is_decimal(pc.ascii_ltrim(cells, "+-"))
    is_integer = np.frombuffer(integers.cast("uint8").buffers()[1], np.bool_, len(cells))
    if (lengths[is_integer] > _EXACT_DIGITS).any():
        return Seen.TEXT
    signed = Seen.SIGNED_INTEGER if (first[is_integer] == _PLUS).any() else NOTHING
    return signed | (Seen.INTEGER if is_integer.all() else Seen.FLOAT)


def _casts(cells: Any, to: str) -> bool:
    try:
        cells[:16].cast(to)  # a cast words an error for every bad cell before it gives up
        cells.cast(to)
    except pa.ArrowInvalid:
        return False
    return True


@cache
def _booleans() -> Any:
    # pa.array would import pandas, which takes longer than surveying most files.
    words = pa.BufferReader("\n".join(["word", *_TRUE, *_FALSE]).encode())
    conversion = pyarrow.csv.ConvertOptions(column_types={"word": "string"})
    return pyarrow.csv.read_csv(words, convert_options=conversion)["word"].combine_chunks()
