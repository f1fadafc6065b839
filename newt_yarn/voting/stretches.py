"""A voted BSP job as tasks: each stretch between two checkpoints is a phase of one task.

A stretch's outcome names one file, the checkpoint's manifest without what is particular to a replica. That names
every rank's files by their SHA-256, so a certificate covers the whole state and all output so far.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from newt_yarn.bsp import manifests
from newt_yarn.protocol.control_pb2 import Blob, Manifest
from newt_yarn.protocol.voting_pb2 import File, Outcome
from newt_yarn.voting.course import Phase

RANK_DIGEST_BYTES = 6


class _Stretches(Sequence[Phase]):
    """How many there are is known only when one has been certified as the last."""

    def __len__(self) -> int:
        return 2**31

    def __getitem__(self, index: Any) -> Any:
        return Phase("stretch", range(index, index + 1), index)


STRETCHES: Sequence[Phase] = _Stretches()


def outcome_of(checkpoint: Manifest) -> tuple[Outcome, bytes]:
    """The outcome, and the bytes of the file that it names."""
    data = Manifest(superstep=checkpoint.superstep, shards=checkpoint.shards).SerializeToString(deterministic=True)
    digest = hashlib.sha256(data)
    name = manifests.content_name("shards", checkpoint.superstep, digest.hexdigest())
    ranks = (hashlib.sha256(shard.SerializeToString(deterministic=True)).digest() for shard in checkpoint.shards)
    outcome = Outcome(files=[File(name=name, length=len(data), sha256=digest.digest())])
    outcome.final, outcome.ranks = manifests.is_final(checkpoint), b"".join(one[:RANK_DIGEST_BYTES] for one in ranks)
    return outcome, data


def files_of(checkpoint: Manifest) -> Iterator[File]:
    """All that a restore reads."""
    for shard in checkpoint.shards:
        yield from (as_file(blob) for blob in (shard.state, *shard.constants, shard.records) if blob.name)


def as_file(blob: Blob) -> File:
    return File(name=blob.name, length=blob.length, sha256=bytes.fromhex(blob.digest))


def superstep_of(outcome: Outcome) -> int:
    return manifests.written_at(outcome.files[0].name)[0]


def detail_of(hosts: Mapping[int, str]) -> str:
    """A vote's detail: each rank's host. A long one loses its beginning, so the lowest ranks come last."""
    return "\n".join(f"{rank} {host}" for rank, host in sorted(hosts.items(), reverse=True))


def hosts_in(detail: str) -> dict[str, str]:
    """By rank, as text: the vote may be a liar's."""
    return dict(line.partition(" ")[::2] for line in detail.splitlines())
