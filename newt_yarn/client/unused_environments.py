"""What `newt clean` removes from a cluster's folder of environments.

An archive stays while a job that could still run names it, and for a week after it was uploaded or lent.
The week keeps it for the next job, and for a submission that is under way. Jobs of release 0.1.0 left no loans.
"""

import posixpath
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from newt_yarn.client import environments
from newt_yarn.client.inventory import Listed
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import ClusterError, NewtError, storage_errors
from newt_yarn.storage import StoredPath, documents, locate
from newt_yarn.storage.hdfs import HdfsPath
from newt_yarn.storage.jobdir import JobDir, Launch
from newt_yarn.units import DAY_S, show_size

_KEPT_DAYS = 7
_ARCHIVE = re.compile(r"[0-9a-f]{32}\.(tar\.gz|tgz|tar|zip)|\.draft-[0-9a-f]+")
_INDEX = re.compile(r"[0-9a-f]{32}\.json")


@dataclass(frozen=True)
class Plan:
    folder: StoredPath
    places: list[StoredPath]
    archives: int = 0
    size: int = 0

    def __str__(self) -> str:
        return f"{self.folder}: remove {self.archives} unused archive(s), {show_size(self.size)}, and old records"

    @storage_errors()
    def carry_out(self) -> None:
        """Spares what has been lent since it was planned: the user may have been asked in between."""
        loans = {name for name in self.folder.list() if name.startswith(environments.LOAN_PREFIX)}
        loans -= {place.name for place in self.places}
        lent = {one for name in loans for one in documents.read(self.folder / name, environments.Loan).archives}
        for place in self.places:
            if place.name not in lent:
                place.delete()


@storage_errors()
def plan(cluster: Cluster, jobs: Iterable[Listed], older_than_days: float) -> Plan:
    folder = environments.folder_of(cluster)
    assert isinstance(folder, HdfsPath)
    if not folder.exists():
        return Plan(folder, [])
    modified, limit = folder.modified(), time.time() - max(older_than_days, _KEPT_DAYS) * DAY_S
    old = {name for name, at in modified.items() if at < limit}
    launches = [launch for job in jobs if job.state != "finished" for launch in _launches(job, cluster)]
    needed = {posixpath.basename(url) for launch in launches for url in launch.archives.values()}
    records = set()
    for name in modified:
        if name.startswith(environments.LOAN_PREFIX):
            loan = documents.read(folder / name, environments.Loan)
            if name in old and _is_over(JobDir(locate(loan.job_dir, cluster.hadoop_conf))):
                records.add(name)
            else:
                needed.update(loan.archives)
    unused = set(filter(_ARCHIVE.fullmatch, old)) - needed
    records |= {name for name in filter(_INDEX.fullmatch, old) if documents.read(folder / name, str) in unused}
    size = sum((folder / name).size() for name in unused)
    return Plan(folder, [folder / name for name in (*sorted(records), *sorted(unused))], len(unused), size)


def _launches(job: Listed, cluster: Cluster) -> list[Launch]:
    """A job is also listed as unreadable when only YARN does not answer, and it may be running."""
    if job.found:
        return [cloud.launch for cloud in job.clouds]
    if job.job_dir == cluster.name:
        raise ClusterError(f"its jobs could not be listed: {job.busy}")
    with suppress(FileNotFoundError, NotADirectoryError):  # it is no job
        return [JobDir(locate(job.job_dir, cluster.hadoop_conf)).last_launch()]
    return []


def _is_over(place: JobDir) -> bool:
    """Whether the job has finished or been removed. One that cannot be read may be neither."""
    with suppress(OSError, NewtError):
        if not (place / "job.json").exists():
            return True
        return (place.verdict(place.last_launch_number()) or {}).get("state") == "finished"
    return False
