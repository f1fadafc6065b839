"""Starting, finding and killing a mini-cluster's processes.

Every daemon and container carries the cluster's directory in its environment. That marker, never a process's
name or a bare pid, is what makes a process ours, and it still does when its parent is gone.
"""

import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from newt_yarn.errors import ClusterError

from . import realm
from .java import QUICK_START
from .layout import Daemon, Role

MARKER = "NEWT_MINICLUSTER"
_DAEMON_NAME = "NEWT_MINICLUSTER_DAEMON"
_KILL_TIMEOUT_S = 30

_MAIN_CLASSES = {
    Role.NAMENODE: "org.apache.hadoop.hdfs.server.namenode.NameNode",
    Role.DATANODE: "org.apache.hadoop.hdfs.server.datanode.DataNode",
    Role.RESOURCEMANAGER: "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager",
    Role.NODEMANAGER: "org.apache.hadoop.yarn.server.nodemanager.NodeManager",
}


def spawn(daemon: Daemon, arguments: Sequence[str] = ()) -> subprocess.Popen[bytes]:
    """Start a daemon in a session of its own, so that it outlives this process and its terminal."""
    cloud, cluster = daemon.cloud, daemon.cloud.cluster
    scratch = daemon.home / "tmp"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        daemon.log.replace(daemon.log.with_suffix(".log.1"))
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "LANG": "C.UTF-8",
        "JAVA_HOME": cluster.record.java_home,
        "HADOOP_CONF_DIR": str(cloud.conf),
        "CLASSPATH": ":".join([str(daemon.conf), *cloud.classpath]),
        "MALLOC_ARENA_MAX": "4",
        MARKER: str(cluster.root),
        _DAEMON_NAME: daemon.name,
    }
    if daemon.role is Role.KDC:
        command = [realm.find_tool("krb5kdc"), "-n"]
        environment |= realm.variables(cluster)
    else:
        command = [*_java_command(daemon, scratch), *arguments]
    with daemon.log.open("wb") as log:
        process = subprocess.Popen(
            command,
            cwd=daemon.home,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    # Without this, a daemon that dies would stay a zombie for as long as the caller lives.
    threading.Thread(target=process.wait, name=f"reap {daemon.name}", daemon=True).start()
    daemon.pid_file.write_text(str(process.pid))
    return process


def _java_command(daemon: Daemon, scratch: Path) -> list[str]:
    cluster = daemon.cloud.cluster
    return [
        str(cluster.java),
        *QUICK_START,
        "-Xms32m",
        "-Xmx512m",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-Djava.net.preferIPv4Stack=true",
        *cluster.java_options,
        f"-Djava.io.tmpdir={scratch}",
        "-Dhadoop.root.logger=INFO,console",
        _MAIN_CLASSES[daemon.role],
    ]


def find(daemon: Daemon) -> psutil.Process | None:
    """The daemon's process, if it is alive. A paused one counts."""
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        process = psutil.Process(int(daemon.pid_file.read_text()))
        environment = process.environ()
        root = str(daemon.cloud.cluster.root)
        if environment.get(MARKER) == root and environment.get(_DAEMON_NAME) == daemon.name:
            return process
    return None


def kill_all(root: Path) -> None:
    """Kill the daemons and containers of the cluster in `root`. HDFS has a journal, so it loses nothing."""
    deadline = time.monotonic() + _KILL_TIMEOUT_S
    dying: set[psutil.Process] = set()
    # A process can fork between the search and the signal, so search until nothing is found.
    while dying := {process for process in dying if not _has_ended(process)} | _members(root):
        if time.monotonic() > deadline:
            raise ClusterError(f"processes {sorted(process.pid for process in dying)} of {root} will not end")
        for process in dying:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                process.kill()
        time.sleep(0.05)


def _members(root: Path) -> set[psutil.Process]:
    members: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process not in members and process.environ().get(MARKER) == str(root):
                members.add(process)
                members.update(process.children(recursive=True))  # They may have cleared their environment.
    return members - {psutil.Process()}


def _has_ended(process: psutil.Process) -> bool:
    try:
        # A JVM shows as a zombie while its other threads still hold its ports and locks.
        return not process.is_running() or (process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1)
    except psutil.NoSuchProcess:
        return True


def failure(daemon: Daemon, what: str) -> ClusterError:
    """An error that says `what` the daemon did, with the likeliest cause from its log."""
    lines = daemon.log.read_text(errors="replace").splitlines()
    trouble = re.compile(r"^\S+ \S+ (ERROR|FATAL) |^Caused by: |^Error|^[\w.$]+(Exception|Error)\b")
    causes = list(dict.fromkeys(line for line in lines if trouble.match(line))) or lines
    quoted = "".join(f"\n  {line[:400]}" for line in causes[-4:])
    return ClusterError(f"{daemon.name} {what}. From {daemon.log}:{quoted}")
