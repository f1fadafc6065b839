"""Runs a job as a YARN application, through Skein's Java driver."""

import math
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from newt_yarn.clusters import spec
from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.skein_support import environment, skein, without_proxies
from newt_yarn.errors import ClusterError
from newt_yarn.protocol import credentials
from newt_yarn.storage import hadoop_conf
from newt_yarn.storage.jobdir import Job, JobDir, Launch, Launched
from newt_yarn.units import MIB, show_size

_CONNECT_S = 3.0
_SKEIN_PEER = "skein-internal"
# The driver is short-lived, so its start matters and its peak speed does not.
_DRIVER_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m")
_ENDED = ("FINISHED", "FAILED", "KILLED")


class YarnLauncher:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._client: Any = None
        self._nodes: list[str] = []

    def check(self, job: Job, launch: Launch) -> None:
        memory, name = launch.memory, self._cluster.queue or "default"
        with self._driver() as driver:
            running = driver.get_nodes(["RUNNING"])
            queues = driver.get_all_queues()
        nodes, self._nodes = [node.total_resources for node in running], [node.id for node in running]
        if len(nodes) < launch.hosts:
            raise ClusterError(
                f"faults={job.options.faults} needs replicas on {launch.hosts} distinct hosts, "
                f"but cluster {self._cluster.name!r} has {len(nodes)}"
            )
        needed = launch.containers if job.kind == "bsp" else launch.hosts
        queue = next((found for found in queues if name in (found.name, found.name.removeprefix("root."))), None)
        if queue is None and self._cluster.queue and not any(f.name == name.rpartition(".")[2] for f in queues):
            known = ", ".join(found.name for found in queues)
            raise ClusterError(f"cluster {self._cluster.name!r} has no queue {name!r}; its queues are {known}")
        mib = math.ceil(memory / MIB)
        wanted = f"{needed} containers of {show_size(memory)}"
        room = sum(node.memory // mib for node in nodes)
        if room < needed:
            largest = show_size(max((node.memory for node in nodes), default=0) * MIB)
            raise ClusterError(
                f"the job needs {wanted}, but the cluster's {len(nodes)} nodes, of at most {largest}, hold {room}"
            )
        allowed = sum(node.memory for node in nodes) * queue.max_capacity / 100 if queue else 0
        # A queue may be overdrawn by one container.
        if allowed > 0 and (needed - 1) * mib + spec.master_mib(needed) > allowed:
            raise ClusterError(
                f"the job needs {wanted} and {spec.master_mib(needed)} MiB for its master, "
                f"but queue {name!r} may use only {show_size(allowed * MIB)}"
            )

    def start(self, job_dir: JobDir, job: Job, launch: Launch) -> Launched:
        with tempfile.TemporaryDirectory() as folder, self._driver() as driver:
            # As files, so that the key is not in the spec.
            key, certificate = Path(folder, "skein.pem"), Path(folder, "skein.crt")
            for path, data in zip((key, certificate), credentials.generate(_SKEIN_PEER), strict=True):
                path.write_bytes(data)
            security = skein.Security(cert_file=str(certificate), key_file=str(key))
            return Launched(
                application=driver.submit(spec.build(job_dir, job, launch, self._cluster, self._nodes, security))
            )

    def ended(self, job_dir: JobDir, launched: Launched) -> str | None:
        with self._driver() as driver:
            try:
                found = driver.application_report(launched.application)
            except ValueError:
                return f"YARN no longer knows {launched.application}"
        if found.state not in _ENDED:
            return None
        return (
            f"{launched.application} ended as {found.final_status}: {found.diagnostics.strip()[-1500:]}\n"
            f"Its containers' logs: yarn logs -applicationId {launched.application}"
        )

    def waiting(self, launched: Launched) -> str | None:
        with self._driver() as driver:
            found = driver.application_report(launched.application)
        return None if found.state in ("RUNNING", *_ENDED) else f"{found.id} is {found.state}: {found.diagnostics}"

    def stop(self, launched: Launched) -> None:
        with self._driver() as driver, suppress(ValueError):
            driver.kill_application(launched.application)

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    @contextmanager
    def _driver(self) -> Iterator[Any]:
        try:
            self._client = self._client or self._start_driver()
            yield self._client
        except (skein.SkeinError, ValueError, OSError, subprocess.CalledProcessError) as error:
            raise ClusterError(f"cluster {self._cluster.name!r}: {str(error).partition(chr(10) + chr(9))[0]}") from None

    def _start_driver(self) -> Any:
        conf = self._cluster.hadoop_conf
        self._reach_resource_manager()
        folders = [os.path.join(os.path.dirname(conf), "bin"), os.environ.get("PATH", "")]
        if home := os.environ.get("HADOOP_HOME"):
            folders.append(os.path.join(home, "bin"))
        yarn = shutil.which("yarn", path=os.pathsep.join(folders))
        if yarn is None:
            raise ClusterError("Hadoop's `yarn` command is not on PATH, and Skein needs it to find Hadoop's jars")
        key, certificate = credentials.generate(_SKEIN_PEER)
        path = os.pathsep.join((os.path.dirname(yarn), folders[1]))
        with without_proxies(), environment({"HADOOP_CONF_DIR": conf, "YARN_CONF_DIR": None, "PATH": path}):
            options = [*_DRIVER_OPTIONS, *os.environ.get("SKEIN_DRIVER_JAVA_OPTIONS", "").split()]
            with tempfile.NamedTemporaryFile() as log:
                try:
                    security = skein.Security(cert_bytes=certificate, key_bytes=key)
                    return skein.Client(security=security, log=log.name, java_options=options)
                except skein.DriverError:
                    said = log.read()[-1500:].decode(errors="replace")
                    raise ClusterError(f"Skein's Java driver did not start:\n{said}") from None

    def _reach_resource_manager(self) -> None:
        """Hadoop's own client would keep trying for a quarter of an hour."""
        settings = hadoop_conf.settings(self._cluster.hadoop_conf)
        ids = settings.get("yarn.resourcemanager.ha.rm-ids", "")
        failures = []
        for suffix in [f".{one.strip()}" for one in ids.split(",") if one.strip()] or [""]:
            host = settings.get(f"yarn.resourcemanager.hostname{suffix}")
            address = settings.get(f"yarn.resourcemanager.address{suffix}") or (host and f"{host}:8032")
            if not address or "${" in address:
                return
            host, _, port = address.partition(":")
            try:
                socket.create_connection((host, int(port or 8032)), _CONNECT_S).close()
            except OSError as error:
                failures.append(f"{address} ({error.strerror or error})")
            else:
                return
        raise ClusterError(f"cluster {self._cluster.name!r}: no ResourceManager answers at {', '.join(failures)}")
