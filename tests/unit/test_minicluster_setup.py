"""What the mini-cluster checks and prepares before any daemon starts."""

import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from newt_yarn.clusters import minicluster
from newt_yarn.clusters.minicluster import ports
from newt_yarn.clusters.minicluster.cache import cached
from newt_yarn.clusters.minicluster.jars import find_jars
from newt_yarn.clusters.minicluster.layout import RECORD, Cluster, Record
from newt_yarn.errors import ClusterError, InputError


@pytest.fixture(autouse=True)
def commands(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The only folder on PATH, empty, on a machine with no Java, Hadoop or cache."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.delenv("HADOOP_HOME", raising=False)
    return folder


def install(command: Path, script: str) -> None:
    command.write_text(f"#!/bin/sh\n{script}\n")
    command.chmod(0o755)


def install_java(commands: Path, version: str) -> None:
    settings = f"java.home = {commands.parent}\njava.specification.version = {version}"
    install(commands / "java", f"echo '{settings}' >&2")


@pytest.mark.parametrize("name", ["a b", "it's", 'a"b', "a,b", "a:b", "$HOME", "50%", "é"])
def test_a_path_that_hadoop_would_mangle_is_refused(tmp_path: Path, name: str) -> None:
    with pytest.raises(InputError, match="the path contains"):
        minicluster.up(tmp_path / name)
    assert not (tmp_path / name).exists()


def test_a_directory_with_other_files_is_refused(tmp_path: Path, commands: Path) -> None:
    with pytest.raises(InputError, match="not empty and is not a mini-cluster"):
        minicluster.up(tmp_path)
    with pytest.raises(InputError, match="not a mini-cluster"):
        minicluster.daemons(tmp_path)
    assert list(tmp_path.iterdir()) == [commands]


def test_a_damaged_record_is_named(tmp_path: Path) -> None:
    (tmp_path / RECORD).write_text("{")
    with pytest.raises(InputError, match=f"cannot read .*{RECORD}"):
        minicluster.up(tmp_path)


@pytest.mark.parametrize(("clouds", "nodes"), [(0, 1), (1, 0)])
def test_an_empty_cluster_is_refused(tmp_path: Path, clouds: int, nodes: int) -> None:
    with pytest.raises(InputError, match="at least 1 cloud and 1 node"):
        minicluster.up(tmp_path / "cluster", clouds=clouds, nodes=nodes)


def test_missing_java_is_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(ClusterError, match="needs Java 17 or later, and there is no java on PATH"):
        minicluster.up(tmp_path / "cluster")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(ClusterError, match=r"JAVA_HOME .* has no bin/java"):
        minicluster.up(tmp_path / "cluster")


@pytest.mark.parametrize(("version", "shown"), [("1.8", "8"), ("11", "11")])
def test_old_java_is_named(tmp_path: Path, commands: Path, version: str, shown: str) -> None:
    install_java(commands, version)
    with pytest.raises(ClusterError, match=f"needs Java 17 or later, and .* is Java {shown}"):
        minicluster.up(tmp_path / "cluster")


def test_missing_maven_is_named(tmp_path: Path, commands: Path) -> None:
    install_java(commands, "21")
    with pytest.raises(ClusterError, match="needs Maven"):
        minicluster.up(tmp_path / "cluster")


def test_a_failed_fetch_gives_its_cause_and_caches_nothing(tmp_path: Path, commands: Path) -> None:
    install(commands / "mvn", "echo '[ERROR] no route to the repository'; exit 1")
    with pytest.raises(ClusterError, match="no route to the repository"):
        find_jars(tmp_path)
    assert list((tmp_path / "cache/newt-yarn/minicluster").iterdir()) == []


def test_an_incomplete_installation_is_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "share/hadoop").mkdir(parents=True)
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path))
    with pytest.raises(ClusterError, match=r"HADOOP_HOME has no .*hadoop-common"):
        find_jars(tmp_path)


def test_concurrent_callers_share_one_build() -> None:
    builds: list[Path] = []
    second_build = threading.Event()

    def build(folder: Path) -> None:
        builds.append(folder)
        if len(builds) > 1:
            second_build.set()
        second_build.wait(timeout=0.2)
        (folder / "done").touch()

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: os.listdir(cached("thing", "recipe", build)), range(4)))
    assert seen == [["done"]] * 4
    assert len(builds) == 1


def test_a_killed_build_is_discarded() -> None:
    script = (
        "import os; from newt_yarn.clusters.minicluster.cache import cached;"
        "cached('thing', 'recipe', lambda folder: ((folder / 'half').touch(), os._exit(9)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    folder = cached("thing", "recipe", lambda folder: (folder / "whole").touch())
    assert os.listdir(folder) == ["whole"]
    assert list(folder.parent.iterdir()) == [folder]


def test_a_reserved_port_is_open_to_its_daemon_and_closed_to_other_clusters(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    with ports.reserve(["rpc"], previous={}) as chosen:
        monkeypatch.setattr(ports, "CANDIDATES", [chosen["rpc"]])
        with pytest.raises(ClusterError, match="too few free"), ports.reserve(["rpc"], previous={}):
            pass
        with socket.create_server(("127.0.0.1", chosen["rpc"])) as server:
            assert server.getsockname()[1] == chosen["rpc"]


def test_a_reused_pid_is_not_taken_for_a_daemon(tmp_path: Path) -> None:
    cluster = Cluster(tmp_path, Record(clouds=1, nodes=1, java_home="", jar_folders=[], ports={}))
    cluster.save()
    namenode = cluster.clouds[0].namenodes[0]
    namenode.home.mkdir(parents=True)
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as other:
        namenode.pid_file.write_text(str(other.pid))
        assert minicluster.daemons(tmp_path) == {}
        minicluster.down(tmp_path)
    assert other.returncode == 0
