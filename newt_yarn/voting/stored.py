"""Votes in a job directory. Each generation appends batches to files of its own.

Layout: b"NEWTVOTE" and the format version (4 bytes, little-endian); then batches, each a length (4 bytes), that
length's XXH3-64 digest, the batch's own digest, and a `Saved`. A crash may cut the last batch short. Anything else
that is wrong is damage.
"""

from collections.abc import Callable, Iterable, Iterator

import xxhash
from google.protobuf.message import DecodeError

from newt_yarn.protocol.voting_pb2 import Saved
from newt_yarn.storage import StoredPath
from newt_yarn.storage.jobdir import Generation
from newt_yarn.voting.ledger import Forged, Ledger

HEADER = b"NEWTVOTE" + (1).to_bytes(4, "little")
BATCH_BUNDLES = 256

_HEAD_BYTES = 20
_BATCH_LIMIT_BYTES = 256 << 20


def file_of(generation: Generation, part: int) -> StoredPath:
    return generation / f"votes/{generation.number:06}-{part:06}.votes"


def encode(batch: Saved) -> bytes:
    data = batch.SerializeToString()
    length = len(data).to_bytes(4, "little")
    return length + xxhash.xxh3_64_digest(length) + xxhash.xxh3_64_digest(data) + data


def batches(now: Generation, damaged: Callable[[str], None] = lambda _: None) -> Iterator[Saved]:
    """All that can be read. `damaged` is told of each file in which something cannot."""
    for name in sorted((now / "votes").list()):
        try:
            yield from _batches(now / "votes" / name)
        except DecodeError:
            damaged(f"{now / 'votes' / name} is damaged")


def admit(ledger: Ledger, saved: Iterable[Saved]) -> int:
    """Fills the ledger, and gives the number of bundles that were not genuine."""
    refused = 0
    for batch in saved:
        for bundle in batch.bundles:
            try:
                ledger.admit(bundle)
            except Forged:
                refused += 1
    return refused


def _batches(place: StoredPath) -> Iterator[Saved]:
    with place.open() as file:
        if not HEADER.startswith(file.read(len(HEADER))):
            raise DecodeError
        while len(head := file.read(_HEAD_BYTES)) == _HEAD_BYTES:
            length = int.from_bytes(head[:4], "little")
            if xxhash.xxh3_64_digest(head[:4]) != head[4:12] or length > _BATCH_LIMIT_BYTES:
                raise DecodeError
            if len(data := file.read(length)) < length:
                return
            if xxhash.xxh3_64_digest(data) != head[12:]:
                raise DecodeError
            yield Saved.FromString(data)
