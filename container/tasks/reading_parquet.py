"""Reads the row groups of a piece of a Parquet file."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from newt_yarn.mapreduce.formats import parquet_files
from newt_yarn.mapreduce.formats.lines import Observed
from newt_yarn.mapreduce.plan import Piece, Source

from .chunks import Chunk

_CHUNK_BYTES = 4 << 20
_CELL_BYTES = 8


class ParquetChunk(Chunk):
    def __init__(self, source: str, batch: Any, first_row: int) -> None:
        self.source = source
        self._batch = batch
        self._first_row = first_row

    def table(self) -> Any:
        return pa.Table.from_batches([self._batch])

    def where(self, index: int) -> str:
        return f"{self.source}, row {self._first_row + index + 1}"


def read_parquet(file: Observed, source: Source, piece: Piece, names: list[str] | None) -> Iterator[Chunk]:
    """With `names`, other columns are left unread."""
    roots = {name.partition(".")[0] for name in names or ()}
    with parquet_files.opened(file, source.name) as parquet:
        for group in parquet_files.row_groups(parquet, source):
            if group.middle >= piece.offset + piece.length:
                return
            if group.middle < piece.offset:
                continue
            read = [one for one in group.columns if not names or one.path_in_schema.partition(".")[0] in roots]
            added = max(len(names) - len(read), 0) if names else len(source.partition)
            row, size = group.first_row, _chunk_rows(read, group.rows, added)
            for batch in parquet.iter_batches(size, [group.number], names, use_threads=False):
                yield ParquetChunk(source.name, batch, row)
                row += batch.num_rows


def _chunk_rows(columns: list[Any], rows: int, added: int) -> int:
    """`added` is how many columns the job gets that are not stored."""
    decoded = sum(max(column.total_uncompressed_size, column.num_values * _cell_bytes(column)) for column in columns)
    return max(1, _CHUNK_BYTES * rows // max(int(decoded) + added * rows * _CELL_BYTES, 1))


def _cell_bytes(column: Any) -> int:
    """Stored sizes say little where a dictionary holds long strings once; the statistics hold two examples."""
    if column.physical_type == "BYTE_ARRAY" and column.is_stats_set and column.statistics.has_min_max:
        return _CELL_BYTES + (len(column.statistics.min_raw) + len(column.statistics.max_raw)) // 2
    return _CELL_BYTES
