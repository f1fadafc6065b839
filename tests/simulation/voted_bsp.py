"""A voted BSP job in 2t + 1 clouds, and what must hold of it.

- No honest master holds a wrong certificate, and only a flipped bit or the clock makes one cast a wrong vote.
- A replica starts only from a certified state, and stays within AHEAD stretches of the certificates.
- No state is deleted while it is kept, or while a replica may need it.
- While nothing goes wrong a standby takes no container. One corruption costs one replayed stretch.
- When all have ended, a client finds the final values, and every record once, in the honest clouds' storage.
- A damaged final value is read from another cloud. With no whole copy it is an IntegrityError, never a wrong value.
- A program that reads the clock ends undecided.
"""

from collections import Counter
from types import SimpleNamespace

from newt_yarn.bsp import records
from newt_yarn.client.certified.stretches import CertifiedStretches
from newt_yarn.errors import IntegrityError, ProgramError, UndecidedError
from newt_yarn.options import Options
from newt_yarn.protocol.control_pb2 import Manifest, Shard
from newt_yarn.protocol.voting_pb2 import Outcome
from newt_yarn.storage import blobs
from newt_yarn.voting import stretches
from tests.simulation.voted_bsp_master import VotedBspMaster
from tests.simulation.voted_job import VotedJob
from tests.simulation.voted_ranks import EVERY, VotedRank, flipped, memory_at_first, run_stretch
from tests.simulation.weather import Weather, break_link, slow_storage
from tests.simulation.world import Violation, require

_LENGTHS = (1, 2, 2, 3, 3, 4, 6, 9, 13)
_PARTS = ("state", "constant", "message")
_BUG = Outcome(error="ProgramError").SerializeToString()


