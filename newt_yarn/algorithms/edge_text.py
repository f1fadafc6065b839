"""Edges, or a list of vertices, in delimited text. The first rows decide the layout."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.csv

from newt_yarn import InputError
from newt_yarn.algorithms import tables, vertex_ids
from newt_yarn.algorithms.tables import COMMENTS, NUMBER, SPACES, TableFile, is_missing
from newt_yarn.algorithms.vertex_ids import Ids
from newt_yarn.mapreduce.formats.lines import Block

_AFFIX = r"(node|vertex|page|url|user|id|name)*"
_SOURCE = re.compile(rf"{_AFFIX}(source|src|from|start|origin|follower|citing|parent){_AFFIX}")
_TARGET = re.compile(rf"{_AFFIX}(target|dst|dest|destination|tgt|to|end|followe[ed]|cited|child){_AFFIX}")
_NEUTRAL = re.compile(r"(node|vertex|id|name)+[12ab]?")
_WHOLE = re.compile(r"[-+]?\d+([.,]0+)?|-?\d\.\d+[eE]\+\d\d")
_WHOLE_EDGE = re.compile(r"\d+[ ,|]+\d+([ ,|]|$)|\S+ +\S+ +\{")
_ROWS_TO_SEE_AN_OUTSIDER = 10
_PIECE_BYTES = 100_000  # larger temporaries are mapped afresh each time
_COMMENTS = [mark.encode() for mark in COMMENTS]


def places_by_name(names: list[str], count: int) -> list[int]:
    """Where the source and the target are, or with a count of 1, the vertex."""
    words = list(map(_word, names))
    found = [[place for place, word in enumerate(words) if end.fullmatch(word)] for end in (_SOURCE, _TARGET)]
    if count == 2 and all(found):
        return [places[0] for places in found]
    first = int(len(names) > count and words[0] in ("", "unnamed0", "index"))
    return list(range(first, first + count))


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


class TextEdges:
    def __init__(self, file: TableFile, count: int, header: bool | None) -> None:
        self._file, self._count = file, count
        if next(file.lines(), "").lower().startswith("%%matrixmarket"):
            raise InputError(f"{file.name} is a Matrix Market file; remove its banner and size line for an edge list")
        sample = file.sample()
        self._delimiter = _delimiter(sample, count, file.name)
        rows = [row.cells for row in tables.rows(sample, self._delimiter, file.name, excerpt=True)]
        self._width = Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else count
        if rows and max(map(len, rows)) < count:
            self._fail(rows[0], "lacks a target: each row needs two ids, between spaces, tabs, commas or semicolons")
        top = self._count_top_rows(rows, header)
        self._start, self._places = self._offset_of_row(top), list(range(count))
        fitting = [cells for cells in rows[:top] if sum(map(bool, cells)) <= self._width]
        self.header = (fitting or rows[:top])[-1] if top else None
        # Files that were joined end to end repeat it.
        self._repeated = [] if self.header is None or all(map(NUMBER.fullmatch, self.header)) else self.header
        if self.header and len(self.header) >= count:
            # R leaves the row names without a heading.
            named_rows = len(self.header) == self._width - 1 and [cells[0] for cells in rows[top : top + 3]] == [*"123"]
            self._places = places_by_name([""] * named_rows + self.header, count)
        body = [cells for cells in rows[top:] if cells != self._repeated]
        ids = [cells[place] for cells in body for place in self._places if place < len(cells)]
        self._is_numbered = bool(ids) and all(_WHOLE.fullmatch(cell) or is_missing(cell) for cell in ids)
        self._has_floats = self._is_numbered and any("." in cell or "," in cell for cell in ids)
        if self._delimiter == SPACES and not self._is_numbered and not self.header:
            for cells in rows:
                if len(cells) > count and len(cells) != self._width and re.match(r"[^\W\d]", cells[count]):
                    self._fail(cells, "has more words than other rows; put ids that hold spaces between tabs or commas")

    def parse(self, block: Block) -> list[Ids]:
        """The columns of ids in some of the file's lines."""
        block = block.cut(max(0, self._start - block.offset))
        return self._parse_regular(block) or self._parse_by_line(block)

    def _offset_of_row(self, index: int) -> int:
        """Where a row's line starts, as blocks count. Past the last row, the end."""
        row = next(islice(self._rows(), index, None), None)
        before, offset = row.line - 1 if row else sys.maxsize, 0
        for block in self._file.blocks():
            passed = block.data.splitlines(keepends=True)[:before]
            before, offset = before - len(passed), block.offset + sum(map(len, passed))
            if not before:
                break
        return offset

    def _rows(self) -> Iterator[tables.Row]:
        return tables.rows(self._file.lines(), self._delimiter, self._file.name)

    def _parse_regular(self, block: Block) -> list[Ids] | None:
        """By Arrow's parser, or None if the lines hold anything that it would read otherwise than `_parse_by_line`."""
        data = block.utf8()
        has_comments = any(mark in data and (data.startswith(mark) or b"\n" + mark in data) for mark in _COMMENTS)
        if self._has_floats or has_comments:
            return None
        if self._is_numbered and not _has_other_integer_forms(data, self._delimiter):
            columns = self._read_csv(data, pa.int64())
        else:
            columns = self._read_csv(data, pa.large_string())
            odd = [r"^$|^[#%\pZ\x{feff}]|\pZ$", r'["\x00-\x1f\x85]']
            odd += [r"\pZ"] * (self._delimiter == SPACES) + [r"[^-0-9]|^-$"] * self._is_numbered
            odd += [rf"^\Q{cell}\E$" for cell in self._repeated if cell and "\\" not in cell]
            if columns and any(vertex_ids.any_matches(column, "|".join(odd)) for column in columns):
                return None
        return columns and [vertex_ids.from_arrow(column) for column in columns]

    def _read_csv(self, data: bytes, kind: Any) -> list[Any] | None:
        names = [f"f{place}" for place in self._places]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, kind), include_columns=names, null_values=[]
                ),
            )
        except (pa.ArrowInvalid, KeyError):
            return None
        return list(table.columns)

    def _parse_by_line(self, block: Block) -> list[Ids]:
        columns: list[list[str]] = [[] for _ in self._places]
        for _, cells in tables.rows(tables.lines_of(block), self._delimiter, self._file.name):
            if cells == self._repeated:
                continue
            for column, place in zip(columns, self._places, strict=True):
                cell = cells[place] if place < len(cells) else ""
                column.append(cell if cell.isdecimal() else self._id(cell, cells))
        return [vertex_ids.from_strings(column) for column in columns]

    def _id(self, cell: str, cells: list[str]) -> str:
        if not cell or (self._is_numbered and is_missing(cell)):
            self._fail(cells, "lacks a source or a target" if self._count == 2 else "lacks an id")
        if self._is_numbered and _WHOLE.fullmatch(cell) and (number := Decimal(cell.replace(",", "."))) == int(number):
            return str(int(number))  # NumPy, pandas and spreadsheets write 7 as 7.0
        if self._is_numbered and cell.lower().rstrip(":") == "total":
            self._fail(cells, "seems to be a row of totals; remove it")
        return cell

    def _count_top_rows(self, rows: list[list[str]], header: bool | None) -> int:
        """How many rows are titles or the header."""
        if header is False or not rows:
            return 0
        count = self._count
        for place, cells in enumerate(rows[:10]):
            named = [any(end.fullmatch(_word(cell)) for cell in cells) for end in (_SOURCE, _TARGET)]
            neutral = len(cells) >= count and all(_NEUTRAL.fullmatch(_word(cell)) for cell in cells[:count])
            under_titles = all(sum(map(bool, above)) != sum(map(bool, cells)) for above in rows[:place])
            if (all(named) or neutral) and under_titles:
                return place + 1
        numbered = [len(cells) >= count and any(map(_WHOLE.fullmatch, cells[:count])) for cells in rows]
        top = numbered.index(True) if True in numbered else 0
        if 0 < top <= max(1, len(rows) // 2) and all(NUMBER.fullmatch(cells[0]) for cells in rows[top:][:100]):
            return top
        if header or not rows[0][0]:
            return 1
        first, *later = rows
        weighted = len(first) > count and later and all(len(c) > count and NUMBER.fullmatch(c[count]) for c in later)
        if weighted and not NUMBER.fullmatch(first[count]) and not is_missing(first[count]):
            return 1
        if count == 2 and _ROWS_TO_SEE_AN_OUTSIDER <= len(rows) < tables.SAMPLE_LINES and not numbered[0]:
            seen = Counter(cell for cells in rows for cell in cells[:2])
            if [cells for cells in rows if all(seen[cell] == 1 for cell in cells[:2])] == [first]:
                self._fail(first, "may be names or an edge; say which with --header or --no-header")
        return 0

    def _fail(self, cells: list[str], fault: str) -> NoReturn:
        """A rank that began in the middle of the file has to count the lines before."""
        line = next((f", line {row.line}" for row in self._rows() if row.cells == cells), "")
        raise InputError(f"{self._file.name}{line}: {cells[:6]} {fault}")


def _has_other_integer_forms(data: bytes, delimiter: str) -> bool:
    """Whether a cell may be such as 007, 0x1f or -0, which Arrow would take for plain integers."""
    if (data.startswith(b"0") and data[1:2].isalnum()) or (b"-" in data and b"-0" in data):
        return True
    # What may stand around a number sorts below the point, once the delimiter does.
    text = np.frombuffer(data.replace(delimiter.encode(), b",") if delimiter > "." else data, np.uint8)
    pieces = (text[start : start + _PIECE_BYTES + 2] for start in range(0, len(text), _PIECE_BYTES))
    return any(
        ((piece[:-2] < ord(".")) & (piece[1:-1] == ord("0")) & (piece[2:] >= ord("0"))).any() for piece in pieces
    )


def _delimiter(sample: list[str], count: int, name: str) -> str:
    """The first that splits most lines, unless it comes only after a whole edge, as in "1 2 0,5"."""
    sample = sample[-50:]
    for delimiter in "\t;,|":
        rows = [row.cells for row in tables.rows(sample, delimiter, name, excerpt=True)]
        firsts = [cells[0] for cells in rows if len(cells) > 1]
        if 2 * len(firsts) > len(rows) and not all(map(_WHOLE_EDGE.match, firsts[-9:])):
            return delimiter
    is_list_of_names = count == 1 and not all(line.split()[0].isdecimal() for line in sample[1:] if line.split())
    return "\t" if is_list_of_names else SPACES
