"""Reads the records of a part.

A part's record file is a sequence of frames, of pairs or of tables. A part of the last stage has none if its visible
file gives the records back exactly.
"""

import bz2
import gzip
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

from newt_yarn.errors import IntegrityError, ProgramError
from newt_yarn.mapreduce import frames, values
from newt_yarn.mapreduce.outcomes import Part

RECORD_FILE = "records-{:05}"
TEXT_FILE = "part-{:05}"
PARQUET_FILE = "part-{:05}.parquet"

LINE, BYTES_PAIR = "line", "bytes"
"""Values of `Part.text_fields` that stand for a whole line. The others are "str", "int" and "none"."""

_TEXT_BYTES = 1 << 20
_DECOMPRESSING: dict[str, Callable[[BinaryIO], Any]] = {"gz": gzip.open, "bz2": bz2.open}


def read_part(part: Part, open_file: Callable[[str], BinaryIO]) -> Iterator[tuple[Any, ...]]:
    """The pairs, or a batch job's rows. `open_file` takes one of the part's file names."""
    count = 0
    batches: Iterator[list[tuple[Any, ...]]]
    for name in sorted(part.files, key=lambda name: name.startswith("part-"))[:1]:
        with open_file(name) as file:
            if not name.startswith("part-"):
                batches = (rows_of(*frame) for frame in read_frames(file, part.files[name].length))
            elif name.endswith(".parquet"):
                batches = _parquet_rows(file)
            else:
                unpack = _DECOMPRESSING.get(name.partition(".")[2])
                batches = _text_rows(unpack(file) if unpack else file, part.text_fields)
            for rows in batches:
                count += len(rows)
                yield from rows
    if count != part.records:
        raise IntegrityError(f"a part holds {count:,} records instead of {part.records:,}")


def check_parts(parts: Sequence[Part]) -> None:
    """Refuses Parquet parts that other tools could not read as one table."""
    found = list(dict.fromkeys(part.parquet_columns for part in parts if part.parquet_columns))
    if len(found) > 1:
        raise ProgramError(
            f"one Parquet part has the columns ({found[0]}) and another ({found[1]}), so other tools could not read "
            "them together. Give the job an output_schema, a pyarrow.schema that fits them all"
        )


def read_frames(file: BinaryIO, length: int) -> Iterator[tuple[bytes, bytes]]:
    """The marks and payloads of a record file."""
    while length:
        mark, payload, size = frames.read_frame(file, length, frames.PAIRS, frames.TABLE)
        length -= size
        yield mark, payload


def pairs_of(payload: bytes) -> list[list[Any]]:
    """The keys and the values in a frame of pairs."""
    columns = values.decode(payload)
    frames.require(len(columns) == 2 and len(columns[0]) == len(columns[1]))
    return columns


def rows_of(mark: bytes, payload: bytes) -> list[tuple[Any, ...]]:
    if mark == frames.PAIRS:
        return list(zip(*pairs_of(payload), strict=True))
    from newt_yarn.mapreduce import tables

    return tables.rows(tables.decode(payload))


def _parquet_rows(file: BinaryIO) -> Iterator[list[tuple[Any, ...]]]:
    import pyarrow.parquet as pq

    from newt_yarn.mapreduce import tables

    with frames.malformed():
        yield from map(tables.rows, pq.ParquetFile(file).iter_batches(8192))


def _text_rows(file: BinaryIO, fields: tuple[str, ...]) -> Iterator[list[tuple[Any, ...]]]:
    while data := file.read(_TEXT_BYTES):
        data += file.readline()
        with frames.malformed():
            *lines, rest = data.decode(errors="surrogateescape" if fields == (BYTES_PAIR,) else "strict").split("\n")
            frames.require(not rest)
            rows = _parsed(lines, fields)
        yield rows


def _parsed(lines: list[str], fields: tuple[str, ...]) -> list[tuple[Any, ...]]:
    if fields == (LINE,):
        return list(zip(lines))
    if fields == (BYTES_PAIR,):
        return [line.partition("\t")[::2] for line in lines]
    texts = zip(*(line.split("\t") for line in lines), strict=True)
    readers = [{"str": str, "int": int}[field] for field in fields if field != "none"]
    columns: list[Any] = [list(map(reader, text)) for reader, text in zip(readers, texts, strict=True)]
    if "none" in fields:
        columns.append([None] * len(lines))
    return list(zip(*columns, strict=True))
