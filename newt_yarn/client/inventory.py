"""The user's jobs, and the state of each."""

import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from newt_yarn import report
from newt_yarn.client import staging
from newt_yarn.client.api import handle_of
from newt_yarn.client.certified import federation
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.parallel import in_parallel
from newt_yarn.clusters import config
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import NewtError, storage_errors
from newt_yarn.storage import documents
from newt_yarn.storage.jobdir import Launched

_SUBMISSION_S = 86_400.0
"""For how long a job that has not been started may still be uploading its input."""


@dataclass(frozen=True)
class Listed:
    job_dir: str
    state: str
    """A report's state, or "unreadable"."""
    clouds: list[CloudJob] = field(default_factory=list)
    busy: str = ""
    """Why some of it may still be running, or cannot be seen. Empty if it has certainly ended everywhere."""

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
    if job_dirs:
        return [_examine(job_dir, clusters) for job_dir in dict.fromkeys(job_dirs)]
    members: list[Cluster | None] = [*clusters] or [None]
    folders, errors = in_parallel(_default_job_dirs, dict(enumerate(members)))
    if not folders:
        raise next(iter(errors.values()))
    jobs = [Listed(clusters[number].name, "unreadable", busy=str(error)) for number, error in errors.items()]
    seen: set[str] = set()
    for number, found in folders.items():
        for job_dir in found:
            if job_dir not in seen:  # a voted job has a directory in each of its clouds
                try:
                    jobs.append(_examine(job_dir, clusters[number : number + 1]))
                except NewtError as error:
                    jobs.append(Listed(job_dir, "unreadable", busy=str(error)))
                seen.update(str(cloud.place) for cloud in jobs[-1].clouds)
    return sorted(jobs, key=lambda job: job.started)


def _default_job_dirs(cluster: Cluster | None) -> list[str]:
    folder = staging.place_job_dir(None, "", cluster).root.parent
    with suppress(FileNotFoundError):
        return [str(folder / name) for name in sorted(folder.list())]
    return []


@storage_errors()
def _examine(job_dir: str, clusters: list[Cluster]) -> Listed:
    found = federation.find(job_dir, clusters)
    clouds = list(found.clouds.values())
    verdicts = [cloud.verdict() for cloud in clouds]
    states = [
        report.checked(verdict or cloud.status())["state"] for cloud, verdict in zip(clouds, verdicts, strict=True)
    ]
    doubts = [_doubt(cloud) for cloud, verdict in zip(clouds, verdicts, strict=True) if not verdict]
    if found.manifest and len(clouds) < len(found.manifest.unchecked().clouds):
        doubts.append("some of its clouds cannot be reached from here")
    busy = "it is running" if "running" in states else next(filter(None, doubts), "")
    # Only where the clouds differ is it worth counting the certificates.
    state = states[0] if len(set(states)) == 1 else handle_of(found).status()["state"]
    return Listed(found.job_dir, state, clouds, busy)


def _doubt(cloud: CloudJob) -> str:
    """Why a job with no verdict may be alive, although it reads as interrupted."""
    try:
        launched = documents.read(cloud.place.launched_file(cloud.launch.number), Launched)
    except FileNotFoundError:
        return "it may still be being submitted" if time.time() - cloud.launch.created < _SUBMISSION_S else ""
    return f"it may be running on {launched.host}" if launched.host not in ("", socket.gethostname()) else ""
