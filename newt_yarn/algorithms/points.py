"""A rank's share of a set of points. It streams through the whole input, and keeps every p-th row.

Reading is nothing beside the quadratic search, and this way every rank knows the numbers of its rows.
"""

import array
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import newt_yarn as newt
from newt_yarn.algorithms import tables
from newt_yarn.algorithms.medoids import Floats
from newt_yarn.algorithms.point_columns import Choice, Column, choose
from newt_yarn.algorithms.point_text import NoPoints, TextPoints
from newt_yarn.mapreduce.formats.names import canonical_encoding

_BLOCK_NUMBERS = 1 << 20
_LARGEST = 1e150  # its square must not overflow


class Share(NamedTuple):
    points: Floats
    total: int
    """Of the rows of all ranks."""
    columns: list[str | int]
    ignored: list[str | int]


class Source:
    """Where the points are, and how to read them."""

    def __init__(
        self,
        given: str | os.PathLike[str] | ArrayLike,
        columns: Choice,
        header: bool | None,
        decimal: str | None,
        encoding: str | None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise newt.InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
        self._columns, self._header, self._decimal = columns, header, decimal
        self._encoding = canonical_encoding(encoding or "utf-8")
        self._given = os.fspath(given) if isinstance(given, str | os.PathLike) else _from_memory(given, columns)

    def read(self, rank: int, size: int) -> Share:
        if isinstance(self._given, Share):
            name, share = "the points", self._given._replace(points=self._given.points[rank::size].copy())
        else:
            name, share = self._given, self._read_files(self._given, rank, size)
        if len(bad := np.argwhere(~(np.abs(share.points) < _LARGEST))):
            row, column = bad[0]
            raise newt.InputError(
                f"{name}, data row {row * size + rank} (from 0): column {share.columns[column]!r} holds "
                f"{share.points[row, column]}, which is missing or too large"
            )
        return share

    def _read_files(self, path: str, rank: int, size: int) -> Share:
        parts: list[Share] = []
        total = 0
        for file in tables.files_of(path, self._encoding):
            for part in self._parts(file, (rank - total) % size, size):
                if parts and part.columns != parts[0].columns:
                    raise newt.InputError(f"{file.name} has the columns {part.columns}, not {parts[0].columns}")
                parts.append(part)
                total += part.total
        if not total:
            raise newt.InputError(f"{path} holds no points")
        return parts[0]._replace(points=np.concatenate([part.points for part in parts]), total=total)

    def _parts(self, file: tables.TableFile, first: int, step: int) -> Iterator[Share]:
        """The rows `first`, `first + step` and so on of one file."""
        if file.format == "parquet" or file.name.lower().endswith(".npy"):
            for block in (_parquet_blocks if file.format == "parquet" else _npy_blocks)(file, self._columns):
                yield block._replace(points=block.points[first::step].copy())
                first = (first - block.total) % step
            return
        try:
            text = TextPoints(file, self._columns, self._header, self._decimal)
        except NoPoints:
            return
        numbers, count = array.array("d"), 0
        for row in text.rows():
            if count % step == first:
                numbers.extend(text.coordinates(row))
            count += 1
        yield Share(np.array(numbers).reshape(-1, len(text.columns)), count, text.columns, text.ignored)


def _from_memory(given: Any, wanted: Choice, name: str = "the points") -> Share:
    if hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns"):
        import pyarrow as pa

        return _from_arrow(pa.table(given), wanted, name)
    try:
        found = np.asarray(given)
        found = found.astype(np.float64, casting="unsafe" if found.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise newt.InputError(f"{name} must be rows of real numbers, all of one length: {error}") from None
    if found.ndim not in (1, 2) or not found.size:
        raise newt.InputError(f"{name} must have one row for each point, not the shape {found.shape}")
    found = found.reshape(len(found), -1)
    used, columns, ignored = choose([Column(None, True)] * found.shape[1], wanted, name)
    return Share(found[:, used], len(found), columns, ignored)


def _from_arrow(table: Any, wanted: Choice, name: str) -> Share:
    import pyarrow as pa

    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    described = [Column(field.name, any(test(field.type) for test in tests)) for field in table.schema]
    used, columns, ignored = choose(described, wanted, name)
    try:
        found = [np.asarray(table.column(place).cast(pa.float64(), safe=False)) for place in used]
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise newt.InputError(f"{name}: the columns {columns} are not all numbers: {error}") from None
    return Share(np.column_stack(found), table.num_rows, columns, ignored)


def _parquet_blocks(file: tables.TableFile, wanted: Choice) -> Iterator[Share]:
    with file.parquet() as parquet:
        for batch in parquet.iter_batches(max(1, _BLOCK_NUMBERS // max(1, len(parquet.schema_arrow)))):
            yield _from_arrow(batch, wanted, file.name)


def _npy_blocks(file: tables.TableFile, wanted: Choice) -> Iterator[Share]:
    from newt_yarn.algorithms.matrix_npz import StoredArray

    with newt.context().open(file.name) as opened:
        try:
            stored = StoredArray(opened)
            count, *others = stored.shape
            height = max(1, _BLOCK_NUMBERS // max([1, *others]))
            for start in range(0, count, height):
                yield _from_memory(stored.read(start, min(start + height, count)), wanted, file.name)
        except newt.InputError:
            raise
        except (ValueError, EOFError) as error:
            raise newt.InputError(f"{file.name} cannot be read as an array of points: {error}") from None
