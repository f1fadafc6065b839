"""Reads CSV with the layout that the client found, and checks whatever the client did not see."""

from collections.abc import Iterator
from typing import Any

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats import csv_rows, csv_types, lines
from newt_yarn.mapreduce.plan import CsvLayout, Source

from .chunks import Chunk


def read_csv(blocks: Iterator[lines.Block], source: Source) -> Iterator[Chunk]:
    assert source.csv is not None, "find_sources surveys every CSV file"
    try:
        for block, _ in csv_rows.whole_rows(blocks, source.csv):
            if block.data.strip(b"\r\n"):
                yield CsvChunk(block, source.csv)
    except csv_rows.OpenQuoteError as error:
        # The first piece starts with a row, and a piece that ends with one shows that the next starts with one.
        # So this error ends every job in which a cut fell within a row.
        raise InputError(
            f"{error} where its split ends. If the field goes on in the next line, "
            f"keep the file whole with split_size={source.size}"
        ) from None


class CsvChunk(Chunk):
    def __init__(self, block: lines.Block, layout: CsvLayout) -> None:
        self.source = block.source
        self._block = block
        self._layout = layout

    def table(self) -> Any:
        if self._block.offset + len(self._block.data) > self._layout.surveyed:
            self._check_types()
        return csv_types.read_typed(self._block, self._layout)

    def where(self, index: int) -> str:
        return csv_rows.place_of_row(self._block, self._layout, index)

    def _check_types(self) -> None:
        cells = csv_types.read_cells(self._block, self._layout)
        for name, kind in self._layout.columns.items():
            if (index := csv_types.first_misfit(cells[name], self._layout, kind)) is not None:
                raise InputError(
                    f"{self.where(index)}: {cells[name][index].as_py()!r} does not fit the column {name!r}, which is "
                    f"{kind} in the part of the input that was read to find types. Move such a row to the top of a "
                    "file, or read lines with format='text'"
                )
