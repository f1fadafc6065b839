"""The ranks of a voted BSP job. A state is a hash of all that went into it, so a flipped bit spreads and stays."""

import hashlib
from typing import NamedTuple

from newt_yarn.bsp import manifests, records
from newt_yarn.protocol.control_pb2 import Blob, Shard, ShardHashed
from newt_yarn.storage import blobs
from tests.simulation.ranks import Rank

EVERY = 2
"""Supersteps in a stretch."""


class Memory(NamedTuple):
    state: bytes
    constant: bytes
    message: bytes = b""


def memory_at_first(rank):
    return Memory(b"the state of rank %d" % rank, b"the constant of rank %d" % rank)


def flipped(memory, part, bit):
    data = getattr(memory, part)
    return memory._replace(**{part: (int.from_bytes(data, "little") ^ 1 << bit).to_bytes(len(data), "little")})


def run_stretch(memory, before, emitted, until, finished):
    """Gives the memory after it, the shard, and the new files. Adds its records to `emitted`."""
    state, writes = hashlib.sha256(b"".join(memory)).digest(), []
    emitted += [(superstep, b"%d " % superstep + state) for superstep in range(until - EVERY, until)]

    def add(folder, parts, stored=()):
        framed = blobs.frame(parts)
        digest = blobs.digest(framed, voted=True)
        if known := next((blob for blob in stored if blob.digest == digest), None):
            return known
        writes.append((manifests.content_name(folder, until, digest), framed))
        return Blob(name=writes[-1][0], length=sum(map(len, framed)), digest=digest)

    shard = Shard(
        state=add("shards", [state]),
        constants=[] if finished else [add("shards", [memory.constant], before.constants)],
        records=add("records", records.segment(before.records, emitted)),
        finished=finished,
    )
    return memory._replace(state=state), shard, writes


class VotedRank(Rank):
    slow_s = 0.0

    def _start(self, start):
        self._memory = memory_at_first(start.rank)
        super()._start(start)

    def _restored(self, blob, data):
        if blob.name.startswith("shards/"):
            part = "state" if blob.name == self._committed.state.name else "constant"
            self._memory = self._memory._replace(**{part: data})

    def _meet(self):
        self.job.messages[self._peers, self._superstep, self._rank] = self._memory.state
        super()._meet()

    def _steps_to_cut(self):
        return EVERY

    def _compute(self, until):
        self.later(0.0 if self.job.weather.calm else self.slow_s, super()._compute, until)

    def _cut(self, until):
        job, cut = self.job, next(self._cuts)
        if until > self._superstep:  # otherwise it is trying again to store its value
            message = job.messages[self._peers, self._superstep, (self._rank - 1) % job.options.ranks]
            memory = job.disturbed(self, self._rank, self._superstep // EVERY, self._memory._replace(message=message))
            made = run_stretch(memory, self._committed, self._emitted, until, until == job.supersteps)
            self._superstep, (self._memory, self._shard, self._writes) = until, made
        self.tell(shard_hashed=ShardHashed(cut=cut, superstep=until, shard=self._shard))
        self.later(self.world.latency(), self._write, cut, self._writes)

    def _store(self, place, framed):
        blobs.publish_once(place, framed)
