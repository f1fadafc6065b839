"""Starting a job's master, and finding out later whether it is still there."""

from typing import Protocol

from newt_yarn.clusters.config import Cluster
from newt_yarn.storage.jobdir import Job, JobDir, Launch, Launched


class Launcher(Protocol):
    def check(self, job: Job, launch: Launch) -> None:
        """Refuses a job that could never run here."""

    def start(self, job_dir: JobDir, job: Job, launch: Launch) -> Launched: ...

    def ended(self, job_dir: JobDir, launched: Launched) -> str | None:
        """Why nothing of the launch is left, or None while something is."""

    def waiting(self, launched: Launched) -> str | None:
        """Why the scheduler has not started the master yet, or None once it has."""

    def stop(self, launched: Launched) -> None:
        """Kills whatever is left."""

    def close(self) -> None: ...


def launcher_for(cluster: Cluster | None) -> Launcher:
    if cluster is None:
        from newt_yarn.clusters.local import LocalLauncher

        return LocalLauncher()
    from newt_yarn.clusters.yarn import YarnLauncher

    return YarnLauncher(cluster)
