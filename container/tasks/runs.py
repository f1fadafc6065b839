"""Sorted runs on disk, which are what the shuffle moves.

A partition is a sequence of runs, one for each window of the map's output that had keys for it. A run is a header
frame and then frames of about a megabyte each, in key order. A key's values may go on from one frame to the next.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Protocol, Self

import msgspec

from newt_yarn.errors import ClusterError
from newt_yarn.mapreduce import frames
from newt_yarn.mapreduce.outcomes import Stored

from .files import Digesting

FRAME_WEIGHT = 1 << 20
"""A weight is an estimate of the memory that data takes once decoded."""

_COPY_BYTES = 1 << 20

_Size = Annotated[int, msgspec.Meta(ge=1)]


class Segment(NamedTuple):
    path: Path
    offset: int
    length: int


class Block(Protocol):
    """Entries in key order, in memory."""

    def __len__(self) -> int: ...

    def rank(self, index: int) -> Any:
        """What an entry sorts by."""

    def slice(self, start: int, stop: int) -> Self: ...

    def merged(self, later: Sequence[Self]) -> Self:
        """Equal keys keep the order of their blocks."""

    def frames(self) -> Iterator[tuple[bytes, int]]:
        """Frames, and their weights."""


class Run(NamedTuple):
    frames: Segment
    heaviest: int
    schema: bytes


def in_frames(count: int, encode: Callable[[int, int, float], tuple[bytes, int]]) -> Iterator[tuple[bytes, int]]:
    """Encodes ranges of `count` items, each of about a frame's weight unless one item is heavier.

    `encode` is given a range, and a weight above which its bytes will not be used.
    """
    start, step = 0, 2048
    while start < count:
        taken = min(step, count - start)
        most = 2 * FRAME_WEIGHT if taken > 1 else math.inf
        data, weight = encode(start, start + taken, most)
        step = max(1, min(8 * taken, taken * FRAME_WEIGHT // weight))
        if weight <= most:
            yield data, weight
            start += taken


def append_run(path: Path, weighed: Iterable[tuple[bytes, int]], schema: bytes) -> Run:
    heaviest = 1
    with path.open("ab") as file:
        start = file.tell()
        for data, weight in weighed:
            file.write(data)
            heaviest = max(heaviest, weight)
        return Run(Segment(path, start, file.tell() - start), heaviest, schema)


def read_run(run: Run, mark: bytes) -> Iterator[bytes]:
    """The payloads of a run's frames. No file stays open, since there may be more runs than descriptors."""
    path, offset, length = run.frames
    while length:
        try:
            with path.open("rb") as file:
                file.seek(offset)
                _, payload, size = frames.read_frame(file, length, mark)
        except OSError as error:  # this may pass through the user's reduce, which must not be blamed
            raise ClusterError(f"a worker's local disk failed: {error}") from error
        offset, length = offset + size, length - size
        yield payload


def find_runs(segments: Sequence[Segment]) -> list[Run]:
    runs = []
    schemas: dict[bytes, bytes] = {}
    for path, together in groupby((segment for segment in segments if segment.length), lambda segment: segment.path):
        with path.open("rb") as file:
            for _, offset, room in together:
                while room:
                    file.seek(offset)
                    _, payload, size = frames.read_frame(file, room, frames.RUN)
                    with frames.malformed():
                        length, heaviest, schema = msgspec.msgpack.decode(payload, type=tuple[_Size, _Size, bytes])
                    frames.require(size + length <= room)
                    runs.append(Run(Segment(path, offset + size, length), heaviest, schemas.setdefault(schema, schema)))
                    offset, room = offset + size + length, room - size - length
    return runs


class Partitions:
    """A map's output, as it is spilled."""

    def __init__(self, reducers: int, scratch: Path) -> None:
        self.reducers = reducers
        self._spill = scratch / "spill"
        self._spill.touch()
        self._runs: list[list[Run]] = [[] for _ in range(reducers)]

    def add(self, partition: int, weighed: Iterable[tuple[bytes, int]], schema: bytes = b"") -> None:
        """Adds a run, from at least one frame."""
        self._runs[partition].append(append_run(self._spill, weighed, schema))

    def write(self, path: Path) -> list[Stored]:
        """Writes the partitions end to end."""
        stored = []
        with self._spill.open("rb") as spill, Digesting(path) as file:
            for runs in self._runs:
                for (_, offset, length), heaviest, schema in runs:
                    file.write(frames.frame(frames.RUN, msgspec.msgpack.encode((length, heaviest, schema))))
                    spill.seek(offset)
                    for done in range(0, length, _COPY_BYTES):
                        file.write(spill.read(min(_COPY_BYTES, length - done)))
                stored.append(file.stored())
        return stored
