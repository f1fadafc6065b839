"""Runs that need a larger job, or a more patient enemy, than the seeds draw."""

from newt_yarn.errors import ProgramError
from newt_yarn.options import Options
from newt_yarn.protocol.voting_pb2 import Beacon, Outcome
from tests.simulation import answers
from tests.simulation.byzantine import Byzantine
from tests.simulation.cloud import Cloud
from tests.simulation.mapreduce import MapReduceJob
from tests.simulation.run import simulate
from tests.simulation.world import World


class Scripted(MapReduceJob):
    """No faults but those of the test."""

    def __init__(self, monkeypatch, t, maps, reducers):
        plan = answers.plan_of(maps, [reducers])
        monkeypatch.setattr(answers, "plan_of", lambda *_: plan)
        super().__init__(World(0), t, t)
        self.options, self.bug, self.deterministic = Options(workers=2), None, True
        self.weather.harsh = False
        self.weather.clear()

    def _cast_parts(self):
        self.clouds = [Cloud(self, number, "mapreduce", 2) for number in range(self.quorum.t, self.quorum.clouds)]
        self._lying_hosts = []
        self._liars = [Miser(self, number) for number in range(self.quorum.t)]


class Miser(Byzantine):
    """Agrees on the maps, lies about the reduce, and keeps back one of the outputs that the standby asks for."""

    asked = None

    def __init__(self, job, number):
        super().__init__(job, number)
        self._states = [Beacon.WORKING]
        self._tricks = [self._agree_on_maps]

    def serves(self, root):
        first, self.asked = self.asked != self.world.now, self.world.now
        if first:
            self.world.fault("output withheld", self)
        return not first

    def _agree_on_maps(self, task, input_id):
        return (self._lie if self._job.tasks[task].is_reduce else self._agree)(task, input_id)


def test_a_cloud_cannot_wear_out_a_standby_by_withholding_one_output_at_a_time(monkeypatch):
    job = Scripted(monkeypatch, t=1, maps=60, reducers=1)
    job.run()
    assert job.world.fired["output withheld"] == 1
    assert job.clouds[-1].master.core.retries.executions == {60: 2}


def test_an_outcome_that_no_vote_can_hold_is_the_programs_error(monkeypatch):
    job = Scripted(monkeypatch, t=0, maps=1, reducers=0)
    monkeypatch.setattr(answers, "execute", lambda *_: (Outcome(form=bytes(70_000)).SerializeToString(), b""))
    assert "column names of map 0" in job._launch_and_wait()
    assert isinstance(job.clouds[0].verdict.error, ProgramError)


def test_a_standby_that_hears_of_the_end_before_the_votes_takes_no_container():
    assert not simulate(20892).failure
