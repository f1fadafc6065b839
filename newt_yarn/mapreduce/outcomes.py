"""What a task made. Honest replicas of a task make equal ones."""

import msgspec


class Stored(msgspec.Struct, frozen=True, array_like=True):
    """Some bytes: a file, or one partition in a map's file."""

    length: int
    sha256: bytes


class Part(msgspec.Struct, frozen=True):
    """The output of a reduce, or of a map-only job's map."""

    files: dict[str, Stored]
    """By name. One whose name starts with "part-" goes to the output folder; the others stay in the job directory."""
    records: int
    text_fields: tuple[str, ...] = ()
    """If the part is text with no record file beside it: how each field of a line reads back."""
    parquet_columns: str = ""
    """If the part is Parquet: its columns and their types, which other tools need to be the same in every part."""
