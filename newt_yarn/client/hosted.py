"""A job from a hand-written Skein spec, which no client has staged.

The master's container does a client's work first. That imports the user's code, so it happens in a
process of its own. The workers then learn the launch file's URL from Skein's key-value store.

Before it fills a job directory, the set-up leaves a claim in Skein's folder for the application.
When YARN starts the container again, the claim leads to the job, or to a half-made one to remove.
"""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from msgspec.structs import replace

from newt_yarn import processes
from newt_yarn.client import launching, staging
from newt_yarn.clusters import config, spec
from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.skein_support import SERVICE, skein, without_proxies
from newt_yarn.clusters.yarn import YarnLauncher
from newt_yarn.errors import ClusterError, InputError
from newt_yarn.storage import StoredPath, documents, is_url, kerberos, locate
from newt_yarn.storage.jobdir import Job, JobDir, Launch, Launched

_LAUNCH_KEY = "newt-yarn/launch"
_FROM_THE_SPEC = {
    "on": "the cluster",
    "queue": "queue",
    "memory": "resources",
    "cores": "resources",
    "environment": "files",
}


class Application(launching.Route):
    """The Skein application that this process is part of."""

    def __init__(self) -> None:
        if "SKEIN_APPLICATION_ID" not in os.environ:
            raise InputError("this command is for the scripts of a Skein spec; see `newt spec`")
        with without_proxies():
            self.skein = skein.ApplicationClient.from_current()

    @cached_property
    def _spec(self) -> Any:
        return self.skein.get_specification()

    @cached_property
    def claim_file(self) -> StoredPath:
        return staging.place_job_dir(f".skein/{self.skein.id}", "", config.load("yarn")[0]) / "newt-job.json"

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """The options that the spec decides."""
        for name, setting in _FROM_THE_SPEC.items():
            if given[name] is not None:
                raise InputError(f"--{name} has no place in a spec's script: the spec's {setting} decides it")
        if SERVICE not in self._spec.services:
            raise InputError(f"the spec needs a service named {SERVICE!r} whose script is `newt worker`")
        resources = self._spec.services[SERVICE].resources
        return {
            "on": "yarn",
            "queue": self._spec.queue,
            "memory": f"{resources.memory} MiB",
            "cores": resources.vcores,
            "viewers": given["viewers"] or tuple(self._spec.acls.ui_users),
            "name": given["name"] or self._spec.name,
            "job_dir": given["job_dir"] or f".newt/jobs/{self.skein.id}",
        }

    def launcher(self, cluster: Cluster | None) -> YarnLauncher:
        assert cluster
        return _Claimant(cluster, self)

    def prepare(self, job: Job, launch: Launch) -> Launch:
        """Notes the environment and the label, for `newt resume`."""
        if job.options.output and not is_url(job.options.output):
            raise InputError("in a spec's script the output must be an hdfs:// URL: a container's files are deleted")
        assert launch.cluster
        archive = self._spec.services[SERVICE].files.get(spec.ENVIRONMENT)
        lasts = archive and f"/.skein/{self.skein.id}/" not in archive.source  # Skein's own copy goes with it
        archives = {spec.ENVIRONMENT: archive.source.replace(":-1/", "/", 1)} if lasts else {}  # -1: no port
        label = self._spec.services[SERVICE].node_label or self._spec.node_label or None
        cluster = replace(launch.cluster, environment=None if archive else sys.executable, node_label=label)
        return replace(launch, cluster=cluster, archives=archives, runtime=spec.runtime())

    def job_dir(self) -> JobDir | None:
        """The job's directory, if it has been set up to the end. One that has not is removed."""
        try:
            claimed = JobDir(locate(documents.read(self.claim_file, str)))
        except FileNotFoundError:
            return None
        try:
            if documents.read(claimed.launched_file(1), Launched).application == self.skein.id:
                return claimed
        except FileNotFoundError:
            claimed.root.delete()
        self.claim_file.delete()
        return None


class _Claimant(YarnLauncher):
    """Stands in for a launcher, where the application already runs."""

    def __init__(self, cluster: Cluster, application: Application) -> None:
        super().__init__(cluster)
        self._application = application

    def check(self, job: Job, launch: Launch) -> None:
        documents.write(self._application.claim_file, launch.job_dir)

    def start(self, job_dir: JobDir, job: Job, launch: Launch) -> Launched:
        return Launched(self._application.skein.id, renew_at=kerberos.renewal_time(self._cluster.hadoop_conf))

    def stop(self, launched: Launched) -> None:
        """The failed set-up ends the application."""


def run_master(command: Sequence[str]) -> int:
    """Sets up the job that a `newt` command describes, runs it, and gives the container's exit status."""
    application = Application()
    if (job_dir := application.job_dir()) is None:
        _as_client(application, "set-up", *command)
        if (job_dir := application.job_dir()) is None:
            _give_up(application, "`newt master` needs a command that runs a job")
    print(f"[newt] job directory: {job_dir}", flush=True)
    application.skein.kv[_LAUNCH_KEY] = str(job_dir.launch_file(1)).encode()
    status = subprocess.call(_started_from(job_dir.launch_file(1), "newt_yarn.clusters.supervisor"))
    job, finished = job_dir.job(), (job_dir.verdict(1) or {}).get("state") == "finished"
    if finished and job.kind == "bsp" and job.options.output:  # a client writes it, with the user's code
        _as_client(application, "attach", str(job_dir))
    return status


def await_set_up(place: JobDir, cluster: Cluster, application: str) -> None:
    """Waits for as long as YARN may still run the set-up of a spec that has been submitted."""
    with closing(YarnLauncher(cluster)) as launcher:
        while not place.launched_file(1).exists():
            if (reason := launcher.ended(place, Launched(application))) and not place.launched_file(1).exists():
                raise ClusterError(f"no job was set up in {place}: {reason}")
            time.sleep(0.5)


def run_worker() -> NoReturn:
    launch_file = locate(Application().skein.kv.wait(_LAUNCH_KEY).decode())
    os.execv(sys.executable, _started_from(launch_file, "newt_yarn.container"))


def _started_from(launch_file: StoredPath, module: str) -> list[str]:
    Path(own := "newt-launch.json").write_bytes(launch_file.read())
    return processes.command(module, own)


def _as_client(application: Application, *arguments: str) -> None:
    ended = subprocess.run(processes.command("newt_yarn", *arguments), stderr=subprocess.PIPE, check=False)
    sys.stderr.write(said := ended.stderr.decode(errors="replace"))
    if ended.returncode:
        _give_up(application, said.strip() or f"`newt {arguments[0]}` {processes.describe_exit(ended.returncode)}")


def _give_up(application: Application, reason: str) -> NoReturn:
    """Leaves the reason where `skein application status` and YARN's page show it."""
    with suppress(skein.SkeinError):
        application.skein.shutdown("FAILED", reason[-2000:])
    sys.exit(1)
