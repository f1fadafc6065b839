"""Bringing a mini-cluster up and down. Whatever changes a cluster holds the lock on its directory."""

import logging
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import psutil

from newt_yarn.errors import ClusterError, InputError

from . import ports, processes, readiness
from .cache import locked
from .configuration import write_configuration
from .jars import find_jars
from .java import find_java_home
from .layout import PORT_NAMES, RECORD, Cluster, Daemon, Record, Role, check_path
from .loopback import build_agent
from .scripts import write_scripts

_log = logging.getLogger(__name__)


def up(directory: str | os.PathLike[str], *, clouds: int = 1, nodes: int = 2) -> None:
    """Start `clouds` clusters of `nodes` NodeManagers each, and return once they take files and jobs.

    The daemons outlive the caller. A stopped mini-cluster keeps its HDFS data and, where free, its ports.
    After an error or an interrupt nothing is left running.
    """
    if sys.platform != "linux":
        raise ClusterError("the mini-cluster runs on Linux only")
    if clouds < 1 or nodes < 1:
        raise InputError(f"a mini-cluster needs at least 1 cloud and 1 node, not {clouds} and {nodes}")
    root = Path(directory).resolve()
    check_path(root)
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the directory {root}: {error.strerror}") from error
    with _changing(root):
        previous_ports = _ports_of_last_run(root)
        java_home = find_java_home()
        jars = find_jars(java_home)
        agent = build_agent(java_home)
        draft = Cluster(root, Record(clouds, nodes, str(java_home), jars.folders, ports={}))
        keys = [daemon.port_key(name) for daemon in draft.daemons for name in PORT_NAMES[daemon.role]]
        processes.kill_all(root)  # Containers can outlive all the daemons of the last run.
        with ports.reserve(keys, previous_ports) as chosen:
            cluster = Cluster(root, msgspec.structs.replace(draft.record, ports=previous_ports | chosen))
            cluster.save()
            _write_files(cluster, jars.root, agent)
            try:
                _start_all(cluster)
            except BaseException:
                processes.kill_all(root)
                raise


def down(directory: str | os.PathLike[str]) -> None:
    """Stop the daemons and all containers, if there are any, even after the directory was deleted."""
    root = Path(directory).resolve()
    if not root.is_dir():
        processes.kill_all(root)
        return
    with _changing(root):
        processes.kill_all(root)


def daemons(directory: str | os.PathLike[str]) -> dict[str, psutil.Process]:
    """The live daemons, by names such as "cloud0/namenode" and "cloud0/nodemanager1"."""
    cluster = Cluster.load(Path(directory).resolve())
    return {daemon.name: process for daemon in cluster.daemons if (process := processes.find(daemon))}


def start_daemon(directory: str | os.PathLike[str], name: str) -> None:
    """Start a dead daemon again, on its ports and its data, and return once it serves."""
    cluster = Cluster.load(Path(directory).resolve())
    by_name = {daemon.name: daemon for daemon in cluster.daemons}
    if name not in by_name:
        raise InputError(f"{cluster.root} has no daemon {name!r}, only {', '.join(by_name)}")
    daemon = by_name[name]
    with _changing(cluster.root):
        # A daemon that was killed just now takes a moment to end.
        if (old := processes.find(daemon)) and psutil.wait_procs([old], timeout=2)[1]:
            raise InputError(f"{name} is already running, as process {old.pid}")
        since = time.time()
        process = processes.spawn(daemon)
        try:
            readiness.wait_until_serving([(daemon, process)], since)
        except BaseException:
            process.kill()
            process.wait()
            raise


@contextmanager
def _changing(root: Path) -> Iterator[None]:
    try:
        with locked(root):
            yield
    except OSError as error:
        raise ClusterError(f"the mini-cluster in {root} failed: {error}") from error


def _ports_of_last_run(root: Path) -> dict[str, int]:
    """Refuses a directory that is neither empty nor a stopped mini-cluster."""
    if not (root / RECORD).exists():
        if any(root.iterdir()):
            raise InputError(f"{root} is not empty and is not a mini-cluster. Name a new or empty directory")
        return {}
    if daemons(root):
        raise InputError(f"the mini-cluster in {root} is running. Stop it with: newt minicluster down {root}")
    return Cluster.load(root).record.ports


def _write_files(cluster: Cluster, jars: Path, agent: Path) -> None:
    cluster.hadoop.unlink(missing_ok=True)
    cluster.hadoop.symlink_to(jars)
    shutil.copyfile(agent, cluster.loopback_agent)
    for cloud in cluster.clouds:
        write_configuration(cloud)
    write_scripts(cluster)


def _start_all(cluster: Cluster) -> None:
    _log.info("Starting %d Hadoop daemons", len(cluster.daemons))
    since = time.time()
    # The others start while the NameNodes are formatted, and keep trying to reach them.
    started = [(each, processes.spawn(each)) for each in cluster.daemons if each.role is not Role.NAMENODE]
    for cloud in cluster.clouds:
        if not cloud.namenode.data.exists():
            _format(cloud.namenode)
        started.append((cloud.namenode, processes.spawn(cloud.namenode)))
    readiness.wait_until_serving(started, since)
    for cloud in cluster.clouds:
        readiness.make_user_folders(cloud)


def _format(namenode: Daemon) -> None:
    """Formats elsewhere and renames, so that an interrupted format is never taken for a file system."""
    partial = namenode.data.with_suffix(".partial")
    arguments = [f"-Ddfs.namenode.name.dir=file://{partial}", "-format", "-force", "-nonInteractive"]
    if processes.spawn(namenode, arguments).wait() != 0:
        raise processes.failure(namenode, "could not format HDFS")
    partial.rename(namenode.data)
