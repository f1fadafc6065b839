"""Getting a job onto a cluster, or a prompt refusal."""

import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import tarfile

import pytest

import newt_yarn as newt
from newt_yarn.storage import locate
from tests.processes.test_shipping import ReadsFiles, write_files, write_project
from tests.programs import Walk
from tests.support import NEWT, ROOT, newt_json, until
from tests.support import newt as newt_command


def test_a_script_with_modules_beside_it(yarn, tmp_path):
    subprocess.run([sys.executable, write_project(tmp_path / "project"), "jobs/script", yarn.on], check=True)
    assert newt_json("status", "jobs/script", "--on", yarn.on)["result"] == [{"x": 70}] * 2


def test_files_and_inputs_are_uploaded_past_a_proxy_to_an_archived_environment(yarn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options, expected = write_files(tmp_path)
    (tmp_path / "python").write_text(f'#!/bin/sh\ntouch {tmp_path}/used\nexec {sys.executable} "$@"\n')
    (tmp_path / "python").chmod(0o755)
    with tarfile.open(tmp_path / "env.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "python", "bin/python")
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert newt.run(ReadsFiles(), ranks=1, on=yarn.on, environment="env.tar.gz", **options).values == [expected]
    assert (tmp_path / "used").exists()


def test_ctrl_c_leaves_the_job_running_and_a_failure_leaves_nothing(yarn, tmp_path):
    (tmp_path / "late.py").write_text(
        "from tests.programs import Walk\n"
        "class Late(Walk):\n"
        "    def disturb(self, comm):\n"
        "        super().disturb(comm)\n"
        "        print('step', comm.superstep)\n"
        "        assert comm.superstep < 15, 'too far'\n"
    )
    command = ["run", f"{tmp_path}/late.py:Late", "--arg", f"gate={tmp_path}", "--on", "yarn", "--job-dir", "late"]
    shell = ["bash", "-c", '. "$0" && exec "$@"', yarn.root / "env.sh", *NEWT, *command]
    with subprocess.Popen(shell, stderr=subprocess.PIPE, text=True, cwd=ROOT, start_new_session=True) as client:
        until((tmp_path / "held-0").exists, "superstep 12")
        os.killpg(client.pid, signal.SIGINT)
        job_dir = client.communicate()[1].partition("Follow it: newt attach ")[2].split()[0]
    assert len(yarn.applications()) == 1
    (tmp_path / "open").touch()
    attached = newt_command("attach", job_dir, "--json", status=1)
    assert "[rank 1] step 3" in attached.stderr
    assert "AssertionError: too far" in json.loads(attached.stdout)["error"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"queue": "nowhere"}, "no queue 'nowhere'; its queues are .*small"),
        ({"memory": "10 GiB"}, "10240.*8192"),
        ({"ranks": 40}, "needs 40 containers of 2 GiB, but the cluster's 2 nodes, of at most 16 GiB, hold 16"),
        ({"ranks": 4, "queue": "small"}, "needs 4 containers of 2 GiB .* queue 'small' may use only 3.2 GiB"),
    ],
)
def test_a_job_that_could_never_run_is_refused_with_the_numbers(yarn, options, complaint):
    with pytest.raises(newt.ClusterError, match=complaint):
        newt.submit(Walk(), on=yarn.on, job_dir="refused", **options)
    assert not locate(f"hdfs:///user/{getpass.getuser()}/refused", yarn.confs[0]).exists()


def test_too_few_containers_ever_granted(yarn):
    """Four would fit, if the master did not need room too."""
    with pytest.raises(newt.ClusterError, match=r"needs 4 containers of 8 GiB.* 3 were granted"):
        newt.run(Walk(), on=yarn.on, ranks=4, memory="8 GiB", allocation_timeout=10)


def test_a_node_without_the_interpreter(yarn):
    with pytest.raises(newt.ClusterError, match=r"no Python at /nowhere/python .*newt pack --with-python"):
        newt.run(Walk(), on=yarn.on, environment="/nowhere/python")


class Greedy(Walk):
    """Holds its ballast until YARN notices, unless the file `sated` exists."""

    sated = None

    def disturb(self, comm):
        import time

        if (comm.rank, comm.superstep) == (1, 7):
            ballast = b"x" * 700_000_000
            time.sleep(0 if self.sated.exists() else 60)
            del ballast


def test_a_job_that_outgrows_its_containers_goes_on_with_more_memory(yarn, tmp_path):
    program = Greedy()
    program.sated = tmp_path / "sated"
    handle = newt.submit(program, on=yarn.on, memory="512 MiB", checkpoint_every=5)
    with pytest.raises(newt.ClusterError, match=r"(?s)memory.*--memory"):
        handle.result()
    program.sated.touch()
    assert newt.resume(handle.job_dir, memory="2 GiB").result().report["supersteps"] == 21


def test_an_unreachable_cluster_fails_at_once(tmp_path, isolated):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        settings = {"fs.defaultFS": f"hdfs://{address}", "yarn.resourcemanager.address": address}
        entries = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items())
        (tmp_path / "core-site.xml").write_text(f"<configuration>{entries}</configuration>")
        (tmp_path / "clusters.yaml").write_text("clusters: [{name: down, hadoop_conf: .}]")
        with pytest.raises(newt.ClusterError, match=address):
            newt.run(Walk(), on=tmp_path / "clusters.yaml")
