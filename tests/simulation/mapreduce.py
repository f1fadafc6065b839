"""A MapReduce job in 2t + 1 clouds, and what must hold of it.

- No honest master ever holds a wrong certificate, or keeps more of a cloud's votes than the limit.
- An output folder is whole and right from the moment that it exists.
- While nothing goes wrong, or only one link is cut, a standby runs nothing and no task runs more than f + 1 times.
- When all have ended, a client finds every certificate and the output in the honest clouds' storage.
"""

from collections import Counter

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce import parts
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.options import Options
from newt_yarn.protocol.voting_pb2 import Outcome
from tests.simulation import answers
from tests.simulation.mapreduce_master import OUTPUT, MapReduceMaster
from tests.simulation.voted_job import VotedJob
from tests.simulation.weather import Weather
from tests.simulation.workers import Worker
from tests.simulation.world import require

_CHAINS = ([1], [1], [2], [2], [0], [1, 0], [0, 1], [2, 1])
_MOODS = (b"", b"a", b"b")


class MapReduceJob(VotedJob):
    kind = "mapreduce"
    new_container = Worker

    def __init__(self, world, t, f):
        super().__init__(world, t, f)
        rng = world.rng
        self.plan = answers.plan_of(rng.randint(1, 2 if t else 4), rng.choice(_CHAINS))
        self.tasks = Tasks(self.plan)
        self.phases, self.task_count = self.tasks.phases, len(self.tasks)
        self.options = Options(workers=rng.randint(1, 2 if t else 3), repair=world.chance(0.7))
        self.bug = rng.randrange(len(self.tasks)) if world.chance(0.04) else None
        self.deterministic = f > 0 or world.chance(0.5)
        self.workers = {}
        self.truth = []
        for task in range(len(self.tasks)):
            self.truth.append(self.answer(task, answers.RIGHT))
        self.weather = Weather(self, (2 + len(self.tasks)) * (f + 1) * (1 + 2 * t))
        self._cast_parts()
        self._lies = Counter()

    def describe(self):
        stages = [(stage.maps, stage.reducers) for stage in self.plan.stages]
        return (
            f"MapReduce {stages}, {self.quorum}, workers={self.options.workers}, repair={self.options.repair}, "
            f"deterministic={self.deterministic}, bug in {self.bug}, Byzantine {[one.number for one in self._liars]}, "
            f"lying {self._lying_hosts} among {[len(cloud.hosts) for cloud in self.clouds]},"
        )

    def new_master(self, cloud, generation):
        return MapReduceMaster(cloud, generation)

    def faults(self):
        local = [self._lose_output, self._damage_part, self._damage_votes, self._slow_down]
        return local + [self._cut_link, self._lose_cloud] * (2 if self.quorum.t else 0)

    def answer(self, task, variant, outcomes=None):
        """What a task makes of these outcomes, by default the true ones."""
        about = self.tasks[task]
        read = [outcomes[one].outcome if outcomes else self.truth[one][0] for one in about.reads]
        inputs = tuple(answers.value_of(Outcome.FromString(outcome)) for outcome in read)
        return answers.execute(task, about.writes_part, inputs, variant)

    def variant(self, worker, task):
        """In mild weather a host's lie is a passing one."""
        if not self.deterministic:
            return self.world.rng.choice(_MOODS)
        may_lie = not self.weather.calm and (self.weather.harsh or not self._lies[task])
        if worker.host in self._lying_hosts and may_lie and self.world.chance(0.7):
            self._lies[task] += 1
            self.world.fault("host lied", worker, task)
            return answers.WRONG
        return answers.RIGHT

    def check_output(self, cloud):
        """Gives whether the cloud has published."""
        folder = cloud.disk.path(OUTPUT, faulty=False)
        if not folder.exists():
            return False
        course = None if self.deterministic else self._stored_course([cloud])
        right = {parts.SUCCESS: b""}
        for task in self.tasks.phases[-1].tasks:
            if self.deterministic:
                right[f"part-{task:05}"] = self.truth[task][1]
            else:
                require(task in course.certified, "the output was published without its certificates")
                made = (self.answer(task, mood, course.certified) for mood in _MOODS)
                right[f"part-{task:05}"] = next(data for one, data in made if one == course.certified[task].outcome)
        require(folder.node() == right, f"{cloud} has published a wrong output")
        return True

    def trouble(self):
        ended = [cloud for cloud in self.clouds if cloud.verdict]
        errors = [cloud.verdict.error for cloud in ended if cloud.verdict.error]
        if self.bug is not None and any(
            isinstance(error, ProgramError) and "the bug" in str(error) for error in errors
        ):
            return ""
        if any([self.check_output(cloud) for cloud in self.clouds if not cloud.down]):  # noqa: C419 (all are checked)
            self._check_cost()
            if self._stored_course(self.clouds).complete and len(errors) < len(ended):
                return ""
        return "; ".join(f"{type(error).__name__}: {error}" for error in errors) or "no cloud has the output"

    def _check_course(self, course):
        for task, certificate in course.certified.items():
            if self.deterministic or task == self.bug:
                right = certificate.outcome == (answers.BUG if task == self.bug else self.truth[task][0])
            else:
                right = any(certificate.outcome == self.answer(task, mood, course.certified)[0] for mood in _MOODS)
            require(right, f"{self.tasks.name(task)} has a wrong certificate")

    def _check_cost(self):
        if self._liars or self.world.fired not in (Counter(), Counter(["link cut"])):
            return
        for cloud in self.clouds:
            executions, share = cloud.master.core.retries.executions.total(), self.quorum.share(cloud.number)
            require(share or not cloud.master.containers, f"{cloud} is a standby, and took containers for no reason")
            require(executions <= share * len(self.tasks), f"{cloud} ran {executions} executions for no reason")

    def _lose_output(self, cloud):
        if (worker := self.weather.some_container(cloud)) and worker.outputs:
            self.world.fault("map output lost", worker)
            worker.outputs.remove(self.world.rng.choice(sorted(worker.outputs)))

    def _damage_part(self, cloud):
        """A plain job's master checks only lengths, and leaves the rest to the client."""
        folder = cloud.inspected.generation() / "parts"
        if names := [name for name in folder.list() if not name.startswith(".")]:
            cloud.disk.damage(folder / self.world.rng.choice(names), keep_length=self.quorum.f > 0)

    def _damage_votes(self, cloud):
        """A master that loses votes does their work again, which only a deterministic job survives once it is out."""
        if self.deterministic:
            super()._damage_votes(cloud)

    def _slow_down(self, cloud):
        if worker := self.weather.some_container(cloud):
            worker.slow_s = self.weather.duration(15)
            self.world.fault("worker slowed", worker, round(worker.slow_s, 1))
