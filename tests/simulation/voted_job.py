"""What all jobs in 2t + 1 clouds share: who is faulty, outages between clouds, and the checks of a ledger."""

from collections import Counter

from newt_yarn.voting import stored
from newt_yarn.voting.course import Course
from newt_yarn.voting.ledger import Ledger
from newt_yarn.voting.quorum import Quorum
from tests.simulation.byzantine import Byzantine
from tests.simulation.cloud import Cloud
from tests.simulation.job import Job
from tests.simulation.keys import HashKeyring
from tests.simulation.overlay import Overlay
from tests.simulation.world import require

_VOTE_BYTES = 1000


class VotedJob(Job):
    """Subclasses have a `kind`, `phases` and `task_count`, know the `truth`, and judge certificates by it."""

    def __init__(self, world, t, f):
        super().__init__(world)
        self.quorum = Quorum(t, f)
        self.overlay = Overlay(self)

    def empty_ledger(self, keyring):
        return Ledger(self.quorum, keyring, self.task_count, self.launch)

    def mend(self):
        self.overlay.mend()
        for cloud in self.clouds:
            cloud.down = False
            cloud.hosts += [f"new{cloud.number}{index}:1" for index in range(self.quorum.f)]

    def check_votes(self, master, bundles):
        ledger, quorum = master.voter.ledger, self.quorum
        require(not ledger.conflict, "a task has two certified outcomes")
        self._check_course(master.voter.course)
        require(all(one.ByteSize() < _VOTE_BYTES * len(one.votes) for one in bundles), "padding is kept and passed on")
        for liar in self._liars:
            liar.wake_listeners()
            for task in master.voter.course.undecided:
                ballots = ledger.ballots(task, master.voter.course.input_of(task))
                kept = sum(ballot.signed.cloud == liar.number for ballot in ballots)
                require(kept <= self.launch * quorum.attempts, f"{kept} votes of {liar} on one task are kept")

    def _cast_parts(self):
        """Up to t clouds are faulty. Lying hosts in the others make up at most f equal wrong answers with them."""
        rng, quorum, harsh = self.world.rng, self.quorum, self.weather.harsh
        byzantine = rng.sample(range(quorum.clouds), rng.randint(0, quorum.t))
        honest = [number for number in range(quorum.clouds) if number not in byzantine]
        lying = Counter(rng.choices(honest, k=rng.randint(0, max(0, quorum.f - len(byzantine) * quorum.cap))))
        self.clouds, self._lying_hosts = [], []
        for number in honest:
            hosts = quorum.cap + (0 if harsh and self.world.chance(0.3) else lying[number] + rng.randint(0, 1))
            self.clouds.append(Cloud(self, number, self.kind, hosts))
            self._lying_hosts += self.clouds[-1].hosts[: lying[number]]
        self._liars = [Byzantine(self, number) for number in byzantine]
        self._outages_left = quorum.t - len(byzantine)

    def _stored_course(self, clouds):
        """As a client counts."""
        ledger = self.empty_ledger(HashKeyring())
        for cloud in clouds:
            stored.admit(ledger, stored.batches(cloud.inspected.generation()))
        course = Course(self.phases, ledger)
        course.begin()
        self._check_course(course)
        return course

    def _damage_votes(self, cloud):
        folder = cloud.inspected.generation() / "votes"
        if folder.list():
            cloud.disk.damage(folder / self.world.rng.choice(folder.list()))
            self.weather.kill_master(cloud)

    def _cut_link(self, cloud):
        other = self.world.rng.choice([one for one in range(self.quorum.clouds) if one != cloud.number])
        seconds = 5000 if self._takes_outage() else self.weather.duration(3)
        self.world.fault("link cut", cloud, "from", other, round(seconds, 1))
        self.overlay.cut(cloud.number, other, seconds)

    def _lose_cloud(self, cloud):
        if not self._takes_outage():
            return
        if self.world.chance(0.5):
            self.world.fault("cloud lost", cloud)
            cloud.down = True
            cloud.master.kill()
        else:
            seconds = self.world.rng.uniform(5, 60)
            self.world.fault("cloud cut off", cloud, round(seconds, 1))
            for other in range(self.quorum.clouds):
                self.overlay.cut(cloud.number, other, seconds)

    def _takes_outage(self):
        self._outages_left -= 1
        return self._outages_left >= 0 or (self.weather.harsh and self.world.chance(0.3))
