"""One replica of a voted BSP job: a set of containers, run by the same core as a plain job.

The core does not know that it is voted on. This wrapper stands between it and the world:

- A commit is not a manifest in `commits/` but an outcome, kept here until its stretch is open for votes.
- The answer to a commit is held back while the replica is too far ahead, and so its ranks stop at their next cut.
- Every cut is a stretch. The core may neither skip one that it could not store, nor go back behind one.
- To go on from another state, the core is replaced by a new one, which is handed the same containers.
"""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from newt_yarn.errors import InputError, IntegrityError, NewtError, ProgramError
from newt_yarn.protocol import control_pb2
from newt_yarn.protocol.control_pb2 import Failed, Manifest, Report
from newt_yarn.protocol.voting_pb2 import Outcome
from newt_yarn.voting import stretches
from newt_yarn.voting.course import input_after

from ..bsp.commits import CommitEnded, CommitManifest
from ..bsp.recovery import RecordAttempts, Recovery
from ..events import (
    Command,
    ContainerGranted,
    ContainerJoined,
    ContainerLost,
    End,
    Event,
    Note,
    ReleaseContainer,
    Reported,
    RequestContainer,
    Send,
    Ticked,
)

AHEAD = 4
"""How many stretches a replica may be past the last certificate."""

ContainerEvent = ContainerGranted | ContainerJoined | ContainerLost | Reported


@dataclass(frozen=True)
class StoreManifest(Command):
    """Stores the file that an outcome names. The answer is a ManifestStored."""

    serial: int
    name: str
    data: bytes


@dataclass(frozen=True)
class ManifestStored(Event):
    serial: int
    error: str = ""


@dataclass
class Made:
    """What the replica made of one stretch."""

    input_id: bytes
    outcome: bytes
    checkpoint: Manifest | None
    seconds: float
    detail: str
    """The host of each rank, a line each; or an error's traceback."""
    cast: bool = False


def name_of(slot: int) -> str:
    """What stands for the host in a replica's votes."""
    return f"replica {slot}"


