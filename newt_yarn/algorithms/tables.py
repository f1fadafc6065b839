"""What the readers of points and of edges share: the files of an input, and text as rows of cells."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

import newt_yarn as newt
from newt_yarn.mapreduce.formats import lines, names
from newt_yarn.mapreduce.plan import Source

SPACES = " "
"""As a delimiter, any run of white space."""
COMMENTS = ("#", "%")
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")

SAMPLE_LINES = 1000
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Row(NamedTuple):
    line: int
    cells: list[str]


class TableFile:
    """One file of an input, inside a step."""

    def __init__(self, name: str, encoding: str) -> None:
        self.name, self.encoding = name, encoding
        self.format = names.format_of(name, None)
        if self.format == "jsonl":
            raise newt.InputError(f"{name}: JSON cannot be read here; give delimited text or Parquet")
        with newt.context().open(name) as file:
            self.size = file.seek(0, os.SEEK_END)
        self._source = Source(name, self.size, self.format)
        self.is_splittable = names.is_splittable(self._source, encoding)

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[lines.Block]:
        """The lines that start in a range of the file's bytes."""
        with newt.context().open(self.name) as file:
            yield from lines.read_blocks(file, self._source, self.encoding, start, self.size if stop is None else stop)

    def lines(self) -> Iterator[str]:
        for block in self.blocks():
            yield from lines_of(block)

    def sample(self) -> list[str]:
        """The first lines that are neither blank nor comments."""
        return list(islice(filter(is_content, self.lines()), SAMPLE_LINES))

    @contextmanager
    def parquet(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with newt.context().open(self.name) as file:
                yield pq.ParquetFile(file)
        except pa.ArrowInvalid as error:
            raise newt.InputError(f"{self.name} cannot be read as Parquet: {error}") from None


def files_of(path: str, encoding: str) -> list[TableFile]:
    """The file, or a folder's files, without the empty ones."""
    return [file for name in newt.context().files(path) if (file := TableFile(name, encoding)).size]


def lines_of(block: lines.Block) -> Iterator[str]:
    """With their terminators. Unlike `str.splitlines`, it does not cut at a form feed or the like."""
    text = block.text()
    if "\0" in text:
        raise newt.InputError(f"{block.source} holds NUL characters; if it is UTF-16 text, say so with --encoding")
    # Files that were joined end to end keep their byte order marks.
    return (found[0].removeprefix("\ufeff") for found in _LINE.finditer(text))


def is_content(line: str) -> bool:
    line = line.strip(" \t\r\n\x1a")
    return bool(line) and (not line.startswith(COMMENTS) or line.startswith(("#,", "#;", "#N/A")))


def rows(text: Iterable[str], delimiter: str, name: str, *, excerpt: bool = False) -> Iterator[Row]:
    """The rows that hold anything, with their cells unquoted and stripped. An excerpt may end inside quotes."""
    kept = (line if is_content(line) else "" for line in text)
    if delimiter == SPACES:
        kept = (" ".join(line.split()) for line in kept)
    reader = csv.reader(chain(kept, [""]), delimiter=delimiter, skipinitialspace=True)
    cells: list[str] = []
    line = ended = 0
    try:
        for cells in reader:
            line, ended = ended + 1, reader.line_num
            if any(stripped := list(map(str.strip, cells))):
                yield Row(line, stripped)
    except csv.Error as error:
        raise newt.InputError(f"{name} has a quote that is never closed, or a huge cell: {error}") from None
    if cells and not excerpt:  # the blank line that was added did not come out as a row
        raise newt.InputError(f"{name} has a quote that is never closed, before {cells[-1][:40]!r}")


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING
