"""Reads a map's split as chunks of records."""

import os
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, Protocol

from msgspec.structs import replace

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats import lines
from newt_yarn.mapreduce.plan import Piece, Plan, Source

from .chunks import Chunk, JsonChunk, TextChunk
from .reading_columns import ShapedChunk

__all__ = ["Chunk", "read_split"]


class Digest(Protocol):
    def update(self, data: bytes, /) -> None: ...


def read_split(plan: Plan, index: int, open_source: Callable[[Source], BinaryIO], digest: Digest) -> Iterator[Chunk]:
    """The chunks of a split, in order. `digest` is fed the stored bytes that they came from."""
    has_json = any(plan.sources[piece.source].format == "jsonl" for piece in plan.splits[index])
    json_schema = next((source.schema for source in plan.sources if source.schema), None) if has_json else None
    schemas = {}
    if plan.columns:
        from newt_yarn.mapreduce import tables

        schemas = {format: tables.read_schema(data) for format, data in plan.columns.items()}
    for piece in plan.splits[index]:
        source = replace(plan.sources[piece.source], schema=json_schema)
        try:
            file = open_source(source)
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise InputError(f"{source.name} cannot be read: {error.strerror or error}") from None
        with file:
            size = file.seek(0, os.SEEK_END)
            if size != source.size:
                raise InputError(
                    f"{source.name} has {size:,} bytes, but had {source.size:,} when the job was planned: "
                    "it has changed, or this is a different copy"
                )
            schema = schemas.get(source.format)
            for chunk in _read_piece(file, source, piece, plan.encoding, digest.update, schema):
                yield ShapedChunk(chunk, source, schema) if schema or source.partition else chunk


def _read_piece(
    file: BinaryIO, source: Source, piece: Piece, encoding: str, observe: lines.Observer, schema: Any
) -> Iterator[Chunk]:
    if source.format == "parquet":
        from .reading_parquet import read_parquet

        return read_parquet(lines.Observed(file, observe), source, piece, schema and schema.names)
    blocks = lines.read_blocks(file, source, encoding, piece.offset, piece.offset + piece.length, observe)
    if source.format == "csv":
        from .reading_csv import read_csv

        return read_csv(blocks, source)
    if source.format == "jsonl":
        return (JsonChunk(block, source.schema) for block in blocks if not block.data.isspace())
    return map(TextChunk, blocks)
