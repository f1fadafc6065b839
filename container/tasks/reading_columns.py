"""Gives a file's rows the columns of its folders, and then just those that the job names."""

from typing import Any

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.plan import Source

from .chunks import Chunk


class ShapedChunk(Chunk):
    def __init__(self, chunk: Chunk, source: Source, schema: Any) -> None:
        self.source = chunk.source
        self._chunk = chunk
        self._partition = source.partition
        self._schema = schema

    def table(self) -> Any:
        import pyarrow as pa

        table = self._chunk.table()
        rows, columns = len(table), dict(zip(table.column_names, table.columns, strict=True))
        for name, (kind, value) in self._partition.items():
            if name not in columns:
                columns[name] = pa.repeat(pa.scalar(value, pa.type_for_alias(kind)), rows)
        if self._schema is not None:
            columns = {field.name: self._cast(columns.get(field.name), field, rows) for field in self._schema}
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def records(self) -> list[Any]:
        if self._schema is not None:
            return super().records()
        rows = self._chunk.records()
        for name, (_, value) in self._partition.items():
            for row in rows:
                if type(row) is dict:  # a line of JSON may be anything
                    row.setdefault(name, value)
        return rows

    def where(self, index: int) -> str:
        return self._chunk.where(index)

    def _cast(self, column: Any, field: Any, rows: int) -> Any:
        import pyarrow as pa

        if column is None:
            return pa.nulls(rows, field.type)
        try:
            return column if column.type == field.type else column.cast(field.type)
        except pa.ArrowException as error:
            raise InputError(
                f"{self.where(0)} or below: the column {field.name!r} does not fit {field.type}, "
                f"which other files need: {error}"
            ) from None
