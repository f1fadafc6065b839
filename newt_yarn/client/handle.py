"""A submitted job, as its user sees it."""

import heapq
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from newt_yarn.client import renewal
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.parallel import in_parallel
from newt_yarn.client.result import Result
from newt_yarn.client.terminal import Audience, Terminal
from newt_yarn.errors import NewtError, storage_errors
from newt_yarn.report import Report
from newt_yarn.storage import log


class Handle(ABC):
    def __init__(self, job_dir: str, clouds: dict[int, CloudJob], federated: bool = False) -> None:
        self.job_dir = job_dir
        self.clouds = clouds
        """Those that could be reached, by number."""
        self.notes: list[str] = []
        self._federated = federated

    def __repr__(self) -> str:
        return f"<Handle of {self.job_dir}>"

    @abstractmethod
    def status(self) -> Report:
        """The report so far. `state` is running, finished, failed, undecided, cancelled or interrupted."""

    def result(self, *, quiet: bool = False) -> Result:
        """Waits for the job, showing its progress and what it prints. Raises a NewtError unless it finishes."""
        return self.wait(Terminal(progress=not quiet))

    def records(self) -> Iterator[Any]:
        """The job's records. A plain BSP job gives those stored so far, without waiting; any other waits to end."""
        return self.result(quiet=True).records()

    def logs(self, rank: int | None = None, task: str | None = None) -> str:
        """What user code has printed and the masters have noted; or what one rank, or a task such as "map 3", has."""
        source = task if rank is None else f"rank {rank}"
        with storage_errors():
            return "".join(f"{entry}\n" for entry in self.entries() if entry.is_from(source))

    def cancel(self) -> None:
        """Stops the job, and waits until nothing of it runs. It can be resumed."""
        _, errors = in_parallel(CloudJob.cancel, self.clouds)
        if len(errors) == len(self.clouds):
            raise next(iter(errors.values()))

    @storage_errors()
    def wait(self, terminal: Terminal) -> Result:
        """`result`, on a terminal of the caller's choice."""
        try:
            with terminal, renewal.meanwhile(self.clouds, terminal.note):
                for note in (f"job directory: {self.job_dir}", *self.notes):
                    terminal.note(note)
                return self._conclude(terminal)
        except KeyboardInterrupt:
            terminal.say(self._interrupt())
            raise
        finally:
            for cloud in self.clouds.values():
                cloud.close()

    def restarted(self, started: dict[int, CloudJob], errors: dict[int, NewtError]) -> None:
        """Takes over from a launch in each cloud. Raises if too few of them succeeded."""
        if errors:
            raise errors[0]
        self.clouds = started

    def entries(self) -> Iterator[log.Entry]:
        def of(number: int) -> Iterator[log.Entry]:
            for _, _, entry in log.read(self.clouds[number].place):
                yield entry.in_cloud(number) if self._federated else entry

        return heapq.merge(*map(of, self.clouds), key=lambda entry: entry.time)

    @abstractmethod
    def follow(self, audience: Audience) -> None:
        """Shows the job until it has ended, however it ends."""

    def is_running(self) -> bool:
        return bool(self.status()["state"] == "running")

    @abstractmethod
    def is_finished(self) -> bool: ...

    @abstractmethod
    def _conclude(self, audience: Audience) -> Result: ...

    def _interrupt(self) -> str:
        quoted = shlex.quote(self.job_dir)
        if any(cloud.launch.cluster or not cloud.started_here for cloud in self.clouds.values()):
            return f"The job goes on. Follow it: newt attach {quoted}\nStop it: newt cancel {quoted}"
        self.cancel()
        return f"The job is stopped. Go on from what it has stored: newt resume {quoted}"
