"""Which columns of a table are coordinates."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from newt_yarn import InputError

Choice = Sequence[str | int] | None
"""Columns by name or by place from 0. None leaves the choice to `choose`."""

_ROW_NAMES = re.compile(
    r"(?i:#|id|idx|index|no\.?|nr\.?|row([ ._]?names?)?|.*[ ._]id|unnamed: 0|__index.*)|.*[a-z]I[dD]"
)
_LABELS = frozenset({"class", "cluster", "label"})
_ROWS_TO_SEE_A_COUNT = 8


class Column(NamedTuple):
    name: str | None
    """None if the table has no header."""
    is_numeric: bool
    whole_numbers: list[int] | None = None
    """Its first cells, if they are all whole numbers."""


def choose(table: Sequence[Column], wanted: Choice, source: str) -> tuple[list[int], list[str | int], list[str | int]]:
    """The places of the coordinates, what to call them, and what to call the other columns."""
    titles = [column.name or place for place, column in enumerate(table)]
    if wanted is not None:
        used = [_find(titles, one, source) for one in wanted]
    else:
        numeric = [place for place, column in enumerate(table) if column.is_numeric]
        used = [place for place in numeric if not _names_rows(table[place], place)] or numeric
        if len(used) > 1 and table[0].name is None and _counts_rows(table[0]):
            raise InputError(
                f"{source}: the first column counts the rows, so it may be row names or a coordinate; "
                f"choose with --columns, as in --columns {','.join(map(str, used[1:]))}"
            )
    if not used:
        raise InputError(f"{source} has no column of numbers among {titles}")
    return used, [titles[place] for place in used], [title for place, title in enumerate(titles) if place not in used]


def _find(titles: list[str | int], wanted: str | int, source: str) -> int:
    if wanted in titles:
        return titles.index(wanted)
    if str(wanted).isdecimal() and int(wanted) < len(titles):
        return int(wanted)
    raise InputError(f"{source} has no column {wanted!r}; it has {titles}")


def _names_rows(column: Column, place: int) -> bool:
    if column.name is None:
        return False
    return (place == 0 and not column.name) or column.name.lower() in _LABELS or bool(_ROW_NAMES.fullmatch(column.name))


def _counts_rows(column: Column) -> bool:
    found = column.whole_numbers or []
    return len(found) >= _ROWS_TO_SEE_A_COUNT and found[0] <= 1 and found == [*range(found[0], found[0] + len(found))]
