"""What `newt clean` does to a job."""

import time
from dataclasses import dataclass, field

from newt_yarn.client.certified import federation
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.inventory import Listed
from newt_yarn.errors import InputError, storage_errors
from newt_yarn.storage import StoredPath, leftovers, locate
from newt_yarn.storage.jobdir import JobDir
from newt_yarn.units import DAY_S


@dataclass(frozen=True)
class Plan:
    job: Listed
    remark: str
    places: list[StoredPath] = field(default_factory=list)
    whole: bool = False

    def __str__(self) -> str:
        return f"{self.job.job_dir} ({self.job.state}): {self.remark}"

    @storage_errors()
    def carry_out(self) -> None:
        clouds = self.job.clouds
        if any(cloud.place.last_launch_number() != cloud.launch.number for cloud in clouds):
            raise InputError(f"{self.job.job_dir} has just been resumed, so it and any later job are left as they are")
        for place in self.places:
            place.delete()
        if self.whole:
            for cloud in clouds:
                _remove_if_empty(cloud.place.root)
            if len(clouds) > 1:
                top = JobDir(clouds[0].place.root if clouds[0].launch.cluster else locate(self.job.job_dir))
                federation.receipt_file(top).delete()
                _remove_if_empty(top.root)


@storage_errors()
def plan(job: Listed, delete: str | None, older_than_days: float) -> Plan:
    """`delete` is None, "finished" or "ended"."""
    if job.busy:
        return Plan(job, f"left alone: {job.busy}")
    if older_than_days and time.time() - job.started < older_than_days * DAY_S:
        return Plan(job, "left alone: it is too recent")
    finished = job.state == "finished"
    if delete == "ended" or (delete and finished):
        places = [one for cloud in job.clouds for one in leftovers.everything(cloud.place, cloud.job, cloud.launch)]
        lost = "its stored result" if finished else "the means to resume it"
        return Plan(job, f"remove the whole job, with its log and {lost}", places, whole=True)
    places = [place for cloud in job.clouds for place in _needless(cloud, finished)]
    names = ", ".join(sorted({place.name for place in places}))
    return Plan(job, f"remove {names}" if places else "nothing to remove", places)


def _needless(cloud: CloudJob, finished: bool) -> list[StoredPath]:
    spent = leftovers.spent(cloud.place, cloud.job, cloud.launch) if finished else []
    return [*leftovers.scratch(cloud.place, cloud.job), *spent]


def _remove_if_empty(folder: StoredPath) -> None:
    if folder.exists() and not folder.list():
        folder.delete()
