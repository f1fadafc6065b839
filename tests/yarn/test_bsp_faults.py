"""Lost processes and nodes on real YARN, with checkpoints on real HDFS."""

import os
import signal

import psutil

import newt_yarn as newt
from newt_yarn.clusters import minicluster
from tests.faults import assert_undisturbed, held
from tests.support import alive, container_of, kill_all, signal_all, status_when, tree, until


def recovered(gate, attempt):
    until((gate / f"held-{attempt}").exists, f"recovery {attempt}", seconds=120)


def test_one_job_loses_a_rank_a_container_its_master_and_the_masters_container(yarn, tmp_path):
    handle = held(tmp_path, on=yarn.on, held_attempts=4)
    os.kill(container_of(handle, 1)["rank_pid"], signal.SIGKILL)
    recovered(tmp_path, 1)

    status_when(handle, lambda status: len(status["containers"]) == 3, "the spare")
    spare = container_of(handle, None)
    kill_all(tree(container_of(handle, 0)["pid"]))
    recovered(tmp_path, 2)
    assert container_of(handle, 0)["pid"] == spare["pid"]

    os.kill(handle.status()["master"]["pid"], signal.SIGKILL)
    recovered(tmp_path, 3)

    jvm = next(above for above in psutil.Process(handle.status()["master"]["pid"]).parents() if above.name() == "java")
    kill_all(tree(jvm.pid))
    assert_undisturbed(handle.result(), recoveries=4)
    assert handle.logs().endswith("going on from the checkpoint at superstep 10\n")


def test_an_mpi_job_survives_a_killed_container(yarn, tmp_path):
    handle = held(tmp_path, on=yarn.on, transport="mpi")
    kill_all(tree(container_of(handle, 1)["pid"]))
    assert_undisturbed(handle.result(), recoveries=1)


def held_off_the_masters_node(yarn, gate):
    """A held job, and a node that runs a rank but not the master. YARN chooses, so ranks are moved until one does."""
    handle = held(gate, on=yarn.on, held_attempts=100, spares=0)
    for attempt in range(8):
        status = handle.status()
        nodes = {yarn.node_of(container["pid"]) for container in status["containers"]}
        if others := nodes - {yarn.node_of(status["master"]["pid"])}:
            return handle, minicluster.daemons(yarn.root), others.pop(), attempt
        kill_all(tree(container_of(handle, 1)["pid"]))
        recovered(gate, attempt + 1)
    raise AssertionError("YARN put every container on one node")


def test_a_killed_node_manager_with_its_containers(yarn, tmp_path):
    handle, daemons, node, attempt = held_off_the_masters_node(yarn, tmp_path)
    kill_all(tree(daemons[node].pid))
    try:
        recovered(tmp_path, attempt + 1)
        (tmp_path / "open").touch()
        assert_undisturbed(handle.result(), recoveries=attempt + 1)
    finally:
        minicluster.start_daemon(yarn.root, node)


def test_a_frozen_node_is_left_behind_and_its_container_wakes_harmlessly(yarn, tmp_path):
    """With its NodeManager frozen too, YARN cannot kill the container."""
    handle, daemons, node, attempt = held_off_the_masters_node(yarn, tmp_path)
    frozen = tree(daemons[node].pid)
    signal_all(frozen, signal.SIGSTOP)
    try:
        recovered(tmp_path, attempt + 1)
        assert all(map(alive, frozen))
    finally:
        signal_all(frozen, signal.SIGCONT)
    (tmp_path / "open").touch()
    assert_undisturbed(handle.result(), recoveries=attempt + 1)
    assert "was lost: it was silent" in handle.logs()


def test_a_cancelled_job_resumes_from_hdfs(yarn, tmp_path):
    handle = held(tmp_path, on=yarn.on, job_dir="jobs/it's 100% $odd + é[1]")
    newt.attach(handle.job_dir).cancel()
    yarn.assert_idle()
    assert handle.status()["state"] == "cancelled"
    assert_undisturbed(newt.resume(handle.job_dir).result(), recoveries=1)
