"""What differs between kinds of job in a master: the core, and the I/O that only that core orders."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from newt_yarn.protocol import tls
from newt_yarn.report import Report
from newt_yarn.storage.jobdir import Generation, Job, JobDir, Launch

from .core import Core
from .events import Command, Event


@dataclass(frozen=True)
class Setting:
    job_dir: JobDir
    job: Job
    launch: Launch
    generation: Generation
    credentials: tls.Credentials
    ip: str
    dispatch: Callable[[Event], None]
    nodes: Sequence[str]
    """Those on which a container can be had by keeping it away from the others."""


class Role(Protocol):
    @property
    def core(self) -> Core: ...

    def handlers(self) -> list[Any]:
        """What it adds to the master's own gRPC service."""

    async def start(self) -> bytes:
        """Gives a beacon for the other clouds, if there are any."""

    def execute(self, command: Command) -> Awaitable[Event | None] | None: ...

    def report(self, now: float) -> Report:
        """The fields of the job's report that it knows."""

    async def save(self) -> None:
        """Called every second or so."""

    async def close(self, finished: bool) -> None:
        """Returns when storage holds all that the verdict will speak of."""


def open_role(setting: Setting, now: float) -> Role:
    if setting.job.kind == "bsp" and setting.job.options.faults:
        from .voted_bsp.role import VotedBspRole

        return VotedBspRole(setting, now)
    if setting.job.kind == "bsp":
        from .bsp.role import BspRole

        return BspRole(setting, now)
    from .mapreduce.role import MapReduceRole

    return MapReduceRole(setting, now)
