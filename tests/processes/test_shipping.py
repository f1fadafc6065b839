"""Where a user's classes may come from."""

import json
import subprocess
import sys
import textwrap

import pytest

import newt_yarn as newt
from tests.support import newt_json

SCRIPT = """
import dataclasses, os, sys
import newt_yarn as newt
import helper

@dataclasses.dataclass
class Point:
    x: int

SCALE = 10

class Moves(newt.Program):
    @newt.step
    def start(self, comm):
        from tools import lazy
        self.point, self.shift = Point(helper.double(comm.rank)), lambda x: x + lazy.offset()
        comm.send_all(self.point)
        return "finish"

    @newt.step
    def finish(self, comm):
        if newt.context().attempt == 0 and comm.rank == 1:
            os._exit(3)
        assert all(type(point) is Point for point in [self.point, *comm.received()])
        comm.emit(self.point)
        return newt.done(Point(self.shift(sum(point.x for point in comm.received())) * SCALE))

if __name__ == "__main__":
    handle = newt.submit(Moves(), checkpoint_every=1, job_dir=sys.argv[1], on=(sys.argv[2:] or [None])[0])
    os.rename(os.path.dirname(__file__), os.path.dirname(__file__) + "-moved")
    result = handle.result()
    assert result.values == [Point(70)] * 2 and list(result.records()) == [Point(0), Point(2)]
    assert result.report["recoveries"] == 1
    print(handle.job_dir)
"""


def write_project(folder):
    (folder / "tools").mkdir(parents=True)
    (folder / "main.py").write_text(SCRIPT)
    (folder / "helper.py").write_text("def double(x):\n    return 2 * x\n")
    (folder / "secrets_of_another_job.py").write_text("PASSWORD = 'unrelated'\n")
    (folder / "tools/__init__.py").touch()
    (folder / "tools/offset.txt").write_text("5")
    lazy = (
        "from pathlib import Path\ndef offset():\n    return int(Path(__file__).with_name('offset.txt').read_text())\n"
    )
    (folder / "tools/lazy.py").write_text(lazy)
    return folder / "main.py"


def test_a_script_with_modules_beside_it_needs_none_of_them_once_submitted(tmp_path):
    subprocess.run([sys.executable, write_project(tmp_path / "project"), tmp_path / "job"], check=True)
    assert b"unrelated" not in next((tmp_path / "job").glob("code-*")).read_bytes()
    reader = f"import newt_yarn as newt; print(newt.attach({str(tmp_path / 'job')!r}).result().values)"
    assert subprocess.check_output([sys.executable, "-c", reader], text=True) == "[Point(x=70), Point(x=70)]\n"


def test_a_class_with_no_file_as_in_a_notebook():
    cells = """
    import newt_yarn as newt
    for factor in (2, 3):
        class Cell(newt.Program):
            @newt.step
            def start(self, comm):
                return newt.done(comm.rank * factor)
        print(newt.run(Cell()).values)
    """
    ran = subprocess.run(
        [sys.executable, "-"], input=textwrap.dedent(cells), capture_output=True, text=True, check=True
    )
    assert ran.stdout == "[0, 2]\n[0, 3]\n"


def test_a_class_made_in_a_function():
    class Local(newt.Program):
        @newt.step
        def start(self, comm):
            comm.send(0, self)
            return self.finish

        @newt.step
        def finish(self, comm):
            return newt.done(comm.received())

    assert [type(one) for one in newt.run(Local(), checkpoint_every=1).values[0]] == [Local, Local]


class ReadsFiles(newt.Program):
    @newt.step
    def start(self, comm):
        with open("lookup table.txt") as table:
            shipped = table.read()
        context = newt.context()
        return newt.done((shipped, [(name, context.open(name).read()) for name in context.files("data $HOME")]))


def write_files(folder):
    (folder / "side").mkdir()
    (folder / "side/lookup table.txt").write_text("table")
    (folder / "data $HOME").mkdir()
    for name in ("b é%20.txt", "a.txt", "_SUCCESS"):
        (folder / "data $HOME" / name).write_text(name[0])
    expected = ("table", [("data $HOME/a.txt", b"a"), ("data $HOME/b é%20.txt", b"b")])
    return {"files": ["side/lookup table.txt"], "input": "data $HOME"}, expected


def test_files_and_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options, expected = write_files(tmp_path)
    assert newt.run(ReadsFiles(), ranks=1, **options).values == [expected]


