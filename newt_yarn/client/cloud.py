"""A job in one cloud, as a client sees it.

The stored verdict is the truth about a launch. Until there is one, the master knows best, and if
the master does not answer, the launcher knows whether another may still come.
"""

import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from newt_yarn import report
from newt_yarn.bsp import manifests
from newt_yarn.client.tail import Tail
from newt_yarn.client.terminal import Audience
from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.launcher import Launcher, launcher_for
from newt_yarn.errors import ClusterError, InputError, NewtError, storage_errors
from newt_yarn.report import Report
from newt_yarn.storage import documents, hadoop_conf, log
from newt_yarn.storage.jobdir import STAGED_PATIENCE_S, Job, JobDir, Launch, Launched

if TYPE_CHECKING:
    from newt_yarn.client.master import RemoteMaster

STILL_RUNNING = "the job is still running; follow it with `newt attach`, or stop it with `newt cancel`"

_EXIT_S = 15.0
_LAUNCHER_POLL_S = 1.0
_PAGE_AMONG = 100_000


class CloudJob:
    def __init__(self, place: JobDir, job: Job, launch: Launch, launcher: Launcher | None = None) -> None:
        """`launcher` is the one that has just started it, if this client did."""
        self.place = place
        self.job = job
        self.launch = launch
        self.started_here = launcher is not None
        self.abandoned = False
        """Set from another thread, to end `follow`."""
        self.log = Tail(place)
        self._own_launcher = launcher

    @classmethod
    def open(cls, place: JobDir, cluster: Cluster | None) -> "CloudJob":
        """`cluster` is how this client knows the job's cluster. The submitter may have been on another machine."""
        job, launch = place.job(), place.last_launch()
        if stored := launch.cluster:
            conf = cluster.hadoop_conf if cluster else stored.hadoop_conf
            if not os.path.isdir(conf):
                conf = hadoop_conf.of_this_shell() or conf
            environment = stored.environment
            if cluster and not (environment or launch.archives):  # Skein's copy of it went with the application
                environment = cluster.environment
            launch = replace(launch, cluster=replace(stored, hadoop_conf=conf, environment=environment))
        return cls(place, job, launch)

    @property
    def hadoop_conf(self) -> str | None:
        return self.launch.cluster.hadoop_conf if self.launch.cluster else None

    @storage_errors()
    def status(self, launcher: Launcher | None = None) -> Report:
        """`launcher` spares a caller with many jobs one of its own for each."""
        self.refresh()
        if found := self.verdict() or ((master := self._master()) and master.status()):
            return found
        try:
            if reason := self._ended(launcher):
                return self.verdict() or self._interrupted(reason)
        finally:
            if not self.started_here:
                self.close()
        return self._from_storage("running", None, phase="staged" if self._unclaimed else "starting")

    @storage_errors()
    def cancel(self, *, ask: bool = True) -> None:
        """Returns when nothing of the job runs here."""
        self.refresh()
        try:
            if ask and (master := self._master()) and not self.verdict() and master.cancel():
                self._until(lambda: self.verdict() is not None)
            if verdict := self.verdict():
                self.await_exit(verdict)
                return
            self._kill()
            if not self.verdict():
                cancelled = self._from_storage("cancelled", None)
                documents.write(self.place.fence().verdict_file(self.launch.number), cancelled)
                if self.launch.staged:  # its master may have started meanwhile, too soon to see the verdict
                    self._kill()
        finally:
            self.close()

    def page(self) -> str | None:
        """The address of the live job page, which is among a master's first notes."""
        if self.launch.cluster and (master := self.place.master(self.launch.number)):
            for _, _, entry in islice(log.read(self.place, master[0]), _PAGE_AMONG):
                if entry.is_note and entry.text.startswith(log.PAGE_NOTE):
                    return entry.text.removeprefix(log.PAGE_NOTE)
        return None

    def give_way(self, launcher: Launcher) -> None:
        """Makes room for another launch, or refuses. A master that has gone silent does not count as running."""
        self._own_launcher = launcher
        if self.verdict() or self._unclaimed or self._ended():
            return
        if host := self.other_host():
            raise InputError(f"the job was started on {host}, and may still run there; `newt cancel` it first")
        master = self._master()
        if master is None or master.status():
            raise InputError(STILL_RUNNING)
        if self.launch.cluster and self.launched:  # locally, the next master's fence is enough
            launcher.stop(self.launched)

    @storage_errors()
    def follow(self, terminal: Audience) -> Report:
        """Shows the job until it has ended, through any number of masters."""
        began = asked_at = time.monotonic()
        heard = False
        if self._unclaimed and not self.verdict():
            terminal.note("waiting for the master, which starts some seconds after `skein application submit`")
        while True:
            if self.abandoned:
                return self._from_storage("running", None)
            if verdict := self.verdict():
                self.log.show_stored(terminal)
                return verdict
            if master := self._master():
                heard = True
                if verdict := self._watch(master, terminal):
                    return verdict
            if self.refresh():
                continue
            if time.monotonic() - asked_at > _LAUNCHER_POLL_S:
                asked_at = time.monotonic()
                if reason := self._ended() or (not heard and self._stuck(asked_at - began)):
                    if self.refresh():  # it was ended to make way for the next
                        continue
                    self.log.show_stored(terminal)
                    return self.verdict() or self._interrupted(reason)
            time.sleep(min(0.01 + (time.monotonic() - began) / 100, 0.25))

    def _watch(self, master: "RemoteMaster", terminal: Audience) -> Report | None:
        if self.log.generation < master.generation:
            self.log.show_stored(terminal)
            self.log.move_to(master.generation)
        for update in master.watch(self.log.seen):
            self.log.show_update(terminal, master.generation, update)
            if update.status:
                status = msgspec.json.decode(update.status, type=Report)
                if status["state"] != "running":
                    return status
                terminal.status(status)
        return None

    def _stuck(self, waited_s: float) -> str | None:
        """Gives up on an application whose master YARN never finds room for."""
        if self._unclaimed and waited_s > max(self.job.options.allocation_timeout, STAGED_PATIENCE_S):
            return f"no master started in {waited_s:.0f} s; if the spec was submitted, see `skein application status`"
        if not (self.started_here and self.launched and waited_s > self.job.options.allocation_timeout):
            return None
        if reason := self._launcher.waiting(self.launched):
            self._kill()
            return f"its master got no container in {waited_s:.0f} s (see allocation_timeout): {reason}"
        return None

    def refresh(self) -> bool:
        """Moves on to the newest launch, if someone has resumed the job."""
        if self.place.last_launch_number() == self.launch.number:
            return False
        self.launch = replace(self.place.last_launch(), cluster=self.launch.cluster)
        self.close()  # a driver holds the ticket that it started with, which may be days old
        return True

    def verdict(self) -> Report | None:
        verdict = self.place.verdict(self.launch.number)
        return verdict and verdict | {"job_dir": str(self.place)}

    def _master(self) -> "RemoteMaster | None":
        from newt_yarn.client.master import RemoteMaster  # gRPC loads while the master starts, not before

        found = self.place.master(self.launch.number)
        return RemoteMaster(self._pem, found[0], found[1].address) if found else None

    @cached_property
    def _pem(self) -> bytes:
        return self.place.credentials_file.read()

    @property
    def _launcher(self) -> Launcher:
        self._own_launcher = self._own_launcher or launcher_for(self.launch.cluster)
        return self._own_launcher

    @property
    def launched(self) -> Launched | None:
        with suppress(FileNotFoundError):
            return documents.read(self.place.launched_file(self.launch.number), Launched)
        return None

    @property
    def _unclaimed(self) -> bool:
        """Whether it is a staged launch whose master has not run yet."""
        return self.launch.staged and not self.launched

    def other_host(self) -> str | None:
        """The machine of a local job that was started elsewhere, whose processes cannot be seen from here."""
        launched = self.launched
        return launched.host if launched and launched.host not in ("", socket.gethostname()) else None

    def _ended(self, launcher: Launcher | None = None) -> str | None:
        if launched := self.launched:
            return (launcher or self._launcher).ended(self.place, launched)
        if self.launch.staged:
            return None
        return "it was never started" if time.time() - self.launch.created > _EXIT_S else None

    def await_exit(self, verdict: Report) -> None:
        """A client that only attached to a finished job does not start a driver to see it leave."""
        on_yarn = self.launch.cluster is not None
        with suppress(NewtError):  # the result stands, whatever YARN says now
            if self.other_host() or (on_yarn and verdict["state"] == "finished" and not self.started_here):
                return
            # YARN would try a failed application again, only for its master to find the verdict.
            if (on_yarn and verdict["state"] != "finished") or not self._until(lambda: bool(self._ended())):
                self._kill()

    def _kill(self) -> None:
        if (launched := self.launched) and not self.other_host():
            self._launcher.stop(launched)
            self._until(lambda: bool(self._ended()))

    def _until(self, condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + _EXIT_S
        while not (met := condition()) and time.monotonic() < deadline:
            time.sleep(0.05 if self.launch.cluster else 0.005)
        return met

    def _interrupted(self, reason: str) -> Report:
        text = f"the job ended without a verdict: {reason}\nGo on with `newt resume JOB_DIR`."
        if refusals := dict.fromkeys(re.findall(r"^newt-yarn: (.*)", reason, re.MULTILINE)):  # from the spec's script
            text = "the job could not start: " + "\n".join(refusals)
        return self._from_storage("interrupted", ClusterError(text))

    def _from_storage(self, state: str, error: NewtError | None, **more: Any) -> Report:
        if not self.job.is_certified:
            (readable, _), attempts = self.place.read(lambda now: (manifests.readable(now), now.attempts()))
            newest = readable[-1] if readable else None
            more |= {"supersteps": newest.superstep if newest else 0, **manifests.report_fields(newest), "result": None}
            more |= {"recoveries": max(0, attempts - 1), "ranks": self.job.options.ranks}
        return report.new(state, str(self.place), error, **more)

    def close(self) -> None:
        if self._own_launcher:
            self._own_launcher.close()
