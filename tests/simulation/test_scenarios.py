"""Runs that need a larger job, or a more patient enemy, than the seeds draw."""

import pytest

from newt_yarn.errors import ProgramError
from newt_yarn.options import Options
from newt_yarn.protocol.voting_pb2 import Beacon, Outcome
from tests.simulation import answers
from tests.simulation.byzantine import Byzantine
from tests.simulation.cloud import Cloud
from tests.simulation.mapreduce import MapReduceJob
from tests.simulation.run import simulate
from tests.simulation.voted_bsp import VotedBspJob
from tests.simulation.voted_ranks import EVERY, VotedRank, flipped
from tests.simulation.workers import Worker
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


class Preempted(Worker):
    def act(self, command):
        if not (command.HasField("run") and self.is_preempted()):
            super().act(command)


def test_preemption_costs_a_task_none_of_its_tries(monkeypatch):
    job = Scripted(monkeypatch, t=0, maps=1, reducers=0)
    job.new_container, job.clouds[0].preemptions = Preempted, 50
    job.run()
    assert job.world.fired["container preempted"] == 50


class UnevenRank(VotedRank):
    def join(self):
        if self.host in self.job.full_hosts:
            self.world.fault("launch failed", self)
            self.exit()
        else:
            super().join()

    def _compute(self, until):
        if delay_s := self.job.slow_hosts.get(self.host, 0):
            self.world.fault("rank slowed", self)
        self.later(delay_s, super()._compute, until)


class OneCluster(VotedBspJob):
    """A voted BSP job of six stretches on these hosts, with f = 1, and no faults but theirs."""

    new_container = UnevenRank

    def __init__(self, hosts, slow_hosts=None, full_hosts=(), bad_hosts=()):
        self.slow_hosts, self.full_hosts, self.bad_hosts = slow_hosts or {}, full_hosts, bad_hosts
        super().__init__(World(0), 0, 1)
        self.length, self.supersteps, self.bug, self.clock, self._flips = 6, 6 * EVERY, None, None, {}
        self._work_out_the_truth()
        self.clouds[0].hosts = list(hosts)
        self.weather.harsh = False
        self.weather.clear()

    def disturbed(self, container, rank, stretch, memory):
        if container.host not in self.bad_hosts:
            return memory
        self.world.fault("host lied", container)
        self._disturbed.add((0, stretch))
        return flipped(memory, "state", 0)


def test_in_one_cluster_a_slow_replica_is_replaced_after_one_timeout():
    job = OneCluster("abc", slow_hosts={"b": 10_000})
    job.run()
    assert job.world.fired["rank slowed"] == job.options.ranks
    assert sum("is late" in line for line in job.world.history()) == 1
    assert job.executions.total() == 2 * job.length


def test_a_backup_that_cannot_start_does_not_end_the_job():
    job = OneCluster("abc", slow_hosts={"b": 50}, full_hosts="c")
    job.run()
    assert any("goes on without replica 2" in line for line in job.world.history())


@pytest.mark.parametrize("later_hosts", ["bca", "cab"])
def test_a_bad_host_cannot_second_its_own_vote_after_a_resumption(later_hosts):
    job = OneCluster("ab", bad_hosts="a")
    assert "stretch 0 is undecided" in job._launch_and_wait()
    job.launch, job.clouds[0].hosts = 2, list(later_hosts)
    assert job._launch_and_wait() == ""
    assert job.world.fired["host lied"]
