"""Voted MapReduce on three real YARN clusters, each with its own HDFS."""

import os
import signal
from contextlib import contextmanager

import newt_yarn as newt
from newt_yarn.clusters import minicluster
from newt_yarn.storage import locate
from tests.jobs import Count, assert_right, started
from tests.processes.test_mapreduce import book_counts
from tests.support import ROOT, kill_all, newt_json, shared_data, status_when, tree, until
from tests.support import newt as newt_command
from tests.yarn.test_mapreduce import put

PATIENT = {"workers": 1, "vote_timeout": 120}


def test_a_lying_cloud_and_a_restarted_master_with_no_client_watching(three_clouds, gate, tmp_path):
    for conf in three_clouds.confs:
        put(shared_data("books"), "hdfs:///books", conf)
    job = Count(gate, hold=["map 4"], lie={0: ["map 1", "reduce 0"]})
    paths = {"input": "hdfs:///books", "output": "hdfs:///counts", "split_size": "300 KB", "reducers": 2}
    job_dir = newt.submit(job, on=three_clouds.on, **paths, **PATIENT).job_dir
    started(gate, "map 4", cloud=1)
    watcher = newt.attach(job_dir)
    met = status_when(watcher, lambda status: status["clouds"][1]["links"]["cloud0"] == "up", "the clouds to meet")
    os.kill(met["clouds"][1]["master"]["pid"], signal.SIGKILL)
    (gate / "open").touch()
    until(lambda: not any(map(three_clouds.applications, range(3))), "the job to end by itself", seconds=180)

    result = newt.attach(job_dir).result()
    assert dict(result.records()) == book_counts()
    assert [(lost["cloud"], lost["task"]) for lost in result.report["lost_votes"]] == [(0, "map 1"), (0, "reduce 0")]
    assert watcher.clouds[1].place.generation().number == 2
    outputs = [locate("hdfs:///counts", conf) for conf in three_clouds.confs[:2]]
    assert newt_json("verify", job_dir)["outputs"] == list(map(str, outputs))

    part = outputs[0] / "part-00001"
    right = part.read()
    part.delete()
    part.create([b"X" + right[1:]])
    assert "part-00001" in newt_command("verify", job_dir, status=1, cwd=ROOT).stderr
    assert newt.attach(job_dir).result().report["result"]["output"] == str(outputs[1])


def test_a_cloud_killed_midway_and_then_unreachable_at_submission(three_clouds, books, gate, tmp_path):
    paths = {"input": shared_data("books"), "output": tmp_path / "counts", "split_size": "300 KB"}
    handle = newt.submit(Count(gate, hold=["map 3"]), on=three_clouds.on, **paths, **PATIENT)
    started(gate, "map 3", cloud=0)
    status_when(handle, lambda status: status["phases"][0]["done"] == 3, "three certificates")
    with killed(three_clouds, "cloud0"):
        (gate / "open").touch()
        result = handle.result()
        assert dict(result.records()) == book_counts()
        assert result.report["clouds"][2]["executions"] > 0
        assert newt_json("verify", handle.job_dir)["outputs"] == [str(tmp_path / "counts")]

        options, expected = books
        result = newt.run(Count(), on=three_clouds.on, **options, **PATIENT)
        assert_right(result, expected, options["output"])
        assert [cloud["state"] for cloud in result.report["clouds"]] == ["unreachable", "finished", "finished"]


@contextmanager
def killed(clusters, cloud):
    """Every daemon and container of one cloud."""
    daemons = {name: one for name, one in minicluster.daemons(clusters.root).items() if name.startswith(f"{cloud}/")}
    kill_all([process for daemon in daemons.values() for process in tree(daemon.pid)])
    try:
        yield
    finally:
        for name in daemons:
            minicluster.start_daemon(clusters.root, name)
