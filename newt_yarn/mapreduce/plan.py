"""A MapReduce job as data: what every task reads. Masters see this, and never the job's code.

A plan depends on the input and the options alone, never on the cluster, so every cloud runs the same tasks.
"""

from typing import Literal

import msgspec

Format = Literal["text", "csv", "jsonl", "parquet"]
ColumnType = Literal["int64", "float64", "decimal_comma", "bool", "string", "unnamed"]


class CsvLayout(msgspec.Struct, frozen=True):
    """What a look through a CSV file found. Offsets count its text, after any decompression."""

    delimiter: str
    columns: dict[str, ColumnType]
    first_row: int
    padded: bool = False
    """Whether a space follows each delimiter."""
    surveyed: int = 0
    """The rows before this offset are known to fit the columns."""
    starts: list[int] = []
    """If rows span lines, the only offsets at which the file may be cut."""


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    """One input file."""

    name: str
    """As the user would name it. It is `context().source`."""
    size: int
    format: Format
    csv: CsvLayout | None = None
    schema: bytes | None = None
    """For JSON Lines that a job reads as tables: their Arrow schema, serialised. A plan may keep it in one alone."""
    partition: dict[str, tuple[ColumnType, int | bool | str | None]] = {}
    """The columns that folders such as `day=1/` give: the type and the value of each."""


class Piece(msgspec.Struct, frozen=True, array_like=True):
    """The records that start within a range of a source's bytes."""

    source: int
    offset: int
    length: int


class Stage(msgspec.Struct, frozen=True):
    """One job of a chain. Map i of a later stage reads part i of the stage before."""

    maps: int
    reducers: int
    """0 for a map-only job, in which map i writes part i."""


class Plan(msgspec.Struct, frozen=True):
    sources: list[Source]
    splits: list[list[Piece]]
    """The input of each map of the first stage."""
    stages: list[Stage]
    encoding: str
    output_format: Literal["text", "parquet"]
    window: int = 128 << 20
    """How many bytes of its output a map holds at once. It decides what a combiner sees, so it is never the grant."""
    columns: dict[Format, bytes] = {}
    """If the first job has `input_columns`: their Arrow schema, serialised, for each format of the input."""
