"""Some consecutive records of one file, in whichever form a job takes them. Nothing is parsed until asked for."""

from abc import ABC, abstractmethod
from itertools import repeat
from typing import Any

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats import json_rows, lines


class Chunk(ABC):
    source: str
    """The file's name, as `context().source` gives it."""

    @abstractmethod
    def table(self) -> Any:
        """The records as an Arrow table. Text is the column `line`."""

    def records(self) -> list[Any]:
        """Lines without their terminators, or rows as dicts."""
        from .python_values import python_values

        table, columns = self.table(), []
        for name, column in zip(table.column_names, table.columns, strict=True):
            try:
                columns.append(python_values(column))
            except (OverflowError, ValueError) as error:
                raise InputError(
                    f"{self.where(0)} or below: the column {name!r} has a value that Python cannot hold ({error}). "
                    "Leave it out with input_columns, or use a batch job"
                ) from None
        return list(map(dict, map(zip, repeat(table.column_names), zip(*columns, strict=True))))

    @abstractmethod
    def where(self, index: int) -> str:
        """The file and the place in it of one record."""

    def lines(self) -> bytes:
        """For a command to read: the lines, each ending in LF. Only another encoding than UTF-8 is decoded."""
        raise InputError(f"{self.source} is not read as text, and a command takes only lines; use format='text'")


class TextChunk(Chunk):
    def __init__(self, block: lines.Block) -> None:
        self.source = block.source
        self._block = block

    def table(self) -> Any:
        import numpy as np
        import pyarrow as pa

        if not self._block.data.isascii():
            self._block.text()
        data = self.lines()
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        offsets = np.zeros(len(ends) + 1, np.int32)
        offsets[1:] = ends - np.arange(len(ends))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data.replace(b"\n", b""))]
        return pa.Table.from_arrays([pa.Array.from_buffers(pa.string(), len(ends), buffers)], ["line"])

    def records(self) -> list[Any]:
        text = self._block.text()
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        records = text.split("\n")
        if not records[-1]:
            records.pop()
        return records

    def where(self, index: int) -> str:
        return self._block.place_of_line(index)

    def lines(self) -> bytes:
        return lines.with_lf(self._block.utf8())


class JsonChunk(TextChunk):
    def __init__(self, block: lines.Block, schema: bytes | None) -> None:
        super().__init__(block)
        self._schema = schema

    def table(self) -> Any:
        from newt_yarn.mapreduce.formats import json_tables

        return json_tables.parse(self._block, self._schema)

    def records(self) -> list[Any]:
        return json_rows.parse(self._block)

    def where(self, index: int) -> str:
        return json_rows.place_of_row(self._block, index)
