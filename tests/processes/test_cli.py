"""A job's life through the command line."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

import newt_yarn
from tests.faults import assert_undisturbed, held
from tests.support import NEWT, ROOT, newt, newt_json, own_processes, until

WALK = f"{ROOT}/tests/programs.py:Walk"

TALKER = """
import sys
from pathlib import Path
import newt_yarn as newt

class Talker(newt.Program):
    def __init__(self, n: int, rate: float, label: str, sizes: list[int], where: Path, loud: bool = False, k=3):
        self.arguments = [n, rate, label, sizes, where.name, loud, k]

    @newt.step
    def start(self, comm):
        print("hello [bold]", comm.rank)
        print("no newline", end="", file=sys.stderr)
        return newt.done(self.arguments)
"""


def test_run_converts_arguments_and_keeps_standard_output_for_the_report(tmp_path):
    (tmp_path / "random.py").write_text(TALKER)
    arguments = ["n=1_000", "rate=1e-3", "label=007", "sizes=1,2", "where=/a/b", "loud=yes", "k=4"]
    ran = newt("run", f"{tmp_path}/random.py:Talker", *(f"--arg={one}" for one in arguments), "--json")
    report = json.loads(ran.stdout)
    assert report["result"] == [[1000, 0.001, "007", [1, 2], "b", True, 4]] * 2
    assert {"version", "state", "job_dir", "error", "seconds", "counters", "checkpoints", "recoveries"} < set(report)
    assert sorted(line for line in ran.stderr.splitlines() if line.startswith("[rank")) == [
        "[rank 0] hello [bold] 0",
        "[rank 0] no newline",
        "[rank 1] hello [bold] 1",
        "[rank 1] no newline",
    ]
    assert newt("logs", report["job_dir"], "--rank", 1).stdout == "[rank 1] hello [bold] 1\n[rank 1] no newline\n"
    for command in ("status", "attach", "resume"):
        assert newt_json(command, report["job_dir"]) == report
    assert not own_processes()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["run", "missing.py:Job"], "missing.py does not exist"),
        (["run", WALK.replace("Walk", "Wlak")], "has no class 'Wlak'; it defines Walk"),
        (["run", WALK, "--arg", "steps=many"], "steps=many is not a valid int"),
        (["run", WALK, "--arg", "stpes=3"], "unexpected keyword argument 'stpes'"),
        (["run", WALK, "--ranks", "0"], "ranks=0 is not valid"),
        (["run", WALK, "--memory", "512"], "give a unit"),
        (["run", WALK, "--on", "nowhere.yaml"], "neither 'yarn' nor a file of clusters"),
        (["run", WALK, "--files", "gone.txt"], "gone.txt does not exist"),
        (["run", WALK, "--job-dir", ROOT], "exists and is not empty"),
        (["status", ROOT], "is not a job directory"),
    ],
)
def test_mistakes_are_named(arguments, complaint):
    ended = newt(*arguments, "--json", status=1)
    assert complaint in ended.stderr
    assert "Traceback" not in ended.stderr
    assert json.loads(ended.stdout)["error_type"] == "InputError"


def test_a_running_job_can_be_cancelled_but_not_resumed(tmp_path):
    handle = held(tmp_path)
    assert "running: superstep" in newt("status", handle.job_dir).stdout
    assert "still running" in newt("resume", handle.job_dir, status=1).stderr
    newt("cancel", handle.job_dir)
    assert not own_processes()
    assert newt_json("attach", handle.job_dir, status=1)["state"] == "cancelled"
    newt("resume", handle.job_dir, "--memory", "3 GiB")
    assert_undisturbed(newt_yarn.attach(handle.job_dir).result(), recoveries=1)


def test_ctrl_c_stops_a_local_job_and_says_how_to_go_on(tmp_path):
    job_dir = tmp_path / "job"
    command = [*NEWT, "run", WALK, "--arg", f"gate={tmp_path}", "--checkpoint-every", "5", "--job-dir", job_dir]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as client:
        until((tmp_path / "held-0").exists, "superstep 12")
        os.killpg(client.pid, signal.SIGINT)
        assert f"newt resume {job_dir}" in client.communicate()[1]
    assert client.returncode == 130
    assert not own_processes()
    assert newt_json("resume", job_dir)["supersteps"] == 21


def test_a_terminal_shows_live_progress(tmp_path):
    ours, theirs = pty.openpty()
    command = [*NEWT, "run", WALK, "--arg", f"gate={tmp_path}", "--checkpoint-every", "5"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=environment) as client:
        shown = b""
        while not all(part in shown for part in (b"superstep 12", b"norm ", b"checkpoint at 10")):
            shown += os.read(ours, 4096)
        (tmp_path / "open").touch()
    assert client.returncode == 0


class Floods(newt_yarn.Program):
    @newt_yarn.step
    def start(self, comm):
        for number in range(50_000):
            print(number)
        os.write(1, b"\xff not text\n")
        return newt_yarn.done()


def test_no_printed_line_is_lost_or_repeated(capsys):
    handle = newt_yarn.submit(Floods(), ranks=1)
    handle.result()
    expected = "".join(f"[rank 0] {line}\n" for line in [*range(50_000), r"\xff not text"])
    assert capsys.readouterr().out == handle.logs() == expected


def test_import_and_help_load_nothing_heavy():
    probe = "import sys, newt_yarn.cli; print({'numpy', 'grpc', 'skein', 'pyarrow', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


def test_a_local_job_does_not_load_skein():
    probe = "import sys, newt_yarn.client.bsp, newt_yarn.client.mapreduce; print({'skein', 'grpc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
