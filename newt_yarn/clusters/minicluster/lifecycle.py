"""Bringing a mini-cluster up and down. Whatever changes a cluster holds the lock on its directory."""

import logging
import os
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
import psutil

from newt_yarn.errors import ClusterError, InputError

from . import admin, ports, processes, readiness, realm
from .cache import locked
from .configuration import write_configuration
from .jars import find_jars
from .java import find_java_home
from .layout import PORT_NAMES, RECORD, Cloud, Cluster, Daemon, Record, Role, check_path
from .loopback import build_agent
from .scripts import write_scripts

_log = logging.getLogger(__name__)


def up(
    directory: str | os.PathLike[str],
    *,
    clouds: int = 1,
    nodes: int = 2,
    kerberos: bool = False,
    ha: bool = False,
    settings: Mapping[str, str] | None = None,
    web_port: int | None = None,
) -> None:
    """Start `clouds` clusters of `nodes` NodeManagers each, and return once they take files and jobs.

    The daemons outlive the caller. A stopped mini-cluster keeps its HDFS data and, where free, its ports.
    After an error or an interrupt nothing is left running. `settings` add to Hadoop's configuration, or replace ours.
    `web_port` fixes the port of the first cloud's YARN page, and the other clouds take the next ones.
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
        previous_ports = _ports_of_last_run(root, ha)
        for tool in realm.TOOLS if kerberos else ():
            realm.find_tool(tool)
        java_home = find_java_home()
        jars = find_jars(java_home)
        agent = build_agent(java_home)
        draft = Cluster(root, Record(clouds, nodes, str(java_home), jars.folders, {}, kerberos, ha))
        keys = [daemon.port_key(name) for daemon in draft.daemons for name in PORT_NAMES[daemon.role]]
        processes.kill_all(root)  # Containers can outlive all the daemons of the last run.
        pages = [cloud.resourcemanager.port_key("http") for cloud in draft.clouds]
        fixed = {key: port for port, key in enumerate(pages, web_port)} if web_port else {}
        with ports.reserve(keys, previous_ports | fixed) as chosen:
            if taken := [port for key, port in fixed.items() if chosen[key] != port]:
                raise InputError(f"port {taken[0]} is not free; choose another --web-port")
            cluster = Cluster(root, msgspec.structs.replace(draft.record, ports=previous_ports | chosen))
            cluster.save()
            _write_files(cluster, jars.root, agent, settings or {})
            try:
                _start_all(cluster)
            except BaseException:
                processes.kill_all(root)
                raise


def fetch() -> None:
    """Fill the cache, so that `up` needs no network."""
    java_home = find_java_home()
    find_jars(java_home)
    build_agent(java_home)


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


def fail_over(directory: str | os.PathLike[str], cloud: int = 0) -> str:
    """Make the standby NameNode the active one, whether the other is alive or dead. Returns its name."""
    found = _cloud(directory, cloud)
    with _changing(found.cluster.root):
        active = {each.name: _is_active(each) for each in found.namenodes}
        standby = next((each for each in found.namenodes if active.get(each.name) is False), None)
        if standby is None:
            raise InputError(f"{found.name} has no standby NameNode running; start the mini-cluster with --ha")
        for namenode in found.namenodes:
            if active.get(namenode.name):
                admin.deactivate(namenode)
        admin.activate(standby)
    return standby.name


def as_superuser(directory: str | os.PathLike[str], command: str, *arguments: str, cloud: int = 0) -> str:
    """Run `hdfs` or `yarn` with an administrator's rights, and return what it prints."""
    return admin.run(_cloud(directory, cloud), command, *arguments)


def _is_active(namenode: Daemon) -> bool | None:
    """None if it is dead. One that was killed just now takes a moment to end."""
    try:
        return readiness.is_active(namenode)
    except ClusterError:
        if (process := processes.find(namenode)) and psutil.wait_procs([process], timeout=5)[1]:
            raise
        return None


def _cloud(directory: str | os.PathLike[str], number: int) -> Cloud:
    clouds = Cluster.load(Path(directory).resolve()).clouds
    if not 0 <= number < len(clouds):
        raise InputError(f"{directory} has no cloud {number}, only 0 to {len(clouds) - 1}")
    return clouds[number]


@contextmanager
def _changing(root: Path) -> Iterator[None]:
    try:
        with locked(root):
            yield
    except OSError as error:
        raise ClusterError(f"the mini-cluster in {root} failed: {error}") from error


def _ports_of_last_run(root: Path, ha: bool) -> dict[str, int]:
    """Refuses a directory that is neither empty nor a stopped mini-cluster."""
    if not (root / RECORD).exists():
        if any(root.iterdir()):
            raise InputError(f"{root} is not empty and is not a mini-cluster. Name a new or empty directory")
        return {}
    if daemons(root):
        raise InputError(f"the mini-cluster in {root} is running. Stop it with: newt minicluster down {root}")
    last = Cluster.load(root).record
    if last.ha != ha:
        raise InputError(f"the HDFS in {root} was made {'with' if last.ha else 'without'} --ha, and must stay so")
    return last.ports


def _write_files(cluster: Cluster, jars: Path, agent: Path, settings: Mapping[str, str]) -> None:
    cluster.hadoop.unlink(missing_ok=True)
    cluster.hadoop.symlink_to(jars)
    shutil.copyfile(agent, cluster.loopback_agent)
    for cloud in cluster.clouds:
        write_configuration(cloud, settings)
    if cluster.record.kerberos:
        realm.create(cluster)
    write_scripts(cluster)


def _start_all(cluster: Cluster) -> None:
    hadoop = [daemon for cloud in cluster.clouds for daemon in cloud.daemons]
    _log.info("Starting %d Hadoop daemons", len(hadoop))
    since = time.time()
    if cluster.record.kerberos:
        readiness.wait_until_serving([(cluster.kdc, processes.spawn(cluster.kdc))], since)
        realm.log_in_user(cluster)
    # The others start while the NameNodes are formatted, and keep trying to reach them.
    started = [(each, processes.spawn(each)) for each in hadoop if each.role is not Role.NAMENODE]
    for cloud in cluster.clouds:
        first = cloud.namenodes[0]
        for namenode in cloud.namenodes:
            if not namenode.data.exists():
                _format(namenode, like=first)
        started += [(namenode, processes.spawn(namenode)) for namenode in cloud.namenodes]
    readiness.wait_until_serving(started, since)
    if cluster.record.ha:
        for cloud in cluster.clouds:
            admin.activate(cloud.namenodes[0])
        readiness.wait_until_serving(started, since)
    for cloud in cluster.clouds:
        readiness.make_user_folders(cloud)


def _format(namenode: Daemon, like: Daemon) -> None:
    """Formats elsewhere and renames, so that an interrupted format is never taken for a file system."""
    partial = namenode.data.with_suffix(".partial")
    arguments = [f"-Ddfs.namenode.name.dir=file://{partial}", "-format", "-force", "-nonInteractive"]
    if namenode != like:
        shutil.copytree(like.data, partial, dirs_exist_ok=True)
    elif processes.spawn(namenode, arguments).wait() != 0:
        raise processes.failure(namenode, "could not format HDFS")
    partial.rename(namenode.data)
