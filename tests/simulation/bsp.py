"""A BSP job: the production Recovery and CheckpointStore, and what must hold of the checkpoints that they leave.

- A manifest in storage is of one superstep and one cut, and no master has deleted a file that it lists.
- Two checkpoints are kept, and ranks start from the newest that has not let them down.
- A master that has been replaced commits nothing.
- The finished job gives every emitted record once, in order.
"""

from contextlib import suppress
from functools import partial

from newt_yarn.appmaster.bsp.commits import CommitEnded, CommitManifest, DraftManifest
from newt_yarn.appmaster.bsp.recovery import Recovery
from newt_yarn.appmaster.bsp.storage import CheckpointStore
from newt_yarn.bsp import manifests, records
from newt_yarn.errors import IntegrityError, ProgramError
from newt_yarn.options import Options
from tests.simulation.cloud import Cloud, Master, launch_of
from tests.simulation.job import Job
from tests.simulation.ranks import Rank, record_of
from tests.simulation.weather import Weather, break_link, slow_storage
from tests.simulation.world import Stream, require


class BspMaster(Master):
    def __init__(self, cloud, generation):
        super().__init__(cloud, generation)
        self._store, self.in_order = CheckpointStore(generation), Stream(self)
        self.core = Recovery(self.job.options, launch_of(self.job.launch), self._store.load(), "nonce", self.now)

    def execute(self, command):
        self.in_order.send(self._carry_out, command)

    def _carry_out(self, command):
        replaced = self.cloud.master is not self
        self.world.record(self, "stores", command)
        try:
            event = self.store(self._store.execute, command)
        finally:
            if not isinstance(command, DraftManifest):
                self.job.check_storage()
        if isinstance(command, CommitManifest) and event == CommitEnded():
            require(not replaced, "a master committed after it was replaced")
            self.job.note_commit(command.manifest)
        if event:
            self.after(self.world.latency(), self.hear, event)


