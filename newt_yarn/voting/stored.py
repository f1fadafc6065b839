"""Votes in a job directory. Each generation appends batches to files of its own.

Layout: b"NEWTVOTE", the format version (4 bytes), then batches, each a `Saved` after its length (4 bytes).
Numbers are little-endian. Signatures make a digest unnecessary.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError

from newt_yarn.protocol.voting_pb2 import Saved
from newt_yarn.storage import StoredPath
from newt_yarn.storage.jobdir import Generation
from newt_yarn.voting.ledger import Forged, Ledger

HEADER = b"NEWTVOTE" + (1).to_bytes(4, "little")
BATCH_BUNDLES = 256

_BATCH_LIMIT_BYTES = 256 << 20


def file_of(generation: Generation, part: int) -> StoredPath:
    return generation / f"votes/{generation.number:06}-{part:06}.votes"


def encode(batch: Saved) -> bytes:
    data = batch.SerializeToString()
    return len(data).to_bytes(4, "little") + data


def batches(now: Generation) -> Iterator[Saved]:
    for name in sorted((now / "votes").list()):
        yield from _batches(now / "votes" / name)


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
    """Up to the first that a crash or damage has spoilt."""
    with place.open() as file, suppress(DecodeError):
        if file.read(len(HEADER)) == HEADER:
            while 0 < (length := int.from_bytes(file.read(4), "little")) <= _BATCH_LIMIT_BYTES:
                yield Saved.FromString(file.read(length))
