"""By default a job takes the client's environment along."""

import getpass
import subprocess

import pytest

import newt_yarn as newt
from newt_yarn.client.environments import FOLDER
from newt_yarn.storage import locate
from tests.environments import Environment
from tests.support import until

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
