"""Sorts lines by code point, as `LC_ALL=C sort` does UTF-8. The parts, in order, are one sorted file."""

import copy
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, BinaryIO, Self

from newt_yarn.errors import InputError, ProgramError
from newt_yarn.mapreduce.formats import lines, names
from newt_yarn.mapreduce.jobs import BatchMapReduce, RangePartitioned
from newt_yarn.mapreduce.plan import Source

_PROBES_PER_REDUCER, _FEWEST_PROBES, _MOST_PROBES = 16, 256, 20_000
_PROBE_BYTES = 2048
_LINES_PER_PROBE = 8
_BOUNDARY_CHARACTERS = 1024


class SampledRanges(RangePartitioned):
    """For a job whose keys are the lines of its input: picks the ranges from a sample that the input alone decides."""

    def for_input(
        self, sources: list[Source], open_source: Callable[[Source], BinaryIO], encoding: str, reducers: int
    ) -> Self:
        for source in sources:
            if source.format != "text":
                raise InputError(f"{source.name} is read as {source.format}; to sort its lines, give format='text'")
        job = copy.copy(self)
        if reducers > 1:
            probes = min(max(_PROBES_PER_REDUCER * reducers, _FEWEST_PROBES), _MOST_PROBES)
            sample = sorted(_sample(sources, open_source, encoding, probes))
            job.boundaries = [sample[len(sample) * place // reducers] for place in range(1, reducers) if sample]
        return job


class Sort(SampledRanges, BatchMapReduce):
    key = "line"
    verbatim = True
    needs_whole_groups = False

    def map(self, batch: Any) -> Iterator[Any]:
        if batch.column_names != ["line"]:
            raise ProgramError(f"Sort takes lines of text, not the columns {batch.column_names}")
        yield batch

    def reduce(self, table: Any) -> Iterator[Any]:
        yield table


def _sample(
    sources: list[Source], open_source: Callable[[Source], BinaryIO], encoding: str, probes: int
) -> Iterator[str]:
    """Lines from evenly spaced places. A file that cannot be split gives its share from its start."""
    ends = list(accumulate(source.size for source in sources))
    stride = max(ends[-1] // probes, 1) if ends else 1
    for source, end in zip(sources, ends, strict=True):
        offsets = range(-(end - source.size) % stride, source.size, stride)
        if not offsets:
            continue
        with open_source(source) as file:
            if names.is_splittable(source, encoding):
                ranges = [(offset, min(offset + min(stride, _PROBE_BYTES), source.size)) for offset in offsets]
                wanted = _LINES_PER_PROBE
            else:
                ranges, wanted = [(0, source.size)], _LINES_PER_PROBE * len(offsets)
            for start, stop in ranges:
                if block := next(lines.read_blocks(file, source, encoding, start, stop), None):
                    found = block.utf8().splitlines()
                    for line in found[:: -(-len(found) // wanted)]:
                        yield line.decode(errors="replace")[:_BOUNDARY_CHARACTERS]
