"""Programs that fail, stall or misbehave."""

import ctypes
import os
import subprocess
import time
from pathlib import Path

import pytest

import newt_yarn as newt
from tests.faults import assert_undisturbed
from tests.programs import Walk
from tests.support import own_processes


class Raises(Walk):
    def disturb(self, comm):
        if (comm.rank, comm.superstep) == (1, 7):
            return {}["missing"]
        return None


def test_an_exception_is_retried_once_and_shown_with_the_users_traceback_first(transport):
    with pytest.raises(newt.ProgramError) as raised:
        newt.run(Raises(), ranks=3, checkpoint_every=5, transport=transport)
    lines = str(raised.value).splitlines()
    assert lines[0] == "Traceback (most recent call last):"
    assert lines[1].startswith(f'  File "{Path(__file__).parent.parent / "programs.py"}"')
    assert lines[-2:] == ["KeyError: 'missing'", "(in rank 1 at label 'walk' in superstep 7)"]
    assert 'return {}["missing"]' in str(raised.value)
    assert (raised.value.report["state"], raised.value.report["recoveries"]) == ("failed", 1)
    assert not own_processes()


class RaisesOnce(Walk):
    def disturb(self, comm):
        if comm.superstep == 7 and newt.context().attempt == 0:
            raise OSError("a passing glitch")


def test_an_exception_that_does_not_repeat_is_survived():
    assert_undisturbed(newt.run(RaisesOnce(), checkpoint_every=5), recoveries=1)


class Crashes(Walk):
    def disturb(self, comm):
        if (comm.rank, comm.superstep) == (1, 7):
            ctypes.string_at(0)


def test_a_program_that_dies_at_the_same_place_ends():
    """It passes a checkpoint on the way each time, which must not renew its budget."""
    with pytest.raises(
        newt.ProgramError, match=r"(?s)rank 1 in superstep 7 was killed by SIGSEGV.*in disturb.*9 times"
    ):
        newt.run(Crashes(), checkpoint_every=3)


class Hangs(Walk):
    def disturb(self, comm):
        if (comm.rank, comm.superstep) == (1, 3):
            time.sleep(1000)


def test_a_step_timeout_names_the_rank_and_dumps_its_stack():
    handle = newt.submit(Hangs(), step_timeout=0.5)
    with pytest.raises(newt.ProgramError, match="rank 1 is still computing superstep 3"):
        handle.result()
    assert "in disturb" in handle.logs(rank=1)


class HoldsTheGil(Walk):
    def disturb(self, comm):
        if (comm.rank, comm.superstep) == (1, 3):
            ctypes.PyDLL(None).sleep(22)


def test_a_step_that_holds_the_gil_is_not_taken_for_dead():
    assert_undisturbed(newt.run(HoldsTheGil()), recoveries=0)


class LeavesADaemon(newt.Program):
    @newt.step
    def start(self, comm):
        subprocess.run("setsid sleep 1000 &", shell=True, check=True)
        return newt.done()


def test_what_a_step_starts_ends_with_the_job():
    assert newt.run(LeavesADaemon()).values == [None, None]
    assert not own_processes()


class Refuses(newt.Program):
    @newt.step
    def start(self, comm):
        raise newt.InputError("row 3 is empty")


def test_bad_input_is_not_retried():
    with pytest.raises(newt.InputError, match=r"^row 3 is empty$") as raised:
        newt.run(Refuses())
    assert raised.value.report["recoveries"] == 0


def test_a_missing_mpi_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("MPI4PY_LIBMPI", os.fspath(tmp_path / "libmpi.so"))
    with pytest.raises(newt.ClusterError, match="pip install mpi4py mpich"):
        newt.run(Walk(), transport="mpi")
