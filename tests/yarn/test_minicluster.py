"""The mini-cluster, with real daemons."""

import ipaddress
import os
import platform
import pwd
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import skein
import yaml

from newt_yarn.clusters import minicluster
from newt_yarn.clusters.minicluster.jars import find_jars
from newt_yarn.clusters.minicluster.java import find_java_home
from newt_yarn.clusters.minicluster.layout import Cluster
from newt_yarn.errors import ClusterError, InputError

CLI = [sys.executable, "-c", "from newt_yarn.cli.minicluster import minicluster; minicluster()"]
HDFS_HOME = f"/user/{pwd.getpwuid(os.getuid()).pw_name}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """A cluster whose starter has exited. Each test leaves it whole."""
    root = tmp_path_factory.mktemp("minicluster")
    try:
        subprocess.run([*CLI, "up", str(root)], check=True)
        yield root
    finally:
        subprocess.run([*CLI, "down", str(root)], check=True)


@pytest.fixture
def empty(tmp_path: Path) -> Iterator[Path]:
    yield tmp_path / "cluster"
    minicluster.down(tmp_path / "cluster")


@pytest.fixture
def client(cluster: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[skein.Client]:
    if platform.machine() != "x86_64":
        pytest.skip("Skein's own jar starts on x86-64 only")
    monkeypatch.setenv("PATH", str(cluster / "cloud0" / "bin"), prepend=os.pathsep)
    with skein.Client(security=skein.Security.new_credentials()) as client:
        yield client


def shell(root: Path, command: str) -> str:
    script = f'. "$0/env.sh" && {command}'
    return subprocess.run(["sh", "-c", script, root], check=True, stdout=subprocess.PIPE, text=True).stdout


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def processes_in(root: Path) -> list[psutil.Process]:
    """Found by working directory, so as not to rely on how `down` finds them."""
    return [each for each in psutil.process_iter(["cwd"]) if Path(each.info["cwd"] or "/").is_relative_to(root)]


def listening_hosts(processes: Iterable[psutil.Process]) -> list[str]:
    hosts: list[str] = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for link in process.net_connections():
                if link.laddr and not link.raddr:
                    host = ipaddress.ip_address(link.laddr.ip)
                    hosts.append(str(getattr(host, "ipv4_mapped", None) or host))
    return hosts


def start_two_containers(client: skein.Client, reports: Path) -> str:
    """Each container leaves its environment in `reports`, then sleeps."""
    script = f'echo "hello from $SKEIN_CONTAINER_ID"; env > env; mv env {reports}/$CONTAINER_ID; sleep 600'
    service = skein.Service(resources=skein.Resources("128 MiB", 1), script=script, instances=2)
    application: str = client.submit(skein.ApplicationSpec(services={"sleeper": service}, queue="small"))
    wait_for(lambda: len(list(reports.iterdir())) == 2)
    return application


def test_every_daemon_listens_on_loopback_only(cluster: Path) -> None:
    daemons = minicluster.daemons(cluster)
    roles = ["namenode", "datanode", "resourcemanager", "nodemanager0", "nodemanager1"]
    assert list(daemons) == [f"cloud0/{role}" for role in roles]
    for process in daemons.values():
        assert set(listening_hosts([process])) == {"127.0.0.1"}


def test_env_script_points_a_shell_at_the_cluster(cluster: Path) -> None:
    conf, *jars = shell(cluster, "yarn classpath --glob").strip().split(":")
    assert conf == shell(cluster, 'echo "$HADOOP_CONF_DIR"').strip() == str(cluster / "cloud0" / "conf")
    assert {Path(jar).suffix for jar in jars} == {".jar"}
    assert shell(cluster, "yarn node -list").count("RUNNING") == 2
    assert shell(cluster, f"hdfs dfs -stat %F {HDFS_HOME}") == "directory\n"


def test_a_running_cluster_is_left_alone(cluster: Path) -> None:
    before = minicluster.daemons(cluster)
    with pytest.raises(InputError, match="is running"):
        minicluster.up(cluster)
    with pytest.raises(InputError, match="already running"):
        minicluster.start_daemon(cluster, "cloud0/namenode")
    with pytest.raises(InputError, match="no daemon 'namenode', only cloud0/namenode"):
        minicluster.start_daemon(cluster, "namenode")
    assert minicluster.daemons(cluster) == before


def test_skein_runs_two_containers_on_loopback(cluster: Path, client: skein.Client, tmp_path: Path) -> None:
    application = start_two_containers(client, tmp_path)
    for report in tmp_path.iterdir():
        environment = report.read_text().splitlines()
        assert f"HADOOP_CONF_DIR={cluster}/cloud0/conf" in environment
        assert f"JAVA_HOME={find_java_home()}" in environment
    containers = set(processes_in(cluster)) - set(minicluster.daemons(cluster).values())
    assert listening_hosts(containers) == ["127.0.0.1", "127.0.0.1"]  # The master's gRPC and web servers.
    assert application in shell(cluster, "yarn application -list")
    client.connect(application).shutdown()
    wait_for(lambda: "hello from sleeper_1" in shell(cluster, f"yarn logs -applicationId {application} || true"))


def test_a_container_over_its_memory_is_killed(cluster: Path, client: skein.Client) -> None:
    script = shlex.join([sys.executable, "-c", "import time; held = b'x' * 2**29; time.sleep(60)"])
    master = skein.Master(resources=skein.Resources("128 MiB", 1), script=script)
    application = client.submit(skein.ApplicationSpec(master=master))
    wait_for(lambda: client.application_report(application).final_status != "UNDEFINED")
    assert client.application_report(application).final_status == "FAILED"
    logs = [log.read_text() for log in cluster.glob("cloud0/nodemanager*/daemon.log")]
    assert any("beyond the 'PHYSICAL' memory limit" in log for log in logs)


def test_a_killed_daemon_can_be_started_again(cluster: Path) -> None:
    killed = minicluster.daemons(cluster)["cloud0/nodemanager1"]
    killed.kill()
    wait_for(lambda: "cloud0/nodemanager1" not in minicluster.daemons(cluster))
    minicluster.start_daemon(cluster, "cloud0/nodemanager1")
    started = minicluster.daemons(cluster)["cloud0/nodemanager1"]
    assert started != killed
    assert len(listening_hosts([started])) == 3


def test_down_ends_orphans_and_up_keeps_data_and_ports(cluster: Path, client: skein.Client, tmp_path: Path) -> None:
    shell(cluster, "echo kept | hdfs dfs -put - note")
    start_two_containers(client, tmp_path)
    for name in ("cloud0/nodemanager0", "cloud0/nodemanager1"):
        minicluster.daemons(cluster)[name].kill()
    wait_for(lambda: len(minicluster.daemons(cluster)) == 3)
    assert len(processes_in(cluster)) >= 3 + 3
    ports = Cluster.load(cluster).record.ports

    minicluster.down(cluster)
    assert processes_in(cluster) == []
    minicluster.down(cluster)

    with socket.create_server(("127.0.0.1", ports["cloud0/datanode/data"])):
        minicluster.up(cluster)
    moved = [key for key, port in Cluster.load(cluster).record.ports.items() if port != ports[key]]
    assert moved == ["cloud0/datanode/data"]
    assert shell(cluster, f"hdfs dfs -cat hdfs://localhost:{ports['cloud0/namenode/rpc']}{HDFS_HOME}/note") == "kept\n"


def test_two_clouds_run_from_an_installed_hadoop(
    cluster: Path, empty: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("HADOOP_HOME", raising=False)
    home = tmp_path / "hadoop's home"
    folders = {
        "hadoop-yarn-server-timelineservice": "yarn/timelineservice",
        "hadoop-yarn": "yarn",
        "hadoop-hdfs": "hdfs",
        "hadoop-common": "common",
        "": "common/lib",
    }
    for jar in find_jars(find_java_home()).root.rglob("*.jar"):
        folder = next(home / "share/hadoop" / to for start, to in folders.items() if jar.name.startswith(start))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / jar.name).symlink_to(jar)
    monkeypatch.setenv("HADOOP_HOME", str(home))

    minicluster.up(empty, clouds=2, nodes=1)

    assert "/hadoop/common/hadoop-common-" in shell(empty, "yarn classpath --glob")
    assert yaml.safe_load((empty / "clusters.yaml").read_text())["clusters"] == [
        {"name": name, "hadoop_conf": str(empty / name / "conf"), "environment": sys.executable}
        for name in ("cloud0", "cloud1")
    ]
    shell(empty, "hdfs dfs -touchz only-in-cloud0")
    assert shell(empty, f"{empty}/cloud1/bin/hdfs dfs -ls") == ""
    assert len(minicluster.daemons(empty)) == 8
    minicluster.down(empty)
    assert len(minicluster.daemons(cluster)) == 5


def test_an_interrupted_or_failed_start_leaves_nothing_running(empty: Path) -> None:
    with subprocess.Popen([*CLI, "up", str(empty), "--nodes", "1"]) as starter:
        wait_for((empty / "cloud0/resourcemanager/pid").exists)
        starter.send_signal(signal.SIGTERM)
    assert starter.returncode == 1
    assert processes_in(empty) == []

    (empty / "cloud0/namenode/data").mkdir(parents=True)
    with pytest.raises(ClusterError, match=r"(?s)cloud0/namenode ended.*NameNode is not formatted"):
        minicluster.up(empty, nodes=1)
    assert processes_in(empty) == []
