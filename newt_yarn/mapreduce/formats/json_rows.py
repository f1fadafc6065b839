"""Parses JSON Lines: one value a line, with blank lines skipped."""

import json
from typing import Any

import msgspec

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats.lines import Block

_decode = msgspec.json.Decoder().decode


def parse(block: Block) -> list[Any]:
    """The values that `json.loads` gives."""
    try:
        return list(map(_decode, filter(None, block.utf8().splitlines())))
    except (ValueError, RecursionError):
        block.text()  # a wrong encoding is the likelier cause
    # msgspec is several times faster, but refuses some of what json takes, such as NaN.
    return [_parse_line(block, index, line) for index, line in enumerate(block.utf8().splitlines()) if line.strip()]


def place_of_row(block: Block, index: int) -> str:
    return block.place_of_line([at for at, line in enumerate(block.data.splitlines()) if line.strip()][index])


def _parse_line(block: Block, index: int, line: bytes) -> Any:
    try:
        return json.loads(line.decode())
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise InputError(
            f"{block.place_of_line(index)}: not JSON Lines, which has one whole JSON value on each line: "
            f"{cause} in {line.decode()[:200]!r}"
        ) from None
