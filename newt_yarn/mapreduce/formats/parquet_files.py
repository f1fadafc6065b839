"""Opens Parquet files, and finds their row groups and schemas."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from typing import Any, BinaryIO, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats.lines import Observed
from newt_yarn.mapreduce.plan import Source

_BUFFER_BYTES = 1 << 18
_PARALLEL_FOOTERS = 16

_T = TypeVar("_T")


class RowGroup(NamedTuple):
    number: int
    first_row: int
    rows: int
    start: int
    """The sum of the lengths before it, since some writers get the offsets wrong."""
    middle: int
    """It belongs to the piece that holds this offset."""
    columns: list[Any]


@contextmanager
def opened(file: Observed, name: str) -> Iterator[Any]:
    try:
        yield pyarrow.parquet.ParquetFile(
            pa.PythonFile(file, mode="r"),
            # No read-ahead: memory stays bounded, and the reads, which are digested, keep one order.
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            # Spark and Hive write times as INT96. In nanoseconds, their 9999-12-31 wraps round to 1816.
            coerce_int96_timestamp_unit="us",
        )
    except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise file.failure or InputError(f"{name} is truncated, damaged or not Parquet: {error}") from None


def row_groups(parquet: Any, source: Source) -> Iterator[RowGroup]:
    """Those that hold rows."""
    first_row = start = 0
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        columns = list(map(group.column, range(group.num_columns)))
        length = sum(column.total_compressed_size for column in columns)
        if group.num_rows:
            yield RowGroup(number, first_row, group.num_rows, start, min(start + length // 2, source.size - 1), columns)
        first_row += group.num_rows
        start += length


def cuts(parquet: Any, source: Source, size: int) -> list[int]:
    """Where pieces of about `size` bytes start, so that none is without a row group."""
    pieces = groupby(row_groups(parquet, source), lambda group: group.middle // size)
    return [0, *[next(groups).start for _, groups in pieces][1:]]


def look_at(
    sources: Sequence[Source], open_source: Callable[[Source], BinaryIO], look: Callable[[Any, Source], _T]
) -> dict[str, _T]:
    """What `look` finds in each file's footer, by name."""

    def look_at_one(source: Source) -> tuple[str, _T]:
        with open_source(source) as file, opened(Observed(file, len), source.name) as parquet:
            return source.name, look(parquet, source)

    with ThreadPoolExecutor(_PARALLEL_FOOTERS) as pool:
        return dict(pool.map(look_at_one, sources))
