"""Emitted records in storage.

At each cut a rank writes what it has emitted since the last commit as one segment, which names the
segment before it. A manifest names only each rank's newest, so it stays small. The output is what
the final manifest leads to: segments of abandoned epochs are never reached, and nothing is
published twice.
"""

import heapq
import io
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from newt_yarn.bsp.manifests import written_at
from newt_yarn.errors import IntegrityError
from newt_yarn.protocol.control_pb2 import Blob, Shard
from newt_yarn.storage import StoredPath, blobs
from newt_yarn.storage.jobdir import JobDir

_T = TypeVar("_T")
_NUMBER = np.dtype("<u8")

Fetch = Callable[[Blob, Callable[[StoredPath, Blob], Any]], Any]
"""Applies a reader to wherever a file is."""


def segment(previous: Blob, emitted: Sequence[tuple[int, bytes]]) -> list[Any]:
    """The parts of a segment: its link, each record's superstep and length, and their bytes."""
    records, index = [data for _, data in emitted], np.empty((len(emitted), 2), _NUMBER)
    index[:, 0], index[:, 1] = [superstep for superstep, _ in emitted], list(map(len, records))
    return [previous.SerializeToString(), index.tobytes(), b"".join(records)]


def read(fetch: Fetch, shards: Sequence[Shard]) -> Iterator[bytes]:
    """Every record's bytes, by superstep, rank and order. Memory holds one cut at a time."""
    cuts: dict[tuple[int, ...], list[Blob]] = {}
    for shard in shards:
        for blob in _chain(fetch, shard.records):
            cuts.setdefault(written_at(blob.name), []).append(blob)
    for _, segments in sorted(cuts.items()):
        ranks = [_records(fetch(blob, blobs.read)) for blob in segments]
        yield from map(itemgetter(1), heapq.merge(*ranks, key=itemgetter(0)))


def stored(job_dir: JobDir, blob: Blob, reader: Callable[[StoredPath, Blob], _T]) -> _T:
    """Reads a file that a manifest lists, and that therefore must be there."""
    try:
        return job_dir.read(lambda now: reader(now / blob.name, blob))
    except FileNotFoundError:
        raise IntegrityError(f"{blob.name} is missing from {job_dir}") from None


def _chain(fetch: Fetch, blob: Blob) -> Iterator[Blob]:
    """Links are read before their segments are checked, so each must at least lead backwards."""
    while blob.name:
        yield blob
        try:
            previous = Blob.FromString(fetch(blob, blobs.peek))
            if previous.name and written_at(previous.name) >= written_at(blob.name):
                raise ValueError
        except (DecodeError, ValueError):
            raise IntegrityError(f"{blob.name} is damaged") from None
        if not previous.name:  # the whole chain's length rests on this link
            fetch(blob, blobs.read)
        blob = previous


def _records(parts: list[Any]) -> Iterator[tuple[int, bytes]]:
    supersteps, lengths = parts[1].view(_NUMBER).reshape(-1, 2).T.tolist()
    return zip(supersteps, map(io.BytesIO(parts[2]).read, lengths), strict=True)
