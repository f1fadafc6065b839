"""The user's jobs, and the state of each."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

from newt_yarn import report
from newt_yarn.client import staging
from newt_yarn.client.api import handle_of
from newt_yarn.client.certified import federation
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.parallel import in_parallel
from newt_yarn.clusters import config
from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.launcher import Launcher, launcher_for
from newt_yarn.errors import NewtError, storage_errors
from newt_yarn.report import Report
from newt_yarn.units import DAY_S

_READERS = 8
_SUBMISSION_S = DAY_S
"""For how long a job that has not been started may still be uploading its input."""


@dataclass(frozen=True)
class Listed:
    job_dir: str
    state: str
    """A report's state, or "unreadable"."""
    found: federation.Found | None = None
    busy: str = ""
    """Why some of it may still be running, or cannot be seen. Empty if it has certainly ended everywhere."""

    @property
    def clouds(self) -> list[CloudJob]:
        return list(self.found.clouds.values()) if self.found else []

    def row(self) -> dict[str, str | None]:
        job = self.clouds[0].job if self.clouds else None
        return {
            "job_dir": self.job_dir,
            "state": self.state,
            "name": job.name if job else None,
            "kind": job.kind if job else None,
            "submitted": time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self.started)) if job else None,
        }

    @property
    def started(self) -> float:
        """When it was submitted, or last resumed."""
        return max((cloud.launch.created for cloud in self.clouds), default=0.0)


@storage_errors()
def find(job_dirs: Sequence[str], on: str | None) -> list[Listed]:
    """The jobs named; or else those in the default folder of each cluster, or of this machine."""
    clusters = config.load(on)
    with _Launchers() as launchers:
        if job_dirs:
            return [_examine(job_dir, clusters, launchers) for job_dir in dict.fromkeys(job_dirs)]
        members: list[Cluster | None] = [*clusters] or [None]
        folders, errors = in_parallel(_default_job_dirs, dict(enumerate(members)))
        if not folders:
            raise next(iter(errors.values()))
        jobs = [Listed(clusters[number].name, "unreadable", busy=str(error)) for number, error in errors.items()]
        for number, found in folders.items():
            seen = {str(cloud.place) for job in jobs for cloud in job.clouds}  # a voted job is in each of its clouds
            examine = partial(_try_to_examine, clusters=clusters[number : number + 1], launchers=launchers)
            with ThreadPoolExecutor(_READERS if clusters else 1) as pool:
                jobs += pool.map(examine, (job_dir for job_dir in found if job_dir not in seen))
    return sorted(jobs, key=lambda job: job.started)


class _Launchers(ExitStack):
    """One for each cluster, since each starts a JVM. They serve one question at a time."""

    def __init__(self) -> None:
        super().__init__()
        self._by_conf: dict[str | None, tuple[Launcher, threading.Lock]] = {}
        self._adding = threading.Lock()

    def status(self, cloud: CloudJob) -> Report:
        with self._adding:
            if cloud.hadoop_conf not in self._by_conf:
                launcher = self.enter_context(closing(launcher_for(cloud.launch.cluster)))
                self._by_conf[cloud.hadoop_conf] = launcher, threading.Lock()
        launcher, asking = self._by_conf[cloud.hadoop_conf]
        with asking:
            return cloud.status(launcher)


def _default_job_dirs(cluster: Cluster | None) -> list[str]:
    folder = staging.place_job_dir(None, "", cluster).root.parent
    with suppress(FileNotFoundError):
        return [str(folder / name) for name in sorted(folder.list())]
    return []


def _try_to_examine(job_dir: str, clusters: list[Cluster], launchers: _Launchers) -> Listed:
    try:
        return _examine(job_dir, clusters, launchers)
    except NewtError as error:
        return Listed(job_dir, "unreadable", busy=str(error))


@storage_errors()
def _examine(job_dir: str, clusters: list[Cluster], launchers: _Launchers) -> Listed:
    found = federation.find(job_dir, clusters)
    clouds = list(found.clouds.values())
    verdicts = [(cloud, cloud.verdict()) for cloud in clouds]
    states = [report.checked(verdict or launchers.status(cloud))["state"] for cloud, verdict in verdicts]
    doubts = [_doubt(cloud) for cloud, verdict in verdicts if not verdict]
    if found.manifest and len(clouds) < len(found.manifest.unchecked().clouds):
        doubts.append("some of its clouds cannot be reached from here")
    busy = "it is running" if "running" in states else next(filter(None, doubts), "")
    # Only where the clouds differ is it worth counting the certificates.
    state = states[0] if len(set(states)) == 1 else handle_of(found).status()["state"]
    return Listed(found.job_dir, state, found, busy)


def _doubt(cloud: CloudJob) -> str:
    """Why a job with no verdict may be alive, although it reads as interrupted."""
    if not cloud.launched:
        return "it may still be being submitted" if time.time() - cloud.launch.created < _SUBMISSION_S else ""
    return f"it may be running on {host}" if (host := cloud.other_host()) else ""
