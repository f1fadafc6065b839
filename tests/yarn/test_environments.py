"""By default a job takes the client's environment along."""

import getpass
import subprocess
import time

import pytest

import newt_yarn as newt
from newt_yarn.client.environments import FOLDER
from newt_yarn.storage import locate
from tests.environments import Environment
from tests.support import ROOT, until
from tests.support import newt as command

PROGRAM = """
import importlib, os, sys
import newt_yarn as newt

class Where(newt.Program):
    @newt.step
    def start(self, comm):
        # By name, so that the job's own code does not bring them.
        mine, plain = importlib.import_module("mine"), importlib.import_module("plain")
        plain.double(1)
        libraries = [line.split()[-1] for line in open("/proc/self/maps") if "libmpi" in line]
        files = [sys.prefix, newt.__file__, mine.__file__, libraries[0]]
        hits = sum(plain.double.stats.cache_hits.values())
        return newt.done({"word": mine.WORD, "files": list(map(os.path.realpath, files)), "hits": hits})
"""
KERNEL = "import numba\n@numba.njit(cache=True)\ndef double(x):\n    return 2 * x\n"


@pytest.mark.timeout(480)
def test_the_environment_is_packed_once_and_runs_with_the_original_gone(yarn, tmp_path):
    client = Environment(tmp_path / "client" / "venv", "newt-yarn")
    client.install("plain", {"plain.py": KERNEL})
    client.install_editable("mine", tmp_path / "client" / "project", "WORD = 'first'")
    (tmp_path / "where.py").write_text(PROGRAM)
    (tmp_path / "on.yaml").write_text(f"clusters: [{{name: bare, hadoop_conf: {yarn.confs[0]}}}]")

    def run():
        flags = ["--on", "on.yaml", "--transport", "mpi", "--spares", "0", "--allocation-timeout", "200", "--detach"]
        command = [client.python, "-m", "newt_yarn", "run", "where.py:Where", *flags]
        ended = subprocess.run(command, capture_output=True, text=True, check=False, cwd=tmp_path)
        assert ended.returncode == 0, ended.stderr
        (tmp_path / "client").rename(tmp_path / "away")
        values = newt.attach(ended.stdout.strip(), on=yarn.on).result().values
        (tmp_path / "away").rename(tmp_path / "client")
        assert all(path.startswith(str(yarn.root)) for value in values for path in value["files"])
        return ended.stderr, values

    said, first = run()
    assert "packing" in said
    (tmp_path / "client" / "project" / "mine" / "__init__.py").write_text("WORD = 'second'")
    said, second = run()
    assert "packing" not in said
    assert [value["word"] for value in first + second] == ["first", "first", "second", "second"]
    warm = {value["files"][0] for value in first}
    assert all(value["hits"] == 1 for value in second if value["files"][0] in warm)

    folder = locate(f"hdfs:///user/{getpass.getuser()}/{FOLDER}", yarn.confs[0])
    assert folder._hdfs.get_file_info(folder.path).permission == 0o700
    until(lambda: not yarn.applications(), "the applications to end")


def test_clean_removes_only_archives_that_are_old_and_that_no_job_can_need(yarn, tmp_path):
    """The jobs are only staged, outside the folder that `newt clean` lists."""
    folder = locate(f"hdfs:///user/{getpass.getuser()}/{FOLDER}", yarn.confs[0])

    def stage(name):
        (archive := tmp_path / f"{name}.tar").write_text(f"{tmp_path} {name}")
        flags = ["--environment", archive, "--job-dir", f"{tmp_path.name}/{name}", "--on", yarn.on]
        command("spec", "run", "tests.programs:Walk", *flags, cwd=ROOT)
        cloud = newt.attach(f"{tmp_path.name}/{name}", on=yarn.on).clouds[0]
        return cloud.place.root, locate(cloud.launch.archives["environment"], yarn.confs[0])

    def clean(*flags):
        command("clean", "--on", yarn.on, *flags)
        return needed.exists(), unused.exists()

    before = set(folder.list()) if folder.exists() else set()
    (_, needed), (removed_job, unused) = stage("resumable"), stage("removed")
    removed_job.delete()
    assert clean() == (True, True)
    (folder / "mine.tar").create([])
    for name in (made := set(folder.list()) - before):
        folder._hdfs.set_times((folder / name).path, long_ago_ms := int(time.time() - 8 * 86_400) * 1000, long_ago_ms)
    assert clean("--dry-run") == clean("--older-than", 9) == (True, True)
    assert clean() == (True, False)
    assert len(made - set(folder.list())) == 3  # with its index and its loan
