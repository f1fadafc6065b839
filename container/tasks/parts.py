"""Writes a part: its record file, and in the last stage its visible file."""

import bz2
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from newt_yarn.mapreduce import frames, records, values
from newt_yarn.mapreduce.jobs import Job, Pairs, TaskJob
from newt_yarn.mapreduce.outcomes import Part, Stored

from . import text
from .files import Digesting
from .pairs import Batch
from .runs import FRAME_WEIGHT

Form = Literal["records", "text", "parquet"]

_COMPRESSORS: dict[str, Callable[[], Any]] = {".gz": lambda: zlib.compressobj(wbits=31), ".bz2": bz2.BZ2Compressor}


class PartWriter(ExitStack):
    """Collects a part's files. Leaving the `with` block closes them."""

    def __init__(self, job: Job, form: Form, folder: Path, index: int, *, alone: bool) -> None:
        """`alone` is whether the stage has no other part."""
        super().__init__()
        self.job, self.form, self.alone = job, form, alone
        self.verbatim = job.verbatim and form == "text"
        self.parquet_path = folder / records.PARQUET_FILE.format(index)
        self.count = 0
        self.record_file = self.enter_context(Digesting(folder / records.RECORD_FILE.format(index)))
        compression = job.compression if isinstance(job, TaskJob) else ""
        self._text_path = folder / (records.TEXT_FILE.format(index) + compression)
        self._compressor = _COMPRESSORS[compression]() if compression else None
        self._text_file = self.enter_context(Digesting(self._text_path)) if form == "text" else None
        self._fields: set[tuple[str, ...]] = set()

    def write_text(self, lines: bytes | memoryview, fields: tuple[str, ...]) -> None:
        assert self._text_file is not None
        self._text_file.write(self._compressor.compress(lines) if self._compressor else lines)
        self._fields.add(fields)

    def finish(self, parquet: Stored | None = None, columns: str = "", *, exact: bool = False) -> Part:
        """`exact` is whether the Parquet file gives the records back."""
        files = {self.parquet_path.name: parquet} if parquet else {}
        fields: tuple[str, ...] = ()
        if self._text_file:
            if self._compressor:
                self._text_file.write(self._compressor.flush())
            files[self._text_path.name] = self._text_file.stored()
            if exact := len(self._fields) <= 1 and all(map(all, self._fields)):
                fields = next(iter(self._fields), ())
        if exact:
            self.record_file.path.unlink()
        else:
            files[self.record_file.path.name] = self.record_file.stored()
        return Part(files, self.count, fields, columns)


def write_pairs(batches: Iterator[Batch], part: PartWriter) -> Part:
    for keys, held in _by_frame(batches):
        part.count += len(keys)
        if part.verbatim and isinstance(part.job, TaskJob):
            part.write_text(text.verbatim_lines(keys, held), (records.BYTES_PAIR,))
            continue
        part.record_file.write(frames.frame(frames.PAIRS, values.encode(keys, held)[0]))
        if part.form == "text":
            part.write_text(*text.pair_lines(keys, held))
    if part.form != "parquet":
        return part.finish()
    from .table_parts import finish_parquet

    return finish_parquet(part, [])


def _by_frame(batches: Iterator[Batch]) -> Iterator[Pairs]:
    keys, held, weight = [], [], 0
    for batch in batches:
        keys += batch.keys
        held += batch.values
        weight += batch.weight + values.weigh(batch.keys)
        if weight >= FRAME_WEIGHT:
            yield keys, held
            keys, held, weight = [], [], 0
    if keys:
        yield keys, held
