"""Asking daemons, through their web services, whether they serve."""

import http.client
import json
import os
import pwd
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any
from urllib.parse import quote, urlencode

import psutil

from newt_yarn.errors import ClusterError

from . import admin, processes, realm
from .layout import Cloud, Daemon, Role

_TIMEOUT_S = 90
_TIMEOUT_PER_DAEMON_S = 10

Started = Sequence[tuple[Daemon, subprocess.Popen[bytes]]]


class _NotReadyError(Exception):
    """Says what is still missing."""


def wait_until_serving(started: Started, since: float) -> None:
    """Wait until each daemon, started after the time `since`, serves and has met its running peers."""
    timeout_s = _TIMEOUT_S + _TIMEOUT_PER_DAEMON_S * len(started)
    deadline = time.monotonic() + timeout_s
    for daemon, _ in started:
        while True:
            _check_alive(started)
            try:
                _check_serving(daemon, since)
                break
            except _NotReadyError as reason:
                if time.monotonic() > deadline:
                    raise processes.failure(daemon, f"was not ready after {timeout_s} s: {reason}") from None
            time.sleep(0.2)
    _check_alive(started)


def make_user_folders(cloud: Cloud) -> None:
    user = superuser = pwd.getpwuid(os.getuid()).pw_name
    if cloud.cluster.record.kerberos:
        user, superuser = realm.USER, realm.SUPERUSER
    for path, operation in (
        (f"/user/{user}", {"op": "MKDIRS", "permission": "755"}),
        (f"/user/{user}", {"op": "SETOWNER", "owner": user}),
        ("/tmp", {"op": "MKDIRS", "permission": "1777"}),
    ):
        query = urlencode({**operation, "user.name": superuser})
        try:
            _request(cloud.namenodes[0], f"/webhdfs/v1{quote(path)}?{query}", "PUT")
        except _NotReadyError as reason:
            raise ClusterError(f"could not make {path} on the HDFS of {cloud.name}: {reason}") from None


def is_active(namenode: Daemon) -> bool:
    """Whether it is not on standby."""
    try:
        return bool(_metric(namenode, "State", "Status") == "active")
    except _NotReadyError as reason:
        raise ClusterError(str(reason)) from None


def _check_alive(started: Started) -> None:
    for daemon, process in started:
        if process.poll() is not None:
            raise processes.failure(daemon, f"ended with status {process.returncode}")


def _check_serving(daemon: Daemon, since: float) -> None:
    cloud = daemon.cloud
    match daemon.role:
        case Role.NAMENODE | Role.DATANODE:
            _metric(daemon, "ClusterId")
            for namenode in filter(_runs, cloud.namenodes if _runs(cloud.datanode) else ()):
                _check_writable(namenode)
        case Role.KDC:
            try:
                socket.create_connection(("127.0.0.1", daemon.port("rpc")), timeout=10).close()
            except OSError as error:
                raise _NotReadyError(f"{daemon.name} does not answer: {error}") from error
        case Role.RESOURCEMANAGER:
            if _request(daemon, "/ws/v1/cluster/info")["clusterInfo"]["state"] != "STARTED":
                raise _NotReadyError("it is still starting")
            for node in filter(_runs, cloud.nodemanagers):
                _check_registered(node, since=0)
        case Role.NODEMANAGER:
            _request(daemon, "/ws/v1/node/info")
            if _runs(cloud.resourcemanager):
                _check_registered(daemon, since)


def _runs(daemon: Daemon) -> bool:
    process = processes.find(daemon)
    try:
        return process is not None and process.status() != psutil.STATUS_STOPPED
    except psutil.NoSuchProcess:
        return False


def _check_writable(namenode: Daemon) -> None:
    cloud = namenode.cloud
    # Both sides are asked, since each remembers the other from before a restart.
    links = json.loads(_metric(cloud.datanode, "BPServiceActorInfo"))
    datanodes = json.loads(_metric(namenode, "LiveNodes")).values()
    own_links = [link for link in links if link["NamenodeAddress"].endswith(f":{namenode.port('rpc')}")]
    if not any(link["ActorState"] == "RUNNING" for link in own_links):
        raise _NotReadyError("the DataNode has not registered")
    if not any(datanode["capacity"] for datanode in datanodes):
        raise _NotReadyError("the DataNode has reported no storage")
    if _metric(namenode, "State", "Status") != "active":
        return  # A standby may stay in safe mode until it has read the newest edits.
    safe_mode = _metric(namenode, "Safemode")
    if "In safe mode extension" in safe_mode:
        # All blocks are reported. The NameNode would wait 30 s more, for DataNodes that do not exist.
        with suppress(ClusterError):
            admin.run(cloud, "hdfs", "dfsadmin", "-safemode", "leave")
    if safe_mode:
        raise _NotReadyError(safe_mode)


def _check_registered(node: Daemon, since: float) -> None:
    listing = _request(node.cloud.resourcemanager, "/ws/v1/cluster/nodes")["nodes"] or {}
    for entry in listing.get("node", []):
        # The time tells this NodeManager from a dead one on the same port, which stays listed as running.
        if entry["id"].endswith(f":{node.port('rpc')}") and entry["lastHealthUpdate"] >= since * 1000:
            if entry["state"] == "RUNNING":
                return
            raise _NotReadyError(f"{node.name} is {entry['state']} {entry.get('healthReport', '')}")
    raise _NotReadyError(f"{node.name} has not registered")


def _metric(daemon: Daemon, name: str, bean: str = "Info") -> Any:
    service = "NameNode" if daemon.role is Role.NAMENODE else "DataNode"
    beans = _request(daemon, f"/jmx?get=Hadoop:service={service},name={service}{bean}::{name}")["beans"]
    if not beans or name not in beans[0]:
        raise _NotReadyError(f"{daemon.name} is still starting")
    return beans[0][name]


def _request(daemon: Daemon, path: str, method: str = "GET") -> Any:
    # Unlike urllib, http.client ignores proxy variables.
    with closing(http.client.HTTPConnection("127.0.0.1", daemon.port("http"), timeout=10)) as connection:
        try:
            connection.request(method, path, headers={"Accept": "application/json"})
            response = connection.getresponse()
            body = response.read()
            if response.status != http.HTTPStatus.OK:
                raise _NotReadyError(f"{daemon.name} answers {response.status}: {body[:300]!r}")
            return json.loads(body or b"null")
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise _NotReadyError(f"{daemon.name} does not answer: {error}") from error
