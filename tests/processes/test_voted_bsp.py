"""Voted BSP among local clouds: silent corruption is caught, and costs one stretch."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import newt_yarn as newt
from tests.faults import undisturbed
from tests.processes.test_voting import per_cloud, processes_of
from tests.programs import Walk
from tests.support import ROOT, kill_all, newt_json, own_processes, shared_data, status_when, until
from tests.support import newt as newt_command
from tests.voted_programs import Flipped

VOTED = {"clouds": 3, "checkpoint_every": 5, "vote_timeout": 60, "spares": 0}
STRETCHES = 5


def assert_undisturbed(result):
    assert (result.values, list(result.records()), result.report["counters"]) == undisturbed(2)
    assert (result.report["state"], result.report["supersteps"], result.report["tasks"]) == ("finished", 21, STRETCHES)


def test_without_faults_no_state_crosses_clouds(transport):
    result = newt.run(Walk(), **VOTED, transport=transport)
    assert_undisturbed(result)
    report = result.report
    assert (report["executions"], report["disputes"], report["repair_bytes"]) == (2 * STRETCHES, 0, 0)
    assert per_cloud(report, "containers_requested") == [2, 2, 0]
    assert newt_json("verify", report["job_dir"])["tasks"] == STRETCHES
    assert not own_processes()


def test_without_voting_a_flipped_bit_changes_the_result(tmp_path):
    assert newt.run(Flipped(tmp_path)).values != undisturbed(2)[0]


@pytest.mark.parametrize(
    ("what", "at", "stretch"),
    [("state", 7, 1), ("constant", 12, 2), ("message", 3, 0), ("state", 20, 4), ("state and rank", 7, 1)],
)
def test_a_flipped_bit_is_outvoted(tmp_path, what, at, stretch):
    result = newt.run(Flipped(tmp_path, what, at), **VOTED)
    assert_undisturbed(result)
    (lost,) = result.report["lost_votes"]
    assert (lost["cloud"], lost["task"]) == (0, f"stretch {stretch}")
    assert 1 in lost["ranks"]
    assert per_cloud(result.report, "executions")[2] == 1
    assert result.report["recoveries"] == (what == "state and rank")
    if stretch == 4:  # it had no time to spread
        assert (lost["rank"], lost["host"]) == (1, (tmp_path / "flipped").read_text())


def test_on_mpi_within_one_cloud(tmp_path):
    result = newt.run(Flipped(tmp_path), faults=1, checkpoint_every=5, transport="mpi", spares=0)
    assert_undisturbed(result)
    assert result.report["disputes"] == 1


def test_without_repair_a_loser_computes_the_stretch_again(tmp_path):
    result = newt.run(Flipped(tmp_path, at=12), **VOTED, repair=False)
    assert_undisturbed(result)
    assert (result.report["disputes"], result.report["repair_bytes"]) == (1, 0)


def test_a_cloud_lost_for_good_and_a_restarted_master(tmp_path):
    handle = newt.submit(Walk(gate=tmp_path, held_attempts=9), **VOTED)
    status_when(handle, lambda status: status["checkpoint_superstep"] == 10, "two certificates")
    kill_all(processes_of(handle, 0))
    kill_all(processes_of(handle, 1)[1:])
    (tmp_path / "open").touch()
    result = handle.result()
    assert_undisturbed(result)
    assert per_cloud(result.report, "executions")[2] == 3


class Dawdles(Walk):
    def disturb(self, comm):
        Path(self.gate, f"{newt.context().cloud} at {comm.superstep}").touch()
        while newt.context().cloud == 1 and not Path(self.gate, "open").exists():
            time.sleep(0.01)


def test_a_replica_runs_only_so_far_ahead_and_a_stopped_job_resumes(tmp_path):
    handle = newt.submit(Dawdles(gate=tmp_path), **VOTED | {"checkpoint_every": 2})
    until((tmp_path / "0 at 11").exists, "the first cloud to run ahead")
    handle.cancel()
    assert not (tmp_path / "0 at 12").exists()
    (tmp_path / "open").touch()
    assert newt.resume(handle.job_dir).result().values == undisturbed(2)[0]


class ReadsTheClock(Walk):
    def disturb(self, comm):
        if (comm.rank, comm.superstep) == (1, 6):
            self.stamp = time.time()


def test_a_program_that_reads_the_clock_ends_undecided_and_check_finds_where():
    with pytest.raises(newt.UndecidedError, match=r"(?s)stretch 1 is undecided.*newt check") as raised:
        newt.run(ReadsTheClock(), **VOTED)
    shown = newt_command("check", raised.value.report["job_dir"], status=1).stdout
    assert shown.startswith("superstep 6 is not deterministic. On rank 1, self.stamp differs")
    assert newt_json("check", f"{ROOT}/tests/programs.py:Walk") == {
        "deterministic": True,
        "supersteps": 21,
        "difference": None,
    }


class FailsUnderOneHashSeed(newt.Program):
    @newt.step
    def start(self, comm):
        assert os.environ["PYTHONHASHSEED"] == "1" or comm.superstep < 2, "the second run's bug"
        return self.start


def test_check_shows_an_error_that_only_its_second_run_has():
    shown = newt_command("check", f"{__name__}:FailsUnderOneHashSeed", status=1, cwd=ROOT, timeout=100).stderr
    assert "the second run's bug" in shown


class HoldsAFrame(Walk):
    def disturb(self, comm):
        self.frame = pd.DataFrame({"a": [1]})


def test_state_that_is_more_than_data_is_an_early_error():
    with pytest.raises(newt.ProgramError, match=r"superstep 1: HoldsAFrame\.frame cannot be voted on"):
        newt.run(HoldsAFrame(), **VOTED)


def test_the_built_ins_give_certified_answers(tmp_path):
    matrix, points = shared_data("matrices/nos4.mtx"), shared_data("points/ruspini.tab")
    report = newt_json("cg", matrix, "--clouds", 3, "--output", tmp_path / "x.txt")
    assert (report["disputes"], report["result"]["residual"] < 1e-8) == (0, True)
    np.testing.assert_allclose(np.loadtxt(tmp_path / "x.txt"), 1, rtol=1e-5)
    assert newt_json("verify", report["job_dir"])["outputs"] == [str(tmp_path / "x.txt")]
    (tmp_path / "x.txt").write_text("1\n")
    newt_command("verify", report["job_dir"], status=1)
    report = newt_json("pam", points, "-k", 4, "--clouds", 3, "--checkpoint-every", 3)
    assert (sorted(report["result"]["medoids"]), report["disputes"]) == ([9, 31, 51, 69], 0)
    edges = shared_data("graphs/example-directed.e")
    assert (
        newt_json("pagerank", edges, "--output", tmp_path / "ranks", "--faults", 1, "--checkpoint-every", 3)["disputes"]
        == 0
    )
