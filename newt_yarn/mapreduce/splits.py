"""Divides the input among maps. The result depends on the input and the options alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats import names
from newt_yarn.mapreduce.plan import Piece, Source
from newt_yarn.units import MIB, show_size

MAX_SPLITS = 1_000_000

# By default, as few splits as keep a small machine busy, since a combiner does better on a large one;
# none above an HDFS block, until that would make too many.
_FEW_SPLITS, _MANY_SPLITS = 8, 100_000
_SMALLEST, _LARGEST = 4 * MIB, 128 * MIB
_OPENING_BYTES = 16 << 10
"""Opening a file costs about as much as reading this much of it."""


def plan_splits(
    sources: Sequence[Source], split_size: int | None, encoding: str, open_source: Callable[[Source], BinaryIO]
) -> list[list[Piece]]:
    """Each split is the input of one map. Read in order, they give the records of the sources in order."""

    def weight(source: Source, length: int) -> int:
        if split_size is not None:
            return length
        return max(length * names.expansion(source.name), _OPENING_BYTES)

    total = sum(weight(source, source.size) for source in sources if source.size)
    size = split_size or max(min(-(-total // _FEW_SPLITS), _LARGEST), _SMALLEST, total // _MANY_SPLITS)
    at_row_groups: dict[str, list[int]] = {}
    if large := [source for source in sources if source.format == "parquet" and source.size > size]:
        from newt_yarn.mapreduce.formats import parquet_files

        at_row_groups = parquet_files.look_at(large, open_source, partial(parquet_files.cuts, size=size))
    cuts = [at_row_groups.get(source.name) or _cuts(source, size, encoding) for source in sources]
    if sum(len(offsets) for offsets in cuts if len(offsets) > 1) > MAX_SPLITS:
        raise InputError(
            f"split_size={size} would cut {show_size(total)} of input into more than {MAX_SPLITS:,} splits; "
            "give a unit, as in '64 MiB', or leave it out"
        )
    splits: list[list[Piece]] = [[]]
    room = size
    for index, (source, offsets) in enumerate(zip(sources, cuts, strict=True)):
        for start, stop in zip(offsets, [*offsets[1:], source.size], strict=False):
            needed = weight(source, stop - start)
            if needed > room and splits[-1]:
                splits.append([])
                room = size
            splits[-1].append(Piece(index, start, stop - start))
            room -= needed
    return splits


def _cuts(source: Source, size: int, encoding: str) -> Sequence[int]:
    """The offsets at which a source's pieces start."""
    if not source.size:
        return []
    if not names.is_splittable(source, encoding):
        return [0]
    if source.csv is None or not source.csv.starts:
        return range(0, source.size, size)
    offsets = [0]
    for start in source.csv.starts[1:]:
        if start - offsets[-1] >= size:
            offsets.append(start)
    return offsets
