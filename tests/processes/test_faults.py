"""Lost processes. Each job must end as if nothing had happened."""

import os
import signal
from pathlib import Path

import psutil
import pytest

import newt_yarn as newt
from tests.faults import assert_undisturbed, held
from tests.programs import DiesWhileRestoring, DiesWhileWriting, Walk
from tests.support import alive, container_of, kill_all, newt_json, own_processes, signal_all, status_when, tree, until


@pytest.mark.parametrize("ranks", [1, 3])
def test_an_undisturbed_job_has_the_bits_of_an_inline_one(transport, ranks):
    result = newt.run(Walk(), ranks=ranks, transport=transport, checkpoint_every=5)
    assert_undisturbed(result, recoveries=0)
    assert result.report["checkpoints"] == 4


def test_a_killed_rank_keeps_its_container(tmp_path, transport):
    handle = held(tmp_path, transport=transport, held_attempts=2)
    before = container_of(handle, 1)
    os.kill(before["rank_pid"], signal.SIGKILL)
    until((tmp_path / "held-1").exists, "the recovery")
    assert container_of(handle, 1)["pid"] == before["pid"]
    (tmp_path / "open").touch()
    assert_undisturbed(handle.result(), recoveries=1)
    assert "was killed by SIGKILL\n[newt] going on from the checkpoint at superstep 10" in handle.logs()


def test_a_killed_container_is_replaced_by_the_spare(tmp_path, transport):
    handle = held(tmp_path, transport=transport, held_attempts=2)
    status_when(handle, lambda status: len(status["containers"]) == 3, "the spare")
    spare = container_of(handle, None)
    kill_all(tree(container_of(handle, 1)["pid"]))
    until((tmp_path / "held-1").exists, "the recovery")
    assert container_of(handle, 1)["pid"] == spare["pid"]
    (tmp_path / "open").touch()
    assert_undisturbed(handle.result(), recoveries=1)


def test_no_rank_outlives_its_agent(tmp_path, transport):
    handle = held(tmp_path, transport=transport, spares=0)
    container = container_of(handle, 0)
    rank = psutil.Process(container["rank_pid"])
    os.kill(container["pid"], signal.SIGKILL)
    until(lambda: not alive(rank), "the rank to die", seconds=2)
    assert_undisturbed(handle.result(), recoveries=1)


def test_a_killed_master_is_started_again(tmp_path, transport):
    handle = held(tmp_path, transport=transport)
    os.kill(handle.status()["master"]["pid"], signal.SIGKILL)
    assert_undisturbed(handle.result(), recoveries=1)
    assert "a new master has taken over\n[newt] going on from the checkpoint at superstep 10" in handle.logs()


def test_a_frozen_container_is_replaced_and_does_no_harm_when_it_wakes(tmp_path, transport):
    handle = held(tmp_path, transport=transport, held_attempts=2)
    frozen = tree(container_of(handle, 0)["pid"])
    signal_all(frozen, signal.SIGSTOP)
    status_when(handle, lambda status: frozen[0].pid not in [one["pid"] for one in status["containers"]], "its loss")
    assert alive(frozen[0])
    (tmp_path / "open").touch()
    signal_all(frozen, signal.SIGCONT)
    assert_undisturbed(handle.result(), recoveries=1)
    assert "was lost: it was silent" in handle.logs()


def test_a_frozen_rank_is_replaced(tmp_path):
    handle = held(tmp_path, transport="mpi")
    os.kill(container_of(handle, 1)["rank_pid"], signal.SIGSTOP)
    assert_undisturbed(handle.result(), recoveries=1)
    assert "rank 1 was stopped" in handle.logs()


def test_a_second_loss_during_recovery(tmp_path, transport):
    handle = held(tmp_path, DiesWhileRestoring, transport=transport)
    os.kill(container_of(handle, 0)["rank_pid"], signal.SIGKILL)
    assert_undisturbed(handle.result(), recoveries=2)


def test_a_loss_during_a_checkpoint_write(tmp_path, transport):
    job_dir = tmp_path / "job"
    handle = newt.submit(DiesWhileWriting(job_dir), job_dir=job_dir, checkpoint_every=5, transport=transport)
    assert_undisturbed(handle.result(), recoveries=1)
    assert "going on from the checkpoint at superstep 5" in handle.logs()


def test_resume_after_every_process_was_killed(tmp_path, transport):
    handle = held(tmp_path, transport=transport)
    kill_all(own_processes())
    until(lambda: not own_processes(), "all processes to die")
    status = newt_json("status", handle.job_dir)
    assert (status["state"], status["checkpoint_superstep"]) == ("interrupted", 10)
    assert newt_json("resume", handle.job_dir)["recoveries"] == 1
    assert_undisturbed(newt.attach(handle.job_dir).result(), recoveries=1)


def test_a_paused_master_that_wakes_can_neither_commit_nor_delete(tmp_path):
    first = held(tmp_path, held_attempts=2)
    master = psutil.Process(first.status()["master"]["pid"])
    old = tree(master.ppid())
    signal_all(old, signal.SIGSTOP)
    second = newt.resume(first.job_dir)
    until((tmp_path / "held-1").exists, "the new master's ranks")
    new = tree(psutil.Process(second.status()["master"]["pid"]).ppid())
    signal_all(new, signal.SIGSTOP)
    stored = {path: path.stat().st_size for path in Path(first.job_dir).glob("gen-*/**/*")}

    (tmp_path / "open").touch()  # the old ranks run on, to their next checkpoint
    signal_all(old, signal.SIGCONT)
    until(lambda: not any(map(alive, old)), "the old master to find the fence")
    assert {path: path.stat().st_size for path in Path(first.job_dir).glob("gen-*/**/*")} == stored
    signal_all(new, signal.SIGCONT)
    assert_undisturbed(second.result(), recoveries=1)