class Replica:
    def __init__(self, slot: int, away_from: frozenset[str], new_name: Callable[[], str], out: list[Command]) -> None:
        self.slot = slot
        self.name = name_of(slot)
        self.core: Recovery | None = None
        self.serial = 0
        self.next = 0
        """The stretch that its ranks are computing."""
        self.superstep = 0
        """Where that stretch begins."""
        self.made: dict[int, Made] = {}
        self.recent: list[Manifest] = []
        """What its core may restore from."""
        self.astray = False
        """Whether it has left the certified path, and needs another state."""
        self.trouble: NewtError | None = None
        """Why its core has ended, if not by the program's own fault."""
        self.attempts = self.recoveries = 0
        self.containers: dict[str, Event | None] = {}
        """Each with the last that was heard of it."""
        self._away_from = away_from
        self._new_name = new_name
        self._out = out
        self._outer: dict[str, str] = {}
        self._inner: dict[str, str] = {}
        self._input_id = b""
        self._committing: tuple[Made, bool] | None = None
        self._unanswered = self._over = self._started = False
        self._now = self._since = 0.0

    @property
    def computing(self) -> bool:
        return self.core is not None and not (self._over or self._unanswered or self.astray)

    def start(
        self, core: Recovery, serial: int, stretch: int, input_id: bytes, base: Manifest | None, now: float
    ) -> None:
        self.core, self.serial, self.next, self._input_id = core, serial, stretch, input_id
        self.superstep, self.recent = (base.superstep, [base]) if base else (0, [])
        self.made, self._outer, self._inner, self._committing, self.trouble = {}, {}, {}, None, None
        self.astray = self._unanswered = self._over = False
        self._since, self._started = now, False
        self.tick(now)

    def stop(self) -> None:
        self._out += map(ReleaseContainer, self.containers)
        self.core, self.containers = None, {}

    def tick(self, now: float) -> None:
        self._feed(Ticked(), now)

    def hear(self, event: ContainerEvent, now: float) -> None:
        if isinstance(event, ContainerJoined) or (
            isinstance(event, ContainerGranted) and not self.containers[event.container]
        ):
            self.containers[event.container] = event
        if inner := self._inner.get(event.container):
            if isinstance(event, Reported):
                epoch, _, serial = event.report.epoch.rpartition(".")
                event.report.epoch = epoch if serial == str(self.serial) else ""
            self._feed(replace(event, container=inner), now)
        if isinstance(event, ContainerLost) and event.container in self.containers:
            del self.containers[event.container]
            self._out.append(ReleaseContainer(event.container))

    def stored(self, error: str, now: float) -> None:
        assert self._committing
        (made, final), self._committing = self._committing, None
        if error:
            self._feed(CommitEnded(error), now)
            return
        assert made.checkpoint
        self.made[self.next], self._input_id = made, input_after([made.outcome])
        self.next, self.superstep, self._since = self.next + 1, made.checkpoint.superstep, now
        self.recent = [*self.recent[-2:], made.checkpoint]
        self._unanswered, self._over = not final, final

    def go_on(self, now: float) -> None:
        if self._unanswered:
            self._unanswered = False
            self._feed(CommitEnded(), now)

    def _feed(self, event: Event, now: float) -> None:
        self._now, events = now, [event]
        while events and self.core:
            for command in self.core.handle(events.pop(0), now):
                events += self._execute(command)

    def _execute(self, command: Command) -> list[Event]:
        match command:
            case Send(inner, message) if message.HasField("settle") and not message.settle.committed:
                failed = Failed(cause=Failed.STORAGE, message="a stretch could not be stored, and is computed again")
                return [Reported(inner, Report(epoch=message.epoch, failed=failed))]
            case Send(_, message) if message.HasField("start") and message.start.superstep < self.superstep:
                self.trouble = IntegrityError(f"the state at superstep {self.superstep} could not be read")
                self._over = True
            case Send(inner, message) if inner in self._outer:
                self._send(inner, message)
            case RequestContainer(inner):
                return self._provide(inner)
            case ReleaseContainer(inner) if self._outer.get(inner) in self.containers:
                del self.containers[self._outer[inner]]
                self._out.append(ReleaseContainer(self._outer[inner]))
            case CommitManifest(checkpoint):
                outcome, data = stretches.outcome_of(checkpoint)
                self._committing = self._made(outcome, checkpoint, self._hosts()), outcome.final
                self._out.append(StoreManifest(self.serial, outcome.files[0].name, data))
            case RecordAttempts(count):
                if self._started:  # every deadline grows with a stretch's length, so an outage must not count
                    self._since = self._now
                self.attempts, self.recoveries, self._started = count, self.recoveries + self._started, True
            case Note(text) if not text.startswith("a new master"):
                text = text.replace(", and the job goes on without it", "")
                self._out.append(Note(f"{self.name}: {text}" if self.slot else text))
            case End(ProgramError() | InputError() as error):
                self.made[self.next] = self._made(_outcome_of(error), None, str(error))
                self.next, self._over = self.next + 1, True
            case End(error):
                self.trouble, self._over = error, True
        return []

    def _send(self, inner: str, message: control_pb2.Command) -> None:
        stamped = control_pb2.Command()
        stamped.CopyFrom(message)
        stamped.epoch += f".{self.serial}"
        self._out.append(Send(self._outer[inner], stamped))

    def _provide(self, inner: str) -> list[Event]:
        outer = next((name for name in self.containers if name not in self._inner), None)
        if outer is None:
            self.containers[outer := self._new_name()] = None
            self._out.append(RequestContainer(outer, self._away_from))
        self._outer[inner], self._inner[outer] = outer, inner
        known = self.containers[outer]
        return [replace(known, container=inner)] if isinstance(known, ContainerGranted | ContainerJoined) else []

    def _made(self, outcome: Outcome, checkpoint: Manifest | None, detail: str) -> Made:
        return Made(
            self._input_id, outcome.SerializeToString(deterministic=True), checkpoint, self._now - self._since, detail
        )

    def _hosts(self) -> str:
        assert self.core
        containers = self.core.report(self._now)["containers"]
        return stretches.detail_of({one["rank"]: one["host"] for one in containers if one["rank"] is not None})


def _outcome_of(error: NewtError) -> Outcome:
    """An exception is known by its type and its line, whichever rank raised it first."""
    frames = re.findall(r'^  File "(.*)", line (\d+).*\n(?:    .*\n)*(?=([\w.]+))', str(error), re.MULTILINE)
    place = f"{frames[-1][2]} at {os.path.basename(frames[-1][0])}:{frames[-1][1]}" if frames else ""
    return Outcome(error=type(error).__name__, place=place)
