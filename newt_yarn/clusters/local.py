"""Runs a job as processes on this machine. They outlive the client, as they would on a cluster."""

import socket
import subprocess
from contextlib import suppress

import psutil

from newt_yarn import processes
from newt_yarn.errors import InputError
from newt_yarn.storage.jobdir import Job, JobDir, Launch, Launched

MASTER_LOG = "master.log"


class LocalLauncher:
    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def check(self, job: Job, launch: Launch) -> None:
        if job.options.environment:
            raise InputError("environment is for a cluster's nodes; a local job runs in this Python")

    def start(self, job_dir: JobDir, job: Job, launch: Launch) -> Launched:
        for earlier in range(1, launch.number):
            job_dir.scratch(earlier).delete()
        arguments = (job_dir.launch_file(launch.number).path, job_dir.scratch(launch.number).path)
        with open((job_dir / MASTER_LOG).path, "ab") as log:
            self._child = subprocess.Popen(
                processes.command("newt_yarn.clusters.supervisor", *arguments),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return Launched(host=socket.gethostname(), pid=self._child.pid, started=_since_boot(self._child.pid))

    def ended(self, job_dir: JobDir, launched: Launched) -> str | None:
        if self._child:
            self._child.poll()
        if _supervisor(launched) or launched.host != socket.gethostname():  # from here, who can say?
            return None
        words = ""
        with suppress(OSError):
            words = (job_dir / MASTER_LOG).read()[-2000:].decode(errors="replace").strip()
        return f"its processes are gone{words and ', after writing:'}\n{words}".strip()

    def waiting(self, launched: Launched) -> str | None:
        return None

    def stop(self, launched: Launched) -> None:
        if supervisor := _supervisor(launched):
            with suppress(psutil.Error):
                supervisor.terminate()
                supervisor.resume()

    def close(self) -> None:
        pass


def _since_boot(pid: int) -> float:
    """When a process started, in a form that setting the clock does not change."""
    return psutil.Process(pid).create_time() - psutil.boot_time()


def _supervisor(launched: Launched) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(launched.pid)
        same = launched.host == socket.gethostname() and abs(_since_boot(launched.pid) - launched.started) < 1.5
        if same and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None
