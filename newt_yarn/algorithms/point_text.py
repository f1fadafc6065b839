"""Points in delimited text. The first rows decide the layout, and every later row must fit it."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise

from newt_yarn import InputError
from newt_yarn.algorithms import tables
from newt_yarn.algorithms.point_columns import Choice, Column, choose
from newt_yarn.algorithms.tables import NUMBER, SPACES, Row, TableFile, is_missing

# Such as "1,234.5", "$5", "12%" or "(3)": too like numbers for their column to be left out unasked.
_DRESSED_NUMBER = re.compile(r"[-+(\u2212'=\"]*[$€£¥]?-?\s?[.,]?\d[\d.,'\u2019\s]*[-%$€£¥)\"]*")
_DOTTED_DATE_OR_ADDRESS = re.compile(r"\d\d?\.\d\d?\.\d{2,4}|\d{4}\.\d\d\.\d\d|\d+(\.\d+){3}")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


class NoPoints(InputError):
    """The file holds a header at most."""


class TextPoints:
    def __init__(self, file: TableFile, wanted: Choice, header: bool | None, decimal: str | None) -> None:
        self._file, self._mark_was_given = file, decimal is not None
        self._delimiter = _delimiter(file.sample(), file.name)
        sample = list(islice(self._all_rows(), tables.SAMPLE_LINES))
        body = [row for row in sample if any(map(_is_numeric, row.cells))]
        if not body and len(sample) > 1:
            raise self._error(sample[-1], f"no numbers up to here, in {sample[-1].cells[:4]}")
        if not body:
            raise NoPoints(f"{file.name} holds no points")
        self._width = Counter(len(row.cells) for row in reversed(body)).most_common(1)[0][0]
        cells = list(zip(*(row.cells for row in body if len(row.cells) == self._width), strict=True))
        numeric = [index for index, column in enumerate(cells) if 2 * sum(map(_is_numeric, column)) >= len(column)]
        top = self._count_top_rows(sample, numeric, header)
        if top == len(sample):
            raise NoPoints(f"{file.name} holds no points")
        self._first_line = sample[top].line
        self._header = self._find_header(sample[:top])
        names = self._names(sample[top:])
        cells = list(zip(*(self._fitted(row) for row in sample[top:] if not self._is_header(row)), strict=True))
        described = [_describe(name, column) for name, column in zip(names, cells, strict=True)]
        self._used, self.columns, self.ignored = choose(described, wanted, file.name)
        self._comma = self._has_decimal_comma([cell for index in self._used for cell in cells[index]], decimal)

    def rows(self) -> Iterator[Row]:
        last = None
        for row in self._all_rows():
            if row.line >= self._first_line and not self._is_header(row):
                yield (last := row)
        if last and (word := next(cell for cell in last.cells if cell)).lower().rstrip(":") in _TOTALS:
            raise self._error(last, f"{word!r} seems to be a row of totals, not a point; remove it")

    def coordinates(self, row: Row) -> list[float]:
        cells = self._fitted(row)
        if not self._comma:
            try:
                if math.isfinite(sum(found := [float(cells[index]) for index in self._used])):
                    return found
            except ValueError:
                pass
        return [self._number(row, name, cells[index]) for index, name in zip(self._used, self.columns, strict=True)]

    def _all_rows(self) -> Iterator[Row]:
        return tables.rows(self._file.lines(), self._delimiter, self._file.name)

    def _is_header(self, row: Row) -> bool:
        """Files that were joined end to end repeat it."""
        return row.cells == self._header and not all(map(_is_numeric, row.cells))

    def _count_top_rows(self, sample: list[Row], numeric: list[int], header: bool | None) -> int:
        """How many rows are titles or the header."""
        if header is False:
            return 0

        def is_data(cells: list[str]) -> bool:
            if self._delimiter == SPACES and len(cells) != self._width and not _is_numeric(cells[0]):
                return _is_numeric(cells[-1]) and abs(len(cells) - self._width) == 1 and 0 not in numeric
            if len(cells) < self._width and not _is_numeric(cells[0]) and 0 in numeric:
                return False
            found = [cells[index] for index in numeric if index < len(cells) and cells[index]]
            return any(map(_is_numeric, found)) or (bool(found) and all(map(is_missing, found)))

        top = next((place for place, row in enumerate(sample) if is_data(row.cells)), 0)
        if self._find_header(sample[:top]):
            return top
        if header:
            return top + 1
        first, later = sample[top], [row.cells for row in sample[top + 1 :] if len(row.cells) == self._width]
        if len(first.cells) != self._width or len(later) < 2:
            return top
        if not first.cells[0] and all(cells[0] == str(place) for place, cells in enumerate(later)):
            return top + 1  # pandas, for a frame with no names
        heads = [first.cells[index] for index in numeric]
        counts_up = all(map(str.isdecimal, heads)) and all(int(b) == int(a) + 1 for a, b in pairwise(heads))
        only_whole_row = not any(all(cells[index].lstrip("-").isdecimal() for index in numeric) for cells in later)
        has_word = any(not (_is_numeric(head) or is_missing(head)) for head in heads)
        if has_word or (len(heads) > 1 and counts_up and only_whole_row):
            raise self._error(
                first, f"{first.cells[:6]} may be names or a point; say which with --header or --no-header"
            )
        return top

    def _find_header(self, top: list[Row]) -> list[str] | None:
        """The fullest of the rows above the data. A title fills one cell."""
        fitting = [row.cells for row in top if len(row.cells) >= self._width - 1]
        if self._delimiter == SPACES:
            fitting = [cells for cells in reversed(fitting) if len(cells) <= self._width]
        return max(fitting, key=lambda cells: sum(map(bool, cells)), default=None)

    def _names(self, body: list[Row]) -> list[str | None]:
        if self._header is None:
            return [None] * self._width
        if len(self._header) >= self._width:
            return list(self._header[: self._width])
        if not any(any(row.cells[self._width - 1 :]) for row in body):
            return [*self._header, ""]
        if len({row.cells[0] for row in body}) < len(body):
            raise self._error(body[0], f"{self._width} cells are under a header of {len(self._header)}")
        return ["", *self._header]  # R leaves the row names without a heading

    def _fitted(self, row: Row) -> list[str]:
        """The cells. Empty ones at the end may be missing or extra."""
        cells, extra = row.cells, len(row.cells) - self._width
        if extra and (self._delimiter == SPACES or any(cells[self._width :])):
            raise self._error(row, f"it has {len(cells)} cells, where the other rows have {self._width}")
        return cells[: self._width] + [""] * -extra if extra else cells

    def _has_decimal_comma(self, cells: list[str], decimal: str | None) -> bool:
        if decimal:
            return decimal == ","
        with_comma = [cell for cell in cells if "," in cell]
        if with_comma and all(map(_THOUSANDS.fullmatch, with_comma)):
            raise InputError(
                f"{self._file.name}: the comma in {with_comma[0]!r} may mark decimals or thousands; "
                "say which is the decimal mark with --decimal , or --decimal ."
            )
        return len(with_comma) > sum("." in cell for cell in cells)

    def _number(self, row: Row, column: str | int, cell: str) -> float:
        mark, other = ",." if self._comma else ".,"
        plain = cell.replace("\u2212", "-")
        if self._is_grouped(plain, mark, other):
            plain = plain.replace(other, "")
        if other not in plain and NUMBER.fullmatch(plain) and math.isfinite(found := float(plain.replace(",", "."))):
            return found
        fault = f"holds {cell!r}, not a finite number" if cell else "is empty"
        raise self._error(row, f"column {column!r} {fault}; correct the row, or choose other columns with --columns")

    def _is_grouped(self, cell: str, mark: str, other: str) -> bool:
        """Whether it has thousands separators that cannot be decimal marks."""
        grouped = re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?", cell)
        return grouped is not None and (self._mark_was_given or not _THOUSANDS.fullmatch(cell))

    def _error(self, row: Row, fault: str) -> InputError:
        return InputError(f"{self._file.name}, line {row.line}: {fault}")


def _is_numeric(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or (_DRESSED_NUMBER.fullmatch(cell) and not _DOTTED_DATE_OR_ADDRESS.match(cell)))


def _describe(name: str | None, cells: tuple[str, ...]) -> Column:
    # A few numbers among words are enough to stop for: the column may be a damaged coordinate.
    numbers = sum(map(_is_numeric, cells))
    words = sum(not is_missing(cell) for cell in cells) - numbers
    whole = [int(cell) for cell in cells] if all(cell.isdecimal() and len(cell) < 19 for cell in cells) else None
    return Column(name, numbers > 0 and 10 * numbers >= words, whole)


def _delimiter(sample: list[str], name: str) -> str:
    """The first that sets numbers apart in most lines. Commas come late, since they also mark decimals."""
    sample = sample[-50:]

    def separates(delimiter: str) -> bool:
        split = [row.cells for row in tables.rows(sample, delimiter, name, excerpt=True) if len(row.cells) > 1]
        return 2 * sum(any(map(_is_numeric, cells)) for cells in split) >= sum(map(_has_digit, sample)) > 0

    def is_only_decimal_commas(line: str) -> bool:
        """As in "1,5 2,5"."""
        words = line.split()
        return len(words) > 1 and all(
            NUMBER.fullmatch(word) and word.strip(",") == word for word in words if "," in word
        )

    found = next(filter(separates, "\t;|,"), SPACES)
    return SPACES if found == "," and all(map(is_only_decimal_commas, filter(_has_digit, sample))) else found


def _has_digit(line: str) -> bool:
    return re.search(r"\d", line) is not None
