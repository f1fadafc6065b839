"""What any job's core hears and orders. Events are in the past tense, commands in the imperative."""

from dataclasses import dataclass

from newt_yarn.errors import NewtError
from newt_yarn.protocol import control_pb2


class Event:
    pass


class Command:
    pass


@dataclass(frozen=True)
class Ticked(Event):
    pass


@dataclass(frozen=True)
class ContainerGranted(Event):
    """The scheduler has found room for it. It may not have started yet."""

    container: str


@dataclass(frozen=True)
class ContainerJoined(Event):
    container: str
    host: str
    pid: int
    address: str = ""


@dataclass(frozen=True)
class ContainerLost(Event):
    """Its stream broke, or its allocator saw it exit. Both may be heard, in either order."""

    container: str
    reason: str
    preempted: bool = False
    out_of_memory: bool = False


@dataclass(frozen=True)
class Reported(Event):
    container: str
    report: control_pb2.Report


@dataclass(frozen=True)
class RequestContainer(Command):
    container: str
    away_from: frozenset[str] = frozenset()
    """Hosts to avoid, if that can be done."""


@dataclass(frozen=True)
class ReleaseContainer(Command):
    container: str


@dataclass(frozen=True)
class Send(Command):
    container: str
    command: control_pb2.Command


@dataclass(frozen=True)
class Note(Command):
    """A line for the job's log and the user's terminal."""

    text: str


@dataclass(frozen=True)
class End(Command):
    """The job has finished, or has failed with this error."""

    error: NewtError | None = None