class VotedBspJob(VotedJob):
    kind, phases, task_count = "bsp", stretches.STRETCHES, None
    new_container = VotedRank
    unanswered_reads = stumbles = raised = transfer_s = 0

    def __init__(self, world, t, f):
        super().__init__(world, t, f)
        rng = world.rng
        ranks, self.length = rng.randint(1, 2 if t > 1 else 3), rng.choice(_LENGTHS)
        self.options = Options(ranks=ranks, spares=rng.randint(0, 1), repair=world.chance(0.7), faults=f)
        self.supersteps = EVERY * self.length
        self.bug = (rng.randrange(ranks), rng.randrange(self.supersteps)) if world.chance(0.04) else None
        self.clock = rng.randrange(self.length) if not self.bug and world.chance(0.05) else None
        """The stretch in which the program reads the clock."""
        self.epochs, self.messages, self.files, self.unreadable = {}, {}, {}, set()
        self._damaged = set()
        self.executions, self.fetched = Counter(), 0
        self._work_out_the_truth()
        self.weather = Weather(self, (f + 1) * (4 + ranks * 3 + self.length * (2 * ranks + 1 + 3 * t)))
        self._cast_parts()
        self._plan_flips()
        self._disturbed = set()

    def describe(self):
        return (
            f"voted BSP, {self.options.ranks} ranks, {self.length} stretches, {self.quorum}, "
            f"repair={self.options.repair}, bug at {self.bug}, clock in {self.clock}, flips {list(self._flips)}, "
            f"Byzantine {[one.number for one in self._liars]}, hosts {[len(cloud.hosts) for cloud in self.clouds]},"
        )

    def run(self):
        super().run()
        cloud, course = self.world.rng.choice(self.clouds), self._stored_course(self.clouds)
        if course.complete and (names := [name for name in self._shards_in(cloud) if self._is_final(name)]):
            self._damage(cloud, self.world.rng.choice(names))
            self._check_output(course)

    def new_master(self, cloud, generation):
        return VotedBspMaster(cloud, generation)

    def faults(self):
        local = [self._damage_state, self._damage_state, self._hide_state, slow_storage, break_link]
        local += [self._slow_down, self._slow_down, self._slow_transfers, self._damage_votes]
        return local + [self._cut_link, self._lose_cloud] * (2 if self.quorum.t else 0)

    def mend(self):
        super().mend()
        self.unanswered_reads, self._flips = 0, {}

    def answer(self, task, variant):
        """The wrong outcome on which liars agree."""
        return self._lies[task], b""

    def disturbed(self, container, rank, stretch, memory):
        """What a rank computes a stretch from."""
        cloud = container.cloud.number
        if stretch == self.clock:
            self.world.fault("clock read", container)
            memory = memory._replace(message=repr(self.world.now).encode())
        elif flip := self._flips.pop((cloud, stretch, rank), None):
            self.world.fault(f"{flip[0]} flipped{' in the last stretch' * (stretch == self.length - 1)}", container)
            memory = flipped(memory, *flip)
        else:
            return memory
        self._disturbed.add((cloud, stretch))
        return memory

    def check_start(self, rank, start):
        """Replicas in one cloud never share a host."""
        if not rank.master.fenced:
            held = rank.master.containers
            hosts = [{held[name].host for name in one.containers} for one in rank.master.core._roster.running]
            require(sum(map(len, hosts)) == len(set().union(*hosts)), "two replicas share a host")

    def check_votes(self, master, bundles):
        super().check_votes(master, bundles)
        for ballots, _ in master.ledger.log[-len(bundles) :]:
            for signed, vote in ballots:
                if signed.cloud == master.number and (master.number, vote.task) not in self._disturbed:
                    require(
                        vote.outcome == self.truth[vote.task][0], f"a sound replica was wrong on stretch {vote.task}"
                    )

    def trouble(self):
        errors = [cloud.verdict.error for cloud in self.clouds if cloud.verdict]
        course = self._stored_course(self.clouds)
        if self.clock == len(course.certified) and errors and all(isinstance(one, UndecidedError) for one in errors):
            return ""
        if self.bug and any(isinstance(error, ProgramError) and "the bug" in str(error) for error in errors):
            return ""
        if course.complete and None in errors:
            self._check_output(course)
            self._check_cost()
            return ""
        return "; ".join(f"{type(error).__name__}: {error}" for error in errors) or "no cloud has a verdict"

    def _work_out_the_truth(self):
        ranks = range(self.options.ranks)
        memories, shards = list(map(memory_at_first, ranks)), [Shard() for _ in ranks]
        self.truth, self._lies, self._records = [], [], []

        def outcome_of(shards):
            outcome, data = stretches.outcome_of(Manifest(superstep=until, shards=shards))
            self.files[outcome.files[0].name] = data
            return outcome.SerializeToString(deterministic=True)

        for until in range(EVERY, self.supersteps + 1, EVERY):
            given = [memories[rank]._replace(message=memories[rank - 1].state) for rank in ranks]
            emitted, last = [[] for _ in ranks], until == self.supersteps
            wrong = run_stretch(flipped(given[0], "state", 0), shards[0], [], until, last)[1]
            made = [run_stretch(given[rank], shards[rank], emitted[rank], until, last) for rank in ranks]
            memories, shards, writes = zip(*made, strict=True)
            self.files |= {name: b"".join(framed) for files in writes for name, framed in files}
            self._records += [data for superstep in zip(*emitted, strict=True) for _, data in superstep]
            self.truth.append((_BUG if self.bug and self.bug[1] < until else outcome_of(shards), b""))
            self._lies.append(outcome_of([wrong, *shards[1:]]))
        self._values = [memory.state for memory in memories]

    def _plan_flips(self):
        """Each strikes once. As many as the quorum allows give the liars' answer, and the others one of their own."""
        rng, self._flips, colluding = self.world.rng, {}, len(self._lying_hosts)
        if self.weather.harsh:
            struck = rng.choices(range(self.length), k=rng.randint(0, 5))
        else:
            struck = rng.sample(range(self.length), min(self.length, rng.choice([0, 1, 1, 2])))
        for bit, stretch in enumerate(struck, 1):
            cloud = rng.choice([one for one in self.clouds if self.quorum.is_active(one.number)] * 3 + self.clouds)
            if bit <= colluding and self.world.chance(0.5):
                self._flips[cloud.number, stretch, 0] = "state", 0
            else:
                self._flips[cloud.number, stretch, rng.randrange(self.options.ranks)] = rng.choice(_PARTS), bit

    def _check_course(self, course):
        for stretch, certificate in course.certified.items():
            require(certificate.outcome == self.truth[stretch][0], f"stretch {stretch} has a wrong certificate")

    def _check_output(self, course):
        client = object.__new__(CertifiedStretches)
        client.course, client.clouds = course, {one: SimpleNamespace(place=one.inspected) for one in self.clouds}
        try:
            values = [bytes(client._fetch(shard.state, blobs.read)[0]) for shard in client._final.shards]
            found = list(map(bytes, records.read(client._fetch, client._final.shards)))
        except IntegrityError as error:
            if any(name in str(error) and not self._whole_copies(name) for name in self._damaged):
                return
            raise Violation(f"the client cannot read the result: {error}") from None
        require(values == self._values, "the values are wrong")
        require(found == self._records, "records were lost or repeated")

    def _check_cost(self):
        fired, quorum = self.world.fired, self.quorum
        flips = sum(count for kind, count in fired.items() if "flipped" in kind)
        if self._liars or fired.total() > flips or flips > 1:
            return
        standbys = [cloud for cloud in self.clouds if not quorum.share(cloud.number)]
        if not flips:
            require(not any(cloud.master.containers for cloud in standbys), "a standby took containers for no reason")
            require(not self.fetched, "state crossed clouds for no reason")
            require(self.executions.total() == (quorum.f + 1) * self.length, "a stretch was repeated for no reason")
        elif self.options.repair:
            replayed = sum(self.executions[cloud.number] for cloud in standbys)
            require(replayed <= 1, f"one corruption made standbys replay {replayed} stretches")

    def _is_final(self, name):
        return name.startswith(f"shards/{self.supersteps}-")

    def _shards_in(self, cloud):
        return [f"shards/{name}" for name in (cloud.inspected.generation() / "shards").list() if name[0].isdigit()]

    def _whole_copies(self, name):
        places = (cloud.inspected.generation() / name for cloud in self.clouds)
        return sum(place.exists() and place.read() == self.files.get(name) for place in places)

    def _damage(self, cloud, name):
        cloud.disk.damage(cloud.inspected.generation() / name)
        if self._is_final(name):  # a result has no older state to go back to
            self._damaged.add(name)
            self.world.fault("a copy of the result damaged" if self._whole_copies(name) else "result lost", cloud)

    def _damage_state(self, cloud):
        """Rot goes unseen until somebody reads, so a failure follows it."""
        if names := self._shards_in(cloud):
            rng = self.world.rng
            for name in dict.fromkeys(rng.choices(names[-rng.choice([4, 8, 100]) :], k=rng.randint(1, 3))):
                self._damage(cloud, name)
            (self.weather.kill_master if self.world.chance(0.3) else break_link)(cloud)

    def _slow_down(self, cloud):
        """Its replica falls behind, by more than the kept states if others take its turns."""
        if rank := self.weather.some_container(cloud):
            rank.slow_s = self.weather.duration(15)
            self.world.fault("rank slowed", rank, round(rank.slow_s, 1))

    def _slow_transfers(self, cloud):
        """The job moves on while a state is on its way."""
        self.transfer_s = self.weather.duration(6)
        self.world.fault("transfers slowed", cloud, round(self.transfer_s, 1))
        self.weather.kill_master(cloud)

    def _hide_state(self, cloud):
        self.unanswered_reads = 2
        break_link(cloud)
