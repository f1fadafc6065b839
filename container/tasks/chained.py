"""The input of a chain's later maps: a part that the job before wrote."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from newt_yarn.errors import IntegrityError
from newt_yarn.mapreduce import frames, records, values

from . import text
from .chunks import Chunk
from .reading import Digest


class _FrameChunk(Chunk):
    def __init__(self, source: str, mark: bytes, payload: bytes) -> None:
        self.source = source
        self._mark = mark
        self._payload = payload

    def table(self) -> Any:
        from newt_yarn.mapreduce import pair_tables, tables

        if self._mark == frames.TABLE:
            return tables.decode(self._payload)
        return pair_tables.pair_table(*records.pairs_of(self._payload))

    def records(self) -> list[Any]:
        return records.rows_of(self._mark, self._payload)

    def where(self, index: int) -> str:
        return f"{self.source}, the record {values.shown(self.records()[index])}"

    def lines(self) -> bytes:
        columns = list(map(list, zip(*self.records(), strict=True)))
        if self._mark == frames.TABLE:
            rows = zip(*(text.fields(column)[0] for column in columns), strict=True)
            return "".join("\t".join(row) + "\n" for row in rows).encode()
        keys, held = columns
        if all(type(key) is bytes for key in keys) and all(value is None or type(value) is bytes for value in held):
            return text.verbatim_lines(keys, held)
        return text.pair_lines(keys, held)[0]


def read_earlier(folder: Path, stage: int, index: int, digest: Digest) -> Iterator[Chunk]:
    """The chunks of part `index` of the stage before `stage`."""
    path = folder / records.RECORD_FILE.format(index)
    if not path.exists():
        raise IntegrityError(f"part {index} of the chain's job {stage} has no record file")
    with path.open("rb") as file:
        for mark, payload in records.read_frames(file, path.stat().st_size):
            digest.update(payload)
            yield _FrameChunk(f"part {index} of the chain's job {stage}", mark, payload)
