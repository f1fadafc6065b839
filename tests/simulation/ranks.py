"""A model of a rank's process, as in container/rank.py and container/checkpoints.py. It writes real blobs."""

import itertools

from newt_yarn.bsp import manifests, records
from newt_yarn.errors import IntegrityError
from newt_yarn.protocol.control_pb2 import Blob, Empty, Failed, Prepared, Shard, ShardHashed, ShardWritten
from newt_yarn.storage import blobs
from tests.simulation.cloud import Container
from tests.simulation.world import require


def record_of(rank, superstep):
    return f"rank {rank} in superstep {superstep}".encode()


class Epoch:
    """The ranks that were started together. They meet at a barrier before each cut."""

    def __init__(self, superstep):
        self.began_at = superstep
        self.ranks = {}
        self.waiting = []


class Rank(Container):
    running = False

    def prepare(self):
        self.tell(prepared=Prepared(address=self.name))

    def act(self, command):
        if command.HasField("start"):
            self._start(command.start)
        elif command.HasField("settle") and self.running:
            self._settled(command.settle.committed)

    def end_process(self):
        super().end_process()
        if self.running:
            self.running = False
            for peer in self._peers.ranks.values():
                if peer.running and peer._peers is self._peers:
                    peer.later(self.world.latency(), peer.lose_link)

    def lose_link(self):
        self.fail(Failed(cause=Failed.LINK_BROKE, message="a link broke"))

    def _start(self, start):
        job = self.job
        job.check_start(self, start)
        self._peers = peers = job.epochs.setdefault((self.cloud.number, self.epoch), Epoch(start.superstep))
        require(peers.ranks.setdefault(start.rank, self) is self and not self.running, "a rank was started twice")
        require(peers.began_at == start.superstep, "the ranks of an epoch started from different checkpoints")
        self._rank, self._superstep, self._committed = start.rank, start.superstep, start.shard
        self._emitted, self._cuts = [], itertools.count()
        self.running = True
        if start.rank == 0 and (self.is_preempted() or self._stumbles()):
            return
        if not start.HasField("shard") or self._restore(start.shard):
            self.tell(resumed=Empty())
            self._meet()

    def _restore(self, shard):
        for blob in (shard.state, *shard.constants, shard.records):
            try:
                parts = self._read(blob)
            except (IntegrityError, OSError) as error:
                damaged = isinstance(error, IntegrityError | FileNotFoundError)
                if not self.master.fenced:
                    self.job.unreadable.add(blob.name)
                self.fail(Failed(cause=Failed.BAD_SHARD if damaged else Failed.UNREAD_SHARD, message=str(error)))
                return False
            self._restored(blob, bytes(parts[0]))
        return True

    def _restored(self, blob, data):
        if blob.name == self._committed.state.name:
            require(data == record_of(self._rank, self._superstep), "a rank restored another's state")

    def _read(self, blob):
        if self.job.unanswered_reads and self._rank == 0:
            self.job.unanswered_reads -= 1
            self.world.fault("read unanswered", self, blob.name)
            raise TimeoutError("storage did not answer")
        return blobs.read(self.master.generation / blob.name, blob)

    def _stumbles(self):
        if not self.job.stumbles:
            return False
        self.job.stumbles -= 1
        self.world.fault("process killed", self)
        self.fail(Failed(cause=Failed.DIED, message="its process was killed"))
        return True

    def _meet(self):
        peers = self._peers
        peers.waiting.append(self)
        if len(peers.waiting) == self.job.options.ranks:
            until = min(self.job.supersteps, self._superstep + self._steps_to_cut())
            met, peers.waiting = peers.waiting, []
            for rank in met:
                if rank.running and rank._peers is peers:
                    rank.later(0.2 + self.world.latency(), rank._compute, until)

    def _steps_to_cut(self):
        """Cuts are timed, so another epoch makes them at other supersteps."""
        return self.world.rng.randint(1, 3)

    def _compute(self, until):
        bug = self.job.bug
        if bug and bug[1] < until:
            if bug[0] == self._rank:
                self.job.raised += 1
                self.fail(Failed(cause=Failed.RAISED, message="the bug", place="step.py:1"))
            return
        self._cut(until)

    def _cut(self, until):
        self._emitted += [(step, record_of(self._rank, step)) for step in range(self._superstep, until)]
        self._superstep, cut, writes = until, next(self._cuts), []

        def add(folder, part, parts):
            name, framed = manifests.file_name(folder, self.epoch, cut, self._rank, part), blobs.frame(parts)
            writes.append((name, framed))
            return Blob(name=name, length=sum(map(len, framed)), digest=blobs.digest(framed))

        finished, before = until == self.job.supersteps, self._committed
        self._shard = Shard(
            state=add("shards", "state", [record_of(self._rank, until)]),
            constants=[] if finished else before.constants or [add("shards", "const0", [b"constant"])],
            records=add("records", "records", records.segment(before.records, self._emitted)),
            finished=finished,
        )
        self.tell(shard_hashed=ShardHashed(cut=cut, superstep=until, shard=self._shard))
        self.later(self.world.latency(), self._write, cut, writes)

    def _write(self, cut, writes):
        error = ""
        for name, framed in writes:
            try:
                self._store(self.master.generation / name, framed)
            except OSError as failure:
                error = str(failure)
        self.tell(shard_written=ShardWritten(cut=cut, error=error))

    def _store(self, place, framed):
        place.create(framed)

    def _settled(self, committed):
        if committed:
            self._committed, self._emitted = self._shard, []
            if not self._shard.finished and self._rank == 0 and self._stumbles():
                return
        if not self._shard.finished:
            self._meet()
        elif not committed:
            self.later(2.0, self._meet)
