"""Runs a job as a YARN application, through Skein's Java driver."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from newt_yarn.clusters import skein_driver, spec
from newt_yarn.clusters.capacity import Capacity
from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.skein_support import skein
from newt_yarn.errors import ClusterError
from newt_yarn.protocol import credentials
from newt_yarn.storage import kerberos
from newt_yarn.storage.jobdir import Job, JobDir, Launch, Launched

_ENDED = ("FINISHED", "FAILED", "KILLED")


class YarnLauncher:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._client: Any = None
        self._nodes: list[str] = []

    def check(self, job: Job, launch: Launch) -> None:
        room = self.capacity()
        self._nodes = [node.id for node in room.nodes]
        if len(room.nodes) < launch.hosts:
            raise ClusterError(
                f"faults={job.options.faults} needs replicas on {launch.hosts} distinct hosts, "
                f"but cluster {self._cluster.name!r} has {len(room.nodes)}"
            )
        needed = launch.hosts * (job.options.ranks if job.kind == "bsp" else 1)
        room.require(needed, launch.memory, spec.master_mib(needed, launch.tasks))

    def capacity(self) -> Capacity:
        with self._driver() as driver:
            nodes, queues = driver.get_nodes(["RUNNING"]), driver.get_all_queues()
        return Capacity.of(self._cluster, nodes, queues)

    def start(self, job_dir: JobDir, job: Job, launch: Launch) -> Launched:
        renew_at = kerberos.renewal_time(self._cluster.hadoop_conf)
        with tempfile.TemporaryDirectory() as folder, self._driver() as driver:
            # As files, so that the key is not in the spec.
            key, certificate = Path(folder, "skein.pem"), Path(folder, "skein.crt")
            for path, data in zip((key, certificate), credentials.generate(skein_driver.SKEIN_PEER), strict=True):
                path.write_bytes(data)
            security = skein.Security(cert_file=str(certificate), key_file=str(key))
            return Launched(
                application=driver.submit(spec.build(job_dir, job, launch, self._cluster, self._nodes, security)),
                renew_at=renew_at,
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
        started = found.state in ("RUNNING", *_ENDED) or "AM container is launched" in found.diagnostics
        return None if started else f"{found.id} is {found.state}: {found.diagnostics}"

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
            self._client = self._client or skein_driver.start(self._cluster)
            yield self._client
        except (skein.SkeinError, ValueError, OSError, subprocess.CalledProcessError) as error:
            raise ClusterError(f"cluster {self._cluster.name!r}: {str(error).partition(chr(10) + chr(9))[0]}") from None
