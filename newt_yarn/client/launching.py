"""Starting a job's first launch in one cloud, and its later ones."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from newt_yarn.client import environments, staging
from newt_yarn.client.cloud import CloudJob
from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.launcher import Launcher, launcher_for
from newt_yarn.errors import ClusterError
from newt_yarn.storage import documents
from newt_yarn.storage.jobdir import Job, JobDir, Launch


class Route:
    """How a new job gets to its master. By default this client starts it."""

    def launcher(self, cluster: Cluster | None) -> Launcher:
        return launcher_for(cluster)

    def prepare(self, job: Job, launch: Launch) -> Launch:
        return environments.provide(launch)


_routes = [Route()]


@contextmanager
def routed(route: Route) -> Iterator[None]:
    """Sends the jobs that this process submits another way, in all of its threads."""
    _routes.append(route)
    try:
        yield
    finally:
        _routes.pop()


def submit(place: JobDir, job: Job, launch: Launch, uploads: Iterable[staging.Upload]) -> CloudJob:
    """Fills a new job directory and starts its master. A failure leaves nothing behind."""

    def prepare() -> None:
        nonlocal launch
        launch = _routes[-1].prepare(job, launch)
        staging.upload(staging.document_uploads(place, job, launch), meanwhile=partial(environments.lend, launch))

    place.create(job.kind)
    try:
        with _launcher(launch.cluster) as launcher:
            # The check starts a JVM, and preparing may pack an environment.
            staging.upload([partial(launcher.check, job, launch), *uploads], meanwhile=prepare)
            return _start(place, job, launch, launcher)
    except BaseException:
        with suppress(OSError):
            place.root.delete()
        raise


def relaunch(earlier: CloudJob, launch: Launch) -> CloudJob:
    """Starts a job that has stopped."""
    with _launcher(launch.cluster) as launcher:
        earlier.give_way(launcher)
        return start_again(earlier, prepare_again(earlier, launch, launcher), launcher)


def prepare_again(earlier: CloudJob, launch: Launch, launcher: Launcher) -> Launch:
    """All that can be done for a later launch without touching the job."""
    launcher.check(earlier.job, launch)
    same_code = (launch.code, launch.installed) == (earlier.launch.code, earlier.launch.installed)
    launch = environments.provide_again(replace(launch, staged=False), same_code)
    environments.lend(launch)
    return launch


def start_again(earlier: CloudJob, launch: Launch, launcher: Launcher) -> CloudJob:
    """If it fails, the earlier launch is still the job's last."""
    place, launch = earlier.place, replace(launch, created=time.time())
    past = place.generation().number
    try:
        documents.write(place.launch_file(launch.number), launch)
    except FileExistsError:
        raise ClusterError("the job has just been resumed by someone else; use `newt attach`") from None
    try:
        started = _start(place, earlier.job, launch, launcher)
    except BaseException:
        with suppress(OSError):
            place.launch_file(launch.number).delete()
        raise
    started.log.move_to(past + 1)
    return started


@contextmanager
def _launcher(cluster: Cluster | None) -> Iterator[Launcher]:
    """One that is closed on failure. On success the CloudJob has it."""
    launcher = _routes[-1].launcher(cluster)
    try:
        yield launcher
    except BaseException:
        launcher.close()
        raise


def _start(place: JobDir, job: Job, launch: Launch, launcher: Launcher) -> CloudJob:
    launched = launcher.start(place, job, launch)
    try:
        if not launch.staged:
            documents.write(place.launched_file(launch.number), launched)
    except BaseException:
        launcher.stop(launched)
        raise
    return CloudJob(place, job, launch, launcher)