BUGGY = """
import newt_yarn as newt
class Sum(newt.Program):
    @newt.step
    def start(self, comm):
        self.total = 10 + newt.context().attempt
        return self.finish
    @newt.step
    def finish(self, comm):
        return newt.done(self.total / 0)
"""


def test_changed_code_is_used_only_when_asked_for(tmp_path):
    script, job_dir = tmp_path / "sum.py", tmp_path / "job"
    script.write_text(BUGGY)
    failed = newt_json("run", f"{script}:Sum", "--job-dir", job_dir, "--checkpoint-every", 1, status=1)
    assert "ZeroDivisionError" in failed["error"]
    script.write_text(BUGGY.replace("/ 0", "/ 2.0"))
    again = subprocess.run(
        [sys.executable, "-m", "newt_yarn", "resume", job_dir, "--json"], capture_output=True, text=True
    )
    assert "sum.py has changed" in again.stderr
    assert "ZeroDivisionError" in json.loads(again.stdout)["error"]
    assert newt_json("resume", job_dir, "--code", f"{script}:Sum")["result"] == [5.0, 5.0]


def test_a_module_that_starts_a_job_on_import_does_not_breed(tmp_path):
    unguarded = BUGGY.replace("/ 0", "") + "newt.run(Sum())\n"
    (tmp_path / "unguarded.py").write_text(unguarded)
    with pytest.raises(subprocess.CalledProcessError) as failed:
        subprocess.run([sys.executable, "-c", "import unguarded"], cwd=tmp_path, capture_output=True, check=True)
    assert b"if __name__ == '__main__'" in failed.value.stderr


HABITS = """
import functools, os, sys
from pathlib import Path
import numpy as np, scipy.sparse, scipy.stats
import newt_yarn as newt

@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

class Habits(newt.Program):
    matrix: newt.Constant[scipy.sparse.csr_array]

    @functools.cached_property
    def size(self):
        return fibonacci(5)

    @newt.step
    def start(self, comm):
        self.comm, self.context, self.noise, self.drawn = comm, newt.context(), scipy.stats.uniform(), []
        self.matrix = scipy.sparse.csr_array(([1.0, -2.0], [1, 0], [0, 2, 2]))
        return self.go

    @newt.step
    def go(self, comm):
        if (comm.superstep, newt.context().attempt) == (self.size, 0) and not sys.argv[0].endswith("habits.py"):
            os._exit(1)
        self.comm.emit(comm.superstep)
        self.context.count("steps")
        self.drawn += [self.noise.rvs(), np.random.rand(), abs(self.matrix).max()]
        return newt.done(self.drawn) if comm.superstep == 8 else self.go

if __name__ == "__main__":
    calm, hit = newt.run(Habits(), ranks=1, inline=True), newt.run(Habits(), ranks=1, checkpoint_every=2)
    assert (hit.values, list(hit.records()), hit.report["counters"]) == (calm.values, [*range(1, 9)], {"steps": 8})
    assert hit.report["recoveries"] == 1
"""


def test_common_habits_survive_a_recovery(tmp_path):
    (tmp_path / "habits.py").write_text(HABITS)
    subprocess.run([sys.executable, tmp_path / "habits.py"], check=True)


@pytest.mark.parametrize("as_script", [False, True])
def test_changed_code_may_be_in_another_file_under_another_name(tmp_path, as_script):
    old, new, job_dir = tmp_path / "old.py", tmp_path / "new.py", tmp_path / "job"
    old.write_text(
        f"{BUGGY}if __name__ == '__main__':\n    newt.run(Sum(), checkpoint_every=1, job_dir={str(job_dir)!r})"
    )
    by_command = [
        sys.executable,
        "-m",
        "newt_yarn",
        "run",
        f"{old}:Sum",
        "--job-dir",
        job_dir,
        "--checkpoint-every",
        "1",
    ]
    assert subprocess.run([sys.executable, old] if as_script else by_command, capture_output=True).returncode == 1
    new.write_text(BUGGY.replace("/ 0", "/ 2.0").replace("Sum", "Fixed"))
    assert newt_json("resume", job_dir, "--code", f"{new}:Fixed")["result"] == [5.0, 5.0]


def test_files_lie_beside_the_code(tmp_path):
    reads = "newt.done((__import__('pathlib').Path(__file__).parent / 'table.txt').read_text())"
    (tmp_path / "job.py").write_text(BUGGY.replace("newt.done(self.total / 0)", reads))
    (tmp_path / "table.txt").write_text("here")
    assert newt_json("run", f"{tmp_path}/job.py:Sum", "--files", tmp_path / "table.txt")["result"] == ["here"] * 2
