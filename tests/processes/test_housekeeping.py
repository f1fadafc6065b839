"""What a job leaves behind, `newt list`, `newt clean`, and the logs of what died early."""

import sys
from pathlib import Path

import pytest

import newt_yarn as newt
from newt_yarn.storage import log
from tests.faults import assert_undisturbed, held
from tests.jobs import Count, read_text
from tests.programs import Walk
from tests.support import newt as command
from tests.support import newt_json


def files_in(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


def test_clean_spares_what_runs_and_loses_nothing_unless_asked(gate):
    handle = held(gate, name="walk")
    job_dir = Path(handle.job_dir)
    (job_dir.parent / "not-a-job").mkdir()
    assert [(job["name"], job["state"]) for job in newt_json("list")] == [(None, "unreadable"), ("walk", "running")]
    assert "left alone: it is running" in command("clean", job_dir, "--delete", "ended", "--yes").stdout

    handle.cancel()
    (job_dir / "scratch-1").mkdir(exist_ok=True)
    (job_dir / "scratch-1" / "left by a power cut").touch()
    before = files_in(job_dir)
    assert f"{job_dir} (cancelled): remove scratch-1" in command("clean", "--dry-run").stdout
    assert "the means to resume it" in command("clean", "--delete", "ended", input="n\n", status=130).stdout
    assert "too recent" in command("clean", job_dir, "--delete", "ended", "--yes", "--older-than", "1").stdout
    assert files_in(job_dir) == before
    command("clean", "--delete", "finished", "--yes")
    assert before - files_in(job_dir) == {"scratch-1/left by a power cut"}

    (gate / "open").touch()
    entry = b'{"time": 0, "text": "before the cancel", "source": "rank 0"}\n'
    (next(job_dir.glob("gen-*")) / "log/gen-1.jsonl").write_bytes(log.HEADER + entry)
    assert "before the cancel" in command("logs", job_dir).stdout
    assert "before the cancel" not in command("resume", job_dir).stdout
    (generation,) = job_dir.glob("gen-*")
    assert [len(list((generation / folder).iterdir())) for folder in ("commits", "shards")] == [1, 2]
    assert not [*job_dir.glob("scratch-*"), *job_dir.glob("initial.state")]
    assert_undisturbed(newt.attach(job_dir).result(quiet=True), recoveries=1)
    assert command("list").stdout.splitlines()[-1].split()[2:] == ["finished", "bsp", "walk", str(job_dir)]
    command("clean", "--delete", "finished", input="y\n")
    assert [path.name for path in job_dir.parent.iterdir()] == ["not-a-job"]


def test_a_voted_job_keeps_its_certificates_and_clean_keeps_what_is_the_users(books, tmp_path):
    job_dir = tmp_path / "job"
    options = books[0] | {"output": job_dir / "cloud-0" / "scratch-7" / "out"}
    newt.run(Count(), clouds=3, workers=1, job_dir=job_dir, **options)
    assert not list(job_dir.glob("*/scratch-1"))
    command("clean", job_dir)
    command("verify", job_dir)
    (job_dir / "notes.txt").touch()
    command("clean", job_dir, "--delete", "finished", "--yes")
    assert read_text(options["output"]) == books[1]
    assert {name for name in files_in(job_dir) if "/out/" not in name} == {"notes.txt"}


def test_logs_show_why_a_master_died_before_python_started(tmp_path, monkeypatch):
    (broken := tmp_path / "python").write_text("#!/bin/sh\necho 'libpython: cannot open' >&2\nexit 127\n")
    broken.chmod(0o755)
    with monkeypatch.context() as changed:
        changed.setattr(sys, "executable", str(broken))
        handle = newt.submit(Walk())
    with pytest.raises(newt.ClusterError):
        handle.result(quiet=True)
    assert command("logs", handle.job_dir).stdout == "[master.log] libpython: cannot open\n"
