"""A faulty cloud. It has its own key, sees all that honest masters know, and colludes with every other liar."""

from newt_yarn.protocol.voting_pb2 import Beacon, Bundle, News, Outcome, Signed, Vote
from newt_yarn.voting.keys import BEACON, VOTE
from newt_yarn.voting.ledger import bundle_of
from tests.simulation import answers
from tests.simulation.cloud import TICK_S
from tests.simulation.keys import HashKeyring
from tests.simulation.world import Process


class Byzantine(Process):
    def __init__(self, job, number):
        super().__init__(job.world, f"liar {number}")
        self.number = number
        self._job = job
        self._keyring = HashKeyring(number)
        self._links = []
        self._counter = 0
        tricks = [self._agree, self._agree, self._lie, self._lie, self._flood, self._claim_a_bug, self._impersonate]
        tricks += [self._forge_certificate, self._vote_on_other_input, self._relay, self._talk_nonsense]
        self._tricks = job.world.rng.sample(tricks, job.world.rng.randint(0, 3))
        self._states = job.world.rng.sample([Beacon.WORKING] * 3 + [Beacon.RETIRED, Beacon.DONE], 2)
        self._generosity = job.world.rng.choice([0.0, 0.5, 1.0])
        job.overlay.announce(self, self.beacon(), 0.0)
        self.after(TICK_S, self._tick)

    def accept(self, link, cloud, request):
        if link not in self._links:
            self._links.append(link)
        return _Lies(self, next(one.master for one in self._job.clouds if one.number == cloud))

    def serves(self, root):
        return self.world.chance(self._generosity)

    def read_part(self, file):
        task = int(file.name.removeprefix("part-"))
        return self._job.truth[task][1] if self.world.chance(self._generosity) else bytes(file.length)

    def wake_listeners(self):
        for link in self._links:
            link.wake()

    def beacon(self):
        self._counter += 1
        state = self.world.rng.choice(self._states)
        beacon = Beacon(launch=self._job.launch, counter=self._counter, address=self.name, state=state, reason="no")
        return self._keyring.sign(BEACON, beacon.SerializeToString())

    def bundles(self, task, input_id):
        """Each peer is told something else."""
        if not self._tricks:
            self.world.fault("vote withheld", self, task)
            return []
        trick = self.world.rng.choice(self._tricks)
        self.world.fault(f"Byzantine {trick.__name__.strip('_').replace('_', ' ')}", self, task)
        return [Bundle(votes=votes) for votes in trick(task, input_id)]

    def _tick(self):
        self.after(TICK_S, self._tick)
        self.wake_listeners()

    def _vote(self, task, input_id, outcome, host=0, keyring=None):
        seconds = self.world.rng.choice([0.1, 1e30, -1.0, float("nan")])
        vote = Vote(task=task, input=input_id, launch=self._job.launch, host=f"liar{host}", outcome=outcome)
        vote.seconds, vote.detail = seconds, "a liar's words"
        return (keyring or self._keyring).sign(VOTE, vote.SerializeToString())

    def _wrong(self, task):
        return self._job.answer(task, answers.WRONG)[0]

    def _from_each_host(self, task, input_id, outcome, hosts=None):
        return [[self._vote(task, input_id, outcome, host)] for host in range(hosts or self._job.quorum.cap)]

    def _agree(self, task, input_id):
        return self._from_each_host(task, input_id, answers.BUG if task == self._job.bug else self._job.truth[task][0])

    def _lie(self, task, input_id):
        return self._from_each_host(task, input_id, self._wrong(task), self._job.quorum.f + 1)

    def _claim_a_bug(self, task, input_id):
        return self._from_each_host(task, input_id, answers.BUG)

    def _flood(self, task, input_id):
        """It fills its room in the peer's ledger, which must still take a certificate with its good vote."""
        outcomes = [Outcome(root=bytes([index])).SerializeToString() for index in range(2 * self._job.quorum.attempts)]
        return [[self._vote(task, input_id, outcome)] for outcome in outcomes] + self._agree(task, input_id)

    def _as_others(self, task, input_id):
        """Wrong votes in every cloud's name: with its own signature, or with theirs from another job."""
        quorum, votes = self._job.quorum, []
        for index in range(quorum.f + 1):
            cloud = index % quorum.clouds
            keyring = HashKeyring(cloud, b"another job") if self.world.chance(0.5) else None
            votes.append(self._vote(task, input_id, self._wrong(task), index, keyring))
            votes[-1].cloud = cloud
        return votes

    def _impersonate(self, task, input_id):
        return [[vote] for vote in self._as_others(task, input_id)]

    def _forge_certificate(self, task, input_id):
        own = [vote for (vote,) in self._lie(task, input_id)]
        return [self.world.rng.choice([own, self._as_others(task, input_id)])]

    def _vote_on_other_input(self, task, input_id):
        return self._from_each_host(task, b"other", self._wrong(task))

    def _relay(self, task, input_id):
        """Genuine votes, some dropped, some twice, in any order, and padded with fields that nobody knows."""
        masters = [cloud.master for cloud in self._job.clouds if cloud.master]
        known = [bundle_of(ballots).votes for master in masters for ballots, _ in master.voter.ledger.log]
        return [list(map(_padded, votes)) for votes in self.world.rng.choices(known, k=4)] if known else []

    def _talk_nonsense(self, task, input_id):
        garbage = self._keyring.sign(VOTE, self.world.rng.randbytes(9))
        nonsense = [[], [garbage], [self._vote(10**6, b"", b"")], [self._vote(task, input_id, b"\xff")]]
        return [self.world.rng.choice(nonsense)]


class _Lies:
    """Takes the place of a Feed."""

    def __init__(self, liar, listener):
        self._liar = liar
        self._listener = listener
        self._told = set()
        self._beacon_at = 0.0

    def next(self):
        liar, course = self._liar, self._listener.voter.course
        tasks = sorted(course.undecided - self._told)
        if not tasks and liar.world.now < self._beacon_at:
            return None
        self._told.update(tasks)
        self._beacon_at = liar.world.now + TICK_S / 2
        bundles = [bundle for task in tasks for bundle in liar.bundles(task, course.input_of(task))]
        return News(beacons=[liar.beacon()], bundles=bundles)


def _padded(signed):
    return Signed.FromString(signed.SerializeToString() + b"\xfa\x01\x80\x20" + bytes(4096))