class BspJob(Job):
    new_container = Rank

    def __init__(self, world):
        super().__init__(world)
        rng = world.rng
        self.options = Options(ranks=rng.randint(1, 4), spares=rng.randint(0, 1))
        self.supersteps = rng.randint(2, 9)
        self.bug = (rng.randrange(self.options.ranks), rng.randrange(self.supersteps)) if world.chance(0.05) else None
        """The rank and superstep at which the program always raises."""
        self.raised = 0
        self.epochs = {}
        self.committed = []
        """Every manifest whose commit a master was told of."""
        self.unreadable = set()
        """The files that were damaged, or that storage once failed to give to a rank."""
        self.unanswered_reads = 0
        self.stumbles, self.stumbles_per_commit = 0, 0
        """How many more epochs fail at once, and how many will after each commit."""
        self.clouds = [Cloud(self, 0, "bsp", 3)]
        self.weather = Weather(self, 4 + self.options.ranks * (3 + self.supersteps))
        self._damaged = set()
        self._seen = {}

    def describe(self):
        return f"BSP, {self.options.ranks} ranks, {self.supersteps} supersteps, bug at {self.bug},"

    def new_master(self, cloud, generation):
        return BspMaster(cloud, generation)

    def faults(self):
        storage = [self._damage_checkpoint, self._damage_checkpoint, self._hide_checkpoint, slow_storage]
        return [*storage, break_link, self._preempt, self._keep_failing]

    def note_commit(self, manifest):
        if all(manifest.superstep > earlier.superstep for earlier in self.committed):
            self.stumbles = self.stumbles_per_commit
        self.committed.append(manifest)

    def mend(self):
        self.unanswered_reads = self.stumbles = self.stumbles_per_commit = 0

    def check_storage(self):
        now = self.clouds[0].inspected.generation()
        present = {**(now / "shards").node(), **(now / "records").node()}
        kept = self._stored_manifests(now)
        for manifest in kept:
            cuts = {manifests.written_at(shard.state.name) for shard in manifest.shards}
            require(len(cuts) == 1, f"checkpoint {manifest.number} mixes the cuts {sorted(cuts)}")
            for blob in _blobs(manifest):
                whole = len(present.get(blob.name.partition("/")[2], b"")) == blob.length
                require(whole or blob.name in self._damaged, f"checkpoint {manifest.number} lacks {blob.name}")
        if len(self.committed) > 1 and not self.unreadable and not any(map(manifests.is_final, kept)):
            require(len(kept) > 1, "fewer than two checkpoints are kept")

    def check_start(self, rank, start):
        """Judged as the order is obeyed, so only for a master that is still in charge."""
        if rank.master.fenced or not self.committed or rank.epoch != rank.master.core._epochs.epoch:
            return
        require(start.HasField("shard"), "a job that has had a checkpoint started from the beginning")
        newest = self.committed[-1]
        if manifests.written_at(start.shard.state.name) < manifests.written_at(newest.shards[0].state.name):
            require(self._lists(newest, self.unreadable), f"checkpoint {newest.number} was passed over for no reason")

    def trouble(self):
        cloud = self.clouds[0]
        error = cloud.verdict.error
        if isinstance(error, IntegrityError):
            stored = self._stored_manifests(cloud.inspected.generation())
            whole = [one.number for one in stored if one in self.committed and not self._lists(one, self._damaged)]
            require(self._damaged and not whole, f"checkpoints {whole} are whole, yet the job ended with: {error}")
            return ""
        if self.bug and isinstance(error, ProgramError) and "the bug" in str(error):
            retried_once = self.raised <= 2 or self.world.fired
            require(retried_once, f"the same exception was raised {self.raised} times")
            return ""
        if error is None:
            self._check_output(cloud.inspected)
        return error and f"{type(error).__name__}: {error}"

    def _check_output(self, job_dir):
        final = self._stored_manifests(job_dir.generation())[-1]
        require(manifests.is_final(final), "the job finished without a final commit")
        ranks = range(self.options.ranks)
        emitted = [record_of(rank, superstep) for superstep in range(self.supersteps) for rank in ranks]
        found = records.read(partial(records.stored, job_dir), final.shards)
        require(list(map(bytes, found)) == emitted, "records were lost or repeated")

    def _stored_manifests(self, now):
        found = []
        for number in manifests.numbers(now):
            data = manifests.file_of(now, number).node()
            with suppress(IntegrityError):
                found.append(self._seen.get(data) or self._seen.setdefault(data, manifests.read(now, number)))
        return found

    def _lists(self, manifest, names):
        return f"commit {manifest.number}" in names or any(blob.name in names for blob in _blobs(manifest))

    def _damage_checkpoint(self, cloud):
        """Rot goes unseen until somebody reads, so a failure follows it."""
        now, rng = cloud.inspected.generation(), self.world.rng
        kept = self._stored_manifests(now)
        if not kept or manifests.is_final(kept[-1]):
            return
        manifest = rng.choice([*kept, kept[-1]])
        if self.world.chance(0.25):
            name, place = f"commit {manifest.number}", manifests.file_of(now, manifest.number)
            (now / "commits").node()[place.name] = place.node().replace(b'"shards"', b'"shardz"')
            self.world.fault("manifest damaged", cloud, place.name)
            self.weather.kill_master(cloud)
        else:
            shard = rng.choice(manifest.shards)
            name = rng.choice([shard.state, shard.state, *shard.constants]).name
            if name not in self._damaged:
                cloud.disk.damage(now / name)
            (self._hide_checkpoint if self.world.chance(0.3) else break_link)(cloud)
        self._damaged.add(name)
        self.unreadable.add(name)

    def _hide_checkpoint(self, cloud):
        """The node that holds it does not answer for a while."""
        self.unanswered_reads = 2
        break_link(cloud)

    def _keep_failing(self, cloud):
        """More often in all than the retry budget would allow, but not between two checkpoints."""
        self.stumbles_per_commit = 3

    def _preempt(self, cloud):
        """More than the retry budget would allow."""
        cloud.preemptions = 20
        break_link(cloud)


def _blobs(manifest):
    return [blob for shard in manifest.shards for blob in (shard.state, *shard.constants, shard.records)]
