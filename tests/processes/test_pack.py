"""Packed environments, unpacked as a NodeManager would and run with their source gone."""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from newt_yarn.clusters import spec
from newt_yarn.clusters.config import Cluster
from newt_yarn.shipping import installed, interpreter
from tests.environments import Environment
from tests.support import newt

# The packer comes from the test's own Python, so that what it packs can be tiny.
PACK = """
import json, site, sys
site.addsitedir(sys.argv[1])
from newt_yarn.shipping import archive
files = archive.whole(**json.loads(sys.argv[3]))
with open(sys.argv[2], "wb") as file:
    archive.write_environment(files, file)
print(archive.fingerprint(files))
"""
BARE = {"PATH": os.defpath}


@pytest.fixture
def source(tmp_path):
    made = Environment(tmp_path / "source")
    tool = f"#!{made.python}\nimport plain; print(plain.WORD)\n"
    made.install("plain", {"plain/__init__.py": "WORD = 'plain'", "../../../bin/tool": tool, "../../libx.so.1": "x"})
    (made.root / "bin" / "tool").chmod(0o755)
    made.install("Other_One", {"other.py": ""})
    made.install_editable("mine", tmp_path / "project", "WORD = 'mine'")
    return made


def pack(source, archive, **options):
    own = next(path for path in sys.path if path.endswith("site-packages"))
    return subprocess.check_output([source.python, "-c", PACK, own, archive, json.dumps(options)], text=True)


def unpack(archive, folder):
    folder.mkdir()
    subprocess.run(["tar", "-xzf", archive, "-C", folder], check=True)
    return folder / "bin" / "python"


def ask(python, expression):
    code = f"import json, os, subprocess, sys; print(json.dumps({expression}))"
    return json.loads(subprocess.check_output([python, "-c", code], env=BARE, cwd="/"))


def test_packages_editables_and_commands_travel(source, tmp_path):
    pack(source, tmp_path / "env.tar.gz", without=["other-one"])
    shutil.rmtree(source.root)
    shutil.rmtree(tmp_path / "project")
    python = unpack(tmp_path / "env.tar.gz", tmp_path / "a node")
    starting = [subprocess.Popen([python, "-c", "import plain"], env=BARE) for _ in range(4)]
    assert [one.wait() for one in starting] == [0] * 4
    assert sorted(os.listdir(tmp_path / "a node")) == ["bin", "unpacked"]
    assert ask(python, "[__import__(name).WORD for name in ('plain', 'mine')]") == ["plain", "mine"]
    assert ask(python, "[open(sys.prefix + '/lib/libx.so.1').read(), sys.version]") == ["x", sys.version]
    assert ask(python, "[name for name in os.environ if name.startswith('PYTHON')]") == []
    assert ask(python, "subprocess.call([sys.executable, '-c', 'import mine'])") == 0
    assert ask(python, "subprocess.call([sys.executable, '-c', 'import other'])") == 1
    commands = f"{ask(python, 'os.path.dirname(sys.executable)')}:{os.defpath}"
    assert subprocess.check_output(["tool"], env={"PATH": commands}, text=True) == "plain\n"


def test_the_fingerprint_follows_the_files_and_the_archive_their_content(source, tmp_path):
    def packed():
        return pack(source, tmp_path / "env.tar.gz"), (tmp_path / "env.tar.gz").read_bytes()

    first = packed()
    subprocess.run([source.python, "-m", "compileall", "-q", source.site], check=True)
    assert packed() == first
    os.utime(source.site / "other.py", (1, 1))
    touched = packed()
    assert (touched[0] != first[0], touched[1] == first[1]) == (True, True)
    (tmp_path / "project" / "mine" / "__init__.py").write_text("WORD = 'edited'")
    edited = packed()
    assert (edited[0] != touched[0], edited[1] != touched[1]) == (True, True)


def test_a_carried_interpreter_uses_nothing_of_the_original(source, tmp_path):
    pack(source, tmp_path / "env.tar.gz", with_python=True)
    python = unpack(tmp_path / "env.tar.gz", tmp_path / "node")
    loaded = "[__import__(name).__file__ for name in ('mine', 'ssl', 'ctypes', 'os')] + sys.path[1:]"
    mapped = "[line.split()[-1] for line in open('/proc/self/maps') if 'python' in line or 'libffi' in line]"
    assert [path for path in ask(python, f"{loaded} + {mapped}") if not path.startswith(f"{tmp_path}/node/")] == []
    assert not ask(python, "os.environ.get('LD_LIBRARY_PATH')")


def test_a_node_without_a_matching_interpreter_is_told_how_to_ship_one(tmp_path, monkeypatch):
    monkeypatch.setattr(interpreter, "EXTENSION_SUFFIXES", [".cpython-399-s390x-linux-gnu.so"])
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "python").write_bytes(interpreter.files(carried=False)["bin/python"])
    ended = subprocess.run(["sh", tmp_path / "bin" / "python", "-V"], capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (127, "")
    assert f"this node has no {installed.PYTHON} (cpython-399-s390x-linux-gnu)" in ended.stderr
    assert "newt pack --with-python" in ended.stderr


@pytest.mark.parametrize(
    ("version", "wanted", "complaint"),
    [
        (None, "newt-yarn 1.0 on Python {}.{}", "has no newt-yarn on Python"),
        ("1.0", "newt-yarn 2.0 on Python {}.{}", "needs newt-yarn 2.0 on Python"),
        ("1.0", "newt-yarn 1.0 on Python 3.99", "has newt-yarn 1.0 on Python"),
        ("1.0", "newt-yarn 1.0 on Python {}.{}", None),
    ],
)
def test_a_container_checks_the_versions_on_its_node(tmp_path, version, wanted, complaint):
    node = Environment(tmp_path / "it's $HOME")
    if version:
        node.install("newt_yarn", {})
    cluster = Cluster("one", "", environment=str(node.python))
    script = spec.python_script(cluster, wanted.format(*sys.version_info), "-c", "print('ran')")
    ended = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=False, cwd=tmp_path)
    assert ended.stdout == ("" if complaint else "ran\n")
    assert not complaint or (complaint in ended.stderr and "newt pack --with-python" in ended.stderr)


def test_this_project_travels_whole_and_with_mpi():
    fixed, editable = installed.find()
    names = {*fixed, *(f"{installed.SITE}/{inner}" for inner in editable)}
    assert {f"{installed.SITE}/newt_yarn/{role}/__main__.py" for role in ("appmaster", "container")} <= names
    assert any(name.startswith("lib/libmpi") for name in names)
    assert not [name for name in names if "__editable__" in name or "__pycache__" in name]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["env.zip"], "must end in .tar.gz"),
        (["old.tar.gz"], "never overwritten"),
        (["nowhere/env.tar.gz"], "does not exist"),
        (["--without", "unheard-of"], "nothing named unheard_of is installed"),
    ],
)
def test_pack_refuses(tmp_path, arguments, complaint):
    tarfile.open(tmp_path / "old.tar.gz", "w:gz").close()
    assert complaint in newt("pack", *arguments, status=1, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["old.tar.gz"]
