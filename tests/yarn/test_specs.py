"""Jobs that Skein's own command submits: from `newt spec`, and from the files in yarn-specs/."""

import getpass
import io
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import yaml
from msgspec.structs import replace

import newt_yarn as newt
from newt_yarn.cli.loading import load_class
from newt_yarn.client.certified import federation
from newt_yarn.clusters import config
from newt_yarn.clusters.skein_support import skein
from newt_yarn.storage import documents, locate
from tests.faults import undisturbed
from tests.jobs import read_text
from tests.programs import Walk
from tests.support import ROOT, kill_all, marked_processes, newt_json, own_processes, until
from tests.support import newt as newt_command
from tests.yarn.conftest import stock_skein

pytestmark = pytest.mark.timeout(480)

HOME = f"hdfs:///user/{getpass.getuser()}"


def skein_command(cluster, *arguments, cloud=0):
    conf = Path(cluster.confs[cloud])
    shell = os.environ | {"HADOOP_CONF_DIR": str(conf), "PATH": f"{conf.parent}/bin:{os.environ['PATH']}"}
    shell["SKEIN_DRIVER_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    command = [*stock_skein(), "application", *map(str, arguments)]
    return subprocess.check_output(command, env=shell, text=True).split()[-1]


def ending(cluster, application):
    """YARN's account of an application, once it has ended."""
    until(lambda: application not in [one["id"] for one in cluster.applications()], f"{application} to end", 180)
    return next(one for one in cluster.applications(states="FINISHED,FAILED,KILLED") if one["id"] == application)


@pytest.fixture
def checkout(tmp_path):
    """The committed specs and examples, beside an archive that stands for this Python, which is quicker to unpack."""
    for folder in ("yarn-specs", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n'.encode()
    with tarfile.open(tmp_path / "environment.tar.gz", "w:gz") as archive:
        entry = tarfile.TarInfo("bin/python")
        entry.size, entry.mode = len(script), 0o755
        archive.addfile(entry, io.BytesIO(script))
    return tmp_path


def edited(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return path


def plate():
    return np.vstack(newt.run(load_class(f"{ROOT}/examples/heat.py:Heat")(64, 200), ranks=2, inline=True).values)


def test_a_printed_spec_is_submitted_once_and_its_job_cancelled_and_resumed(yarn, tmp_path, gate):
    name = "it's $(a name)\nqueue: x"
    flags = ["--arg", f"gate={gate}", "--checkpoint-every", 5, "--spares", 0, "--name", name, "--job-dir", "staged"]
    printed = newt_command("spec", "run", "tests.programs:Walk", *flags, "--on", yarn.on, cwd=ROOT).stdout
    (tmp_path / "spec.yaml").write_text(printed)
    assert yaml.safe_load(printed)["name"] == name
    assert "BEGIN" not in printed
    assert not yarn.applications()
    handle = newt.attach("staged", on=yarn.on)
    assert handle.status()["phase"] == "staged"

    first = skein_command(yarn, "submit", tmp_path / "spec.yaml")
    until((gate / "held-0").exists, "superstep 12", 180)
    again = edited(tmp_path / "spec.yaml", "max_attempts: 10", "max_attempts: 1")
    second = ending(yarn, skein_command(yarn, "submit", again))
    assert f"already submitted, as {first}" in second["diagnostics"]
    status = newt_json("status", handle.job_dir)
    assert (status["state"], status["recoveries"]) == ("running", 0)

    newt_command("cancel", handle.job_dir)
    assert not yarn.applications()
    (gate / "open").touch()
    assert newt.resume(handle.job_dir).result().values == newt.run(Walk(), inline=True).values


def test_the_grpc_spec_as_it_is_can_be_followed_at_once_and_resumed(yarn, checkout, gate):
    wait = f"open('{gate}/held', 'w').close()\n        while not os.path.exists('{gate}/open'): time.sleep(0.01)"
    edited(
        checkout / "examples" / "heat.py",
        "        rows = ",
        f"        import os, time\n        {wait}\n        rows = ",
    )
    application = skein_command(yarn, "submit", checkout / "yarn-specs" / "bsp-grpc.yaml")
    job_dir = f".newt/jobs/{application}"
    with ThreadPoolExecutor(1) as pool:
        attached = pool.submit(newt_json, "attach", job_dir, "--on", yarn.on, status=1)
        until((gate / "held").exists, "the first step", 180)
        newt_command("cancel", job_dir, "--on", yarn.on)
        assert attached.result()["state"] == "cancelled"
    (gate / "open").touch()
    resumed = newt.attach(newt_command("resume", job_dir, "--on", yarn.on, "--detach").stdout.strip(), on=yarn.on)
    assert resumed.clouds[0].place.last_launch().cluster.environment == config.load(yarn.on)[0].environment
    assert np.array_equal(np.vstack(resumed.result().values), plate())
    until(lambda: not yarn.applications(), "the application to end")


def test_the_mpi_spec_is_set_up_once_despite_a_retry_and_writes_its_output(yarn, checkout, gate):
    """The program notes each process that makes an instance of it, and waits at the gate."""
    heat = edited(
        checkout / "examples" / "heat.py",
        "        self.size = size\n",
        f"        self.size = size\n        __import__('os').mkdir('{gate}/made-%d' % __import__('os').getpid())\n",
    )
    wait = f"open('{gate}/held', 'w').close()\n        while not os.path.exists('{gate}/open'): time.sleep(0.01)"
    edited(heat, "        rows = ", f"        import os, time\n        {wait}\n        rows = ")
    spec = edited(checkout / "yarn-specs" / "bsp-mpi.yaml", "--ranks 2", f"--ranks 2 --output {HOME}/plate.npy")
    application = skein_command(yarn, "submit", spec)
    until((gate / "held").exists, "the first step", 180)
    assert len(made := list(gate.glob("made-*"))) == 1
    master = marked_processes("CONTAINER_ID", f"{application.replace('application', 'container')}_01_000001")
    assert master
    assert made[0].name not in [f"made-{one.pid}" for one in master]

    kill_all(master)
    until(lambda: [one for one in yarn.applications() if "_02_" in one.get("amContainerLogs", "")], "a second attempt")
    (gate / "open").touch()
    assert ending(yarn, application)["finalStatus"] == "SUCCEEDED"
    assert list(gate.glob("made-*")) == made
    assert np.array_equal(np.load(io.BytesIO(locate(f"{HOME}/plate.npy", yarn.confs[0]).read())), plate())


def test_the_mapreduce_spec_fails_with_the_reason_until_its_input_is_there(yarn, checkout, books):
    spec = checkout / "yarn-specs" / "mapreduce.yaml"
    edited(edited(spec, "$USER/books", "$USER/spec-books"), "$USER/counts", "$USER/spec-counts")
    edited(spec, "max_attempts: 2", "max_attempts: 1")
    job_dir = f".newt/jobs/{skein_command(yarn, 'submit', spec)}"
    assert "spec-books" in newt_command("attach", job_dir, "--on", yarn.on, status=1).stderr

    (folder := locate(f"{HOME}/spec-books", yarn.confs[0])).mkdir(parents=True)
    (folder / "all.txt").create(book.read_bytes() for book in books[0]["input"].iterdir())
    assert ending(yarn, skein_command(yarn, "submit", spec))["finalStatus"] == "SUCCEEDED"
    counts = folder.parent / "spec-counts"
    lines = b"".join((counts / part).read() for part in counts.files()).decode().splitlines()
    assert {word: int(count) for word, count in map(str.split, lines)} == books[1]


def test_the_voted_specs_with_attach_as_go_between(three_clouds, checkout, books):
    options, expected = books
    flags = ["--on", three_clouds.on, "--job-dir", f"{HOME}/specs/voted", "--workers", 1]
    flags += ["--environment", checkout / "environment.tar.gz"]
    printed = newt_command("spec", "--to", checkout / "made", "wordcount", options["input"], options["output"], *flags)
    made = [skein.ApplicationSpec.from_file(path) for path in printed.stdout.splitlines()]
    keys = {locate(one.master.security.key_file.source, three_clouds.confs[n]).read() for n, one in enumerate(made)}
    assert len(keys) == 3

    for cloud in range(3):
        spec = edited(checkout / "yarn-specs" / f"voted-cloud-{cloud}.yaml", "hdfs:///user/YOU", f"{HOME}/specs")
        skein_command(three_clouds, "submit", spec, cloud=cloud)
    report = newt_json("attach", f"{HOME}/specs/voted", "--on", three_clouds.on)
    assert (report["state"], report["disputes"]) == ("finished", 0)
    assert read_text(options["output"]) == expected
    until(lambda: not any(map(three_clouds.applications, range(3))), "the applications to end")
    until(lambda: not own_processes(), "a driver that was starting as the client left to notice that")


def test_a_voted_program_goes_from_printed_specs_to_new_applications_when_a_cloud_needs_tokens(
    three_clouds, tmp_path, gate
):
    """These clusters give no tokens, so the test writes the time at which one cloud's would be due."""
    on = ["--on", three_clouds.on]
    flags = ["--arg", f"gate={gate}", "--arg", "held_attempts=9", "--checkpoint-every", 5, "--spares", 0, *on]
    flags += ["--vote-timeout", 120, "--job-dir", ".newt/jobs/renewed"]
    printed = newt_command("spec", "--to", tmp_path / "made", "run", "tests.programs:Walk", *flags, cwd=ROOT)
    paths = printed.stdout.splitlines()
    first = [skein_command(three_clouds, "submit", path, cloud=cloud) for cloud, path in enumerate(paths)]
    handle = newt.attach(".newt/jobs/renewed", on=three_clouds.on)
    try:
        until(lambda: federation.introduce(handle.clouds, 3) == 3, "the masters", 180)
        until((gate / "held-0").exists, "superstep 12", 180)
        assert "no tokens to renew" in newt_command("renew", handle.job_dir, *on).stdout

        for renew_at, said in ((time.time() + 86_400, "due on"), (time.time(), "goes on in a new application")):
            launched, file = handle.clouds[1].launched, handle.clouds[1].place.launched_file(1)
            file.delete()
            documents.write(file, replace(launched, renew_at=renew_at))
            assert said in newt_command("renew", handle.job_dir, *on).stdout
        for cloud, old in enumerate(first):
            (running,) = three_clouds.applications(cloud)
            assert running["id"] != old
    finally:
        (gate / "open").touch()
        result = handle.result()
    assert [cloud.launch.number for cloud in handle.clouds.values()] == [2, 2, 2]
    assert (result.values, list(result.records())) == undisturbed(2)[:2]
    assert "certified" in newt_command("verify", handle.job_dir, *on).stdout
    until(lambda: not any(map(three_clouds.applications, range(3))), "the applications to end")
