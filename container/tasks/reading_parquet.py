"""Reads Parquet. A row group belongs to the piece that holds its middle byte."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats.lines import Observed
from newt_yarn.mapreduce.plan import Piece, Source

from .chunks import Chunk

_CHUNK_BYTES = 4 << 20
_BUFFER_BYTES = 1 << 18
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


def read_parquet(file: Observed, source: Source, piece: Piece) -> Iterator[Chunk]:
    try:
        # No read-ahead and no threads: memory stays bounded, and the reads, which are digested, keep one order.
        parquet = pyarrow.parquet.ParquetFile(
            pa.PythonFile(file, mode="r"), buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        first_row = position = 0
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            columns = [group.column(index) for index in range(group.num_columns)]
            length = sum(column.total_compressed_size for column in columns)
            middle = min(position + length // 2, source.size - 1)
            if group.num_rows and piece.offset <= middle < piece.offset + piece.length:
                row = first_row
                for batch in parquet.iter_batches(_chunk_rows(columns, group.num_rows), [number], use_threads=False):
                    yield ParquetChunk(source.name, batch, row)
                    row += batch.num_rows
            first_row += group.num_rows
            position += length
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise file.failure or InputError(f"{source.name} is truncated, damaged or not Parquet: {error}") from None


def _chunk_rows(columns: list[Any], rows: int) -> int:
    decoded = sum(max(column.total_uncompressed_size, column.num_values * _cell_bytes(column)) for column in columns)
    return max(1, _CHUNK_BYTES * rows // max(int(decoded), 1))


def _cell_bytes(column: Any) -> int:
    """Stored sizes say little where a dictionary holds long strings once; the statistics hold two examples."""
    if column.physical_type == "BYTE_ARRAY" and column.is_stats_set and column.statistics.has_min_max:
        return _CELL_BYTES + (len(column.statistics.min_raw) + len(column.statistics.max_raw)) // 2
    return _CELL_BYTES
