"""A submitted job, as any client sees it.

The stored verdict is the truth about a launch. Until there is one, the master knows best, and if
the master does not answer, the launcher knows whether another may still come.
"""

import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from newt_yarn import report
from newt_yarn.bsp import manifests
from newt_yarn.client import output
from newt_yarn.client.master import RemoteMaster
from newt_yarn.client.result import Result, code_of, stored_result
from newt_yarn.client.terminal import Terminal
from newt_yarn.clusters.launcher import Launcher, launcher_for
from newt_yarn.errors import ClusterError, InputError, NewtError, storage_errors
from newt_yarn.protocol import tls
from newt_yarn.report import Report
from newt_yarn.storage import documents, log
from newt_yarn.storage.jobdir import Job, JobDir, Launch, Launched

_EXIT_S = 15.0
_LAUNCHER_POLL_S = 1.0


class Handle:
    def __init__(self, place: JobDir, job: Job, launch: Launch, launcher: Launcher | None = None) -> None:
        self.place = place
        self.job = job
        self.launch = launch
        self.notes: list[str] = []
        self._started_here = launcher is not None
        self._own_launcher = launcher
        self._seen = (0, 0)
        """The generation and number of the next log entry to show."""

    def __repr__(self) -> str:
        return f"<Handle of {self.job_dir}>"

    @property
    def job_dir(self) -> str:
        return str(self.place)

    @storage_errors()
    def status(self) -> Report:
        """The report so far. `state` is running, finished, failed, cancelled or interrupted."""
        self._refresh()
        if found := self._verdict() or ((master := self._master()) and master.status()):
            return found
        try:
            if reason := self._ended():
                return self._verdict() or self._interrupted(reason)
        finally:
            if not self._started_here:
                self._close()
        return self._from_storage("running", None, phase="starting")

    def result(self, *, quiet: bool = False) -> Result:
        """Waits for the job, showing its progress and what it prints. Raises a NewtError unless it finishes."""
        return self.wait(Terminal(progress=not quiet))

    @storage_errors()
    def wait(self, terminal: Terminal) -> Result:
        """`result`, on a terminal of the caller's choice."""
        try:
            with terminal:
                for note in (f"job directory: {self.job_dir}", *self.notes):
                    terminal.note(note)
                verdict = self.follow(terminal)
                self._await_exit(verdict)
        except KeyboardInterrupt:
            terminal.say(self._interrupt())
            raise
        finally:
            self._close()
        if verdict["state"] != "finished":
            raise report.error_of(verdict)
        result = stored_result(self.place, self.launch.code, verdict)
        if target := self.job.options.output:
            output.deliver(code_of(self.place, self.launch.code).kind, result.values, target, self.launch.cluster)
        return result

    @storage_errors()
    def logs(self, rank: int | None = None) -> str:
        """What the ranks have printed and the master has noted, or what one rank has printed."""
        entries = (entry for _, _, entry in log.read(self.place))
        return "".join(f"{entry}\n" for entry in entries if rank is None or entry.source == f"rank {rank}")

    @storage_errors()
    def cancel(self) -> None:
        """Stops the job and waits until nothing of it runs. Its checkpoints stay, so it can be resumed."""
        self._refresh()
        try:
            if (master := self._master()) and not self._verdict() and master.cancel():
                self._until(lambda: self._verdict() is not None)
            if verdict := self._verdict():
                self._await_exit(verdict)
                return
            self._kill()
            if not self._verdict():
                cancelled = self._from_storage("cancelled", None)
                documents.write(self.place.fence().verdict_file(self.launch.number), cancelled)
        finally:
            self._close()

    def is_finished(self) -> bool:
        return (self._verdict() or {}).get("state") == "finished"

    def give_way(self, launcher: Launcher) -> None:
        """Makes room for another launch, or refuses. A master that has gone silent does not count as running."""
        self._own_launcher = launcher
        if self._verdict() or self._ended():
            return
        master = self._master()
        if master is None or master.status():
            raise InputError(f"the job is still running; follow it with `newt attach {shlex.quote(self.job_dir)}`")
        if self.launch.cluster and self._launched:  # locally, the next master's fence is enough
            launcher.stop(self._launched)

    @storage_errors()
    def follow(self, terminal: Terminal) -> Report:
        """Shows the job until it has ended, through any number of masters."""
        began = asked_at = time.monotonic()
        heard = False
        while True:
            if verdict := self._verdict():
                self.show_stored(terminal)
                return verdict
            if master := self._master():
                heard = True
                if verdict := self._watch(master, terminal):
                    return verdict
            if self._refresh():
                continue
            if time.monotonic() - asked_at > _LAUNCHER_POLL_S:
                asked_at = time.monotonic()
                if reason := self._ended() or (not heard and self._stuck(asked_at - began)):
                    self.show_stored(terminal)
                    return self._verdict() or self._interrupted(reason)
            time.sleep(min(0.01 + (time.monotonic() - began) / 100, 0.25))

    def _watch(self, master: RemoteMaster, terminal: Terminal) -> Report | None:
        if self._seen[0] < master.generation:
            self.show_stored(terminal)
            self._seen = max(self._seen, (master.generation, 0))
        for update in master.watch(self._seen[1]):
            if update.first > self._seen[1]:
                terminal.note(f"{update.first - self._seen[1]} lines are not shown here; `newt logs` has them")
            terminal.entries(map(log.decode, update.entries))
            self._seen = (master.generation, update.first + len(update.entries))
            if update.status:
                status = msgspec.json.decode(update.status, type=Report)
                if status["state"] != "running":
                    return status
                terminal.status(status)
        return None

    @storage_errors()
    def show_stored(self, terminal: Terminal) -> None:
        for generation, number, entry in log.read(self.place, *self._seen):
            terminal.entries([entry])
            self._seen = (generation, number + 1)

    def _stuck(self, waited_s: float) -> str | None:
        """Gives up on an application whose master YARN never finds room for."""
        if not (self._started_here and self._launched and waited_s > self.job.options.allocation_timeout):
            return None
        if reason := self._launcher.waiting(self._launched):
            self._kill()
            return f"its master got no container in {waited_s:.0f} s (see allocation_timeout): {reason}"
        return None

    def _interrupt(self) -> str:
        quoted = shlex.quote(self.job_dir)
        if self.launch.cluster or not self._started_here:
            return f"The job goes on. Follow it: newt attach {quoted}\nStop it: newt cancel {quoted}"
        self.cancel()
        return f"The job is stopped. Go on from its last checkpoint: newt resume {quoted}"

    def _refresh(self) -> bool:
        """Moves on to the newest launch, if someone has resumed the job."""
        if self.place.last_launch_number() == self.launch.number:
            return False
        self.launch = msgspec.structs.replace(self.place.last_launch(), cluster=self.launch.cluster)
        return True

    def _verdict(self) -> Report | None:
        verdict = self.place.verdict(self.launch.number)
        return verdict and verdict | {"job_dir": self.job_dir}

    def _master(self) -> RemoteMaster | None:
        found = self.place.master(self.launch.number)
        return RemoteMaster(self._credentials, *found) if found else None

    @cached_property
    def _credentials(self) -> tls.Credentials:
        return tls.Credentials(self.place.credentials_file.read())

    @property
    def _launcher(self) -> Launcher:
        self._own_launcher = self._own_launcher or launcher_for(self.launch.cluster)
        return self._own_launcher

    @property
    def _launched(self) -> Launched | None:
        with suppress(FileNotFoundError):
            return documents.read(self.place.launched_file(self.launch.number), Launched)
        return None

    def _ended(self) -> str | None:
        if launched := self._launched:
            return self._launcher.ended(self.place, launched)
        return "it was never started" if time.time() - self.launch.created > _EXIT_S else None

    def _await_exit(self, verdict: Report) -> None:
        """A client that only attached to a finished job does not start a driver to see it leave."""
        on_yarn = self.launch.cluster is not None
        with suppress(NewtError):  # the result stands, whatever YARN says now
            if on_yarn and verdict["state"] == "finished" and not self._started_here:
                return
            # YARN would try a failed application again, only for its master to find the verdict.
            if (on_yarn and verdict["state"] != "finished") or not self._until(lambda: bool(self._ended())):
                self._kill()

    def _kill(self) -> None:
        if launched := self._launched:
            self._launcher.stop(launched)
            self._until(lambda: bool(self._ended()))

    def _until(self, condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + _EXIT_S
        while not (met := condition()) and time.monotonic() < deadline:
            time.sleep(0.05 if self.launch.cluster else 0.005)
        return met

    def _interrupted(self, reason: str) -> Report:
        advice = f"Go on with: newt resume {shlex.quote(self.job_dir)}"
        return self._from_storage("interrupted", ClusterError(f"the job ended without a verdict: {reason}\n{advice}"))

    def _from_storage(self, state: str, error: NewtError | None, **more: Any) -> Report:
        (readable, _), attempts = self.place.read(lambda now: (manifests.readable(now), now.attempts()))
        newest = readable[-1] if readable else None
        known = {"supersteps": newest.superstep if newest else 0, **manifests.report_fields(newest), "result": None}
        fields = known | {"recoveries": max(0, attempts - 1), "ranks": self.job.options.ranks}
        return report.new(state, self.job_dir, error, **fields, **more)

    def _close(self) -> None:
        if self._own_launcher:
            self._own_launcher.close()
