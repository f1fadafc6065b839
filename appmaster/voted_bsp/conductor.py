"""The core of a voted BSP job in one cloud: which replicas run, and from which state.

Invariants:

- A replica starts only from the beginning or from a certified state whose files have been checked here.
- A replica is at most AHEAD stretches past the last certificate, and votes on a stretch only once its input is
  certified. So a replica that has gone astray casts one wrong vote, and then adopts the certified state.
- A standby runs a replica only for its turn, or while an active cloud is not voting.
- Obtaining and deleting never overlap, since a search may fall back on a state that is no longer kept.
- Replicas in one cloud never share a host.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from newt_yarn import report
from newt_yarn.errors import IntegrityError, NewtError
from newt_yarn.options import Options
from newt_yarn.protocol.control_pb2 import Manifest
from newt_yarn.protocol.voting_pb2 import File
from newt_yarn.storage.jobdir import Launch
from newt_yarn.voting import stretches
from newt_yarn.voting.ledger import Ledger

from ..bsp.recovery import RecordAttempts, Recovery, Stored
from ..events import Command, End, Event, Note, ReleaseContainer, Ticked
from ..voting.voter import Seat, Voter
from .replica import ContainerEvent, ManifestStored, Replica

AHEAD = 4

_KEPT = AHEAD + 2
"""Certified states, for replicas and peers that lag."""
_RESTARTS = 8


@dataclass(frozen=True)
class ObtainState(Command):
    """Makes the first of these that it can whole in the job directory. The answer is a StateObtained."""

    candidates: Sequence[tuple[int, File, Sequence[int]]]
    """A stretch, its manifest's file, and the other clouds that may have its files."""


@dataclass(frozen=True)
class StateObtained(Event):
    stretch: int = -1
    checkpoint: Manifest | None = None


@dataclass(frozen=True)
class DeleteStates(Command):
    """Deletes the shards that were written before a superstep and are not kept. The answer is a StatesDeleted."""

    kept: frozenset[str]
    before: int


@dataclass(frozen=True)
class StatesDeleted(Event):
    pass


class Conductor:
    def __init__(
        self,
        options: Options,
        launch: Launch,
        seat: Seat,
        ledger: Ledger,
        attempts: int,
        nodes: Sequence[str],
        nonce: str,
        now: float,
    ) -> None:
        self._out: list[Command] = []
        self._options = options
        self._launch = launch
        self._nodes = nodes
        self._nonce = nonce
        self._now = now
        self.voter = Voter(seat, stretches.STRETCHES, ledger, lambda _: None, self._out, now)
        self._course, quorum = self.voter.course, self.voter.quorum
        slots = 1 if quorum.cap == 1 else min(quorum.attempts, len(nodes) or quorum.attempts)
        self._slots = [Replica(slot, self._away_from(slot, slots), self._new_name, self._out) for slot in range(slots)]
        self._states: dict[int, Manifest] = {}
        """Certified states whose files are here."""
        self._obtaining = self._deleting = False
        self._sought = -1
        """The newest stretch whose state has been asked for."""
        self._attempts = self._recorded = self._earlier = attempts
        self._named = self._serials = self._executions = self._restarts = 0
        self._collected = -1
        self._computing_since = 0.0
        self._error: NewtError | None = None
        self._begun = self._settled = self._ended = False

    def handle(self, event: Event, now: float) -> list[Command]:
        self._now = now
        if not self._begun:
            self._begun = True
            self.voter.begin()
        if not self._ended:
            self._react(event)
            self._proceed()
        commands = self._out[:]
        self._out.clear()
        return commands

    def report(self, now: float) -> report.Report:
        reports = [replica.core.report(now) for replica in self._running() if replica.core]
        furthest = max(reports, key=lambda one: one["supersteps"], default={})
        live: report.Report = {name: furthest[name] for name in ("rate", "figures") if name in furthest}
        certified = len(self._course.certified)
        last = self._course.outcome(certified - 1) if certified else None
        superstep = stretches.superstep_of(last) if last and last.files else None
        return {
            "seconds": report.seconds(self._launch.created, self._computing_since, now),
            "ranks": self._options.ranks,
            "supersteps": furthest.get("supersteps", superstep or 0),
            "checkpoints": certified - self._course.complete,
            "checkpoint_superstep": superstep,
            "recoveries": min(self._earlier, 1) + sum(replica.recoveries for replica in self._slots),
            "tasks": certified,
            "executions": self._executions,
            "containers_requested": self._named,
            **self.voter.report(),
            **live,
            "phase": "settled" if self._settled else furthest.get("phase", "computing" if certified else "starting"),
            "containers": [container for one in reports for container in one["containers"]],
        }

    @property
    def _open(self) -> int:
        """The first stretch without a certificate."""
        return len(self._course.certified)

    def _running(self) -> list[Replica]:
        return [replica for replica in self._slots if replica.core]

    def _away_from(self, slot: int, slots: int) -> frozenset[str]:
        """Each slot has its own share of the cluster's nodes."""
        return frozenset(node for index, node in enumerate(self._nodes) if index % slots != slot)

    def _new_name(self) -> str:
        self._named += 1
        return f"{self.voter.seat.incarnation}-{self._named - 1}"

    def _react(self, event: Event) -> None:
        self.voter.react(event, self._now)
        if isinstance(event, ContainerEvent):
            if owner := next((replica for replica in self._slots if event.container in replica.containers), None):
                owner.hear(event, self._now)
            else:
                self._out.append(ReleaseContainer(event.container))
        match event:
            case Ticked():
                for replica in self._running():
                    replica.tick(self._now)
                busy = any(replica.computing and replica.next <= self._open for replica in self._slots)
                self.voter.tick(self._now, busy or self._obtaining)
            case ManifestStored(serial, error):
                for replica in self._running():
                    if replica.serial == serial:
                        replica.stored(error, self._now)
                        self._executions += not error
            case StatesDeleted():
                self._deleting = False
            case StateObtained(stretch, checkpoint):
                self._obtaining = False
                self._states |= {stretch: checkpoint} if checkpoint else {}

    def _proceed(self) -> None:
        self._attempts = max(self._attempts, *(replica.attempts for replica in self._slots))
        if self._attempts > self._recorded:
            self._recorded, self._computing_since = self._attempts, self._computing_since or self._now
            self._out.append(RecordAttempts(self._attempts))
        if not self._settled:
            while any([self._vote(replica) for replica in self._running()]):  # noqa: C419 (every replica must vote)
                pass
            for replica in self._running():
                self._check(replica)
        if not self._settled:
            if (error := self.voter.failure()) or self._course.complete:
                self._settle(error)
            else:
                self._arrange()
                self._collect()
        if self._settled and not self.voter.is_needed():
            self._ended = True
            self._out.append(End(self._error))

    def _vote(self, replica: Replica) -> bool:
        """Casts what has become due, and compares what has been certified. Gives whether it cast anything."""
        cast = False
        for stretch, made in list(replica.made.items()):
            if replica.astray or made.input_id != self._course.input_of(stretch):
                break
            if not made.cast:
                made.cast = cast = True
                host = f"replica {replica.slot}"
                self.voter.cast(stretch, made.input_id, replica.serial, host, made.outcome, made.seconds, made.detail)
            if (certificate := self._course.certified.get(stretch)) is None:
                break
            del replica.made[stretch]
            replica.astray = certificate.outcome != made.outcome
            if made.checkpoint and not replica.astray:
                self._states[stretch], self._restarts = made.checkpoint, 0
        return cast

    def _check(self, replica: Replica) -> None:
        if (trouble := replica.trouble) is None:
            return
        replica.trouble, self._restarts = None, self._restarts + 1
        if isinstance(trouble, IntegrityError) and self._restarts <= _RESTARTS:  # another look finds the bad file
            self._out.append(Note(str(trouble)))
            replica.astray, self._states, self._sought = True, {}, -1
        elif self.voter.quorum.t:
            self.voter.retire(trouble)
        else:
            self._settle(trouble)

    def _arrange(self) -> None:
        """Stops the replicas that are not needed, and starts or moves those that are."""
        k, voter = self._open, self.voter
        voted = list(voter.hosts_heard_on(k))
        owed = 0 if voter.retired else voter.turns.owed.get(k, 0)

        def can_vote(replica: Replica) -> bool:
            return replica.core is not None and not replica.astray and k - AHEAD <= replica.next <= k

        # The most useful first: those on their way to a vote, those on the right path, then the least tried.
        def rank(replica: Replica) -> tuple[bool, ...]:
            return (
                not can_vote(replica),
                replica.core is None or replica.astray,
                self._has_lost(replica),
                not replica.core,
            )

        ranked = sorted(self._slots, key=rank)
        kept = ranked[: 0 if voter.retired else self._regulars()]
        voters = sorted(ranked, key=lambda one: (not can_vote(one), voted.count(f"replica {one.slot}")))[:owed]
        for replica in self._slots:
            if replica not in kept and replica not in voters:
                replica.stop()
            elif (
                replica.core is None
                or replica.astray
                or replica.next < k - AHEAD
                or (replica in voters and replica.next > k)
            ):
                self._restart(replica)
            if replica.core and not replica.astray and replica.next <= k + AHEAD:
                replica.go_on(self._now)

    def _has_lost(self, replica: Replica) -> bool:
        return f"replica {replica.slot}" in self.voter.bad_hosts

    def _regulars(self) -> int:
        """How many replicas run on from one stretch to the next."""
        voter, last = self.voter, self._open - 1
        if share := voter.quorum.share(voter.seat.cloud):
            return share
        ballots = voter.ledger.ballots(last, self._course.input_of(last) or b"") if last >= 0 else []
        heard = {ballot.signed.cloud for ballot in ballots}
        stands_in = voter.seat.cloud in heard and not heard.issuperset(range(voter.quorum.t + 1))
        return len(self._running()) if stands_in else 0

    def _restart(self, replica: Replica) -> None:
        last = self._open - 1
        if last not in self._states and last > self._sought and not self._obtaining and not self._has_fresh_state():
            if self._deleting:
                return
            self._obtain(last)
        if self._obtaining:
            return
        stretch = max(self._states, default=-1)
        if (
            replica.core and not replica.astray and stretch < replica.next <= last
        ):  # it lags, but no better state is to be had
            return
        base, self._serials = self._states.get(stretch), self._serials + 1
        stored = Stored(self.voter.seat.incarnation, self._attempts, 0, [base] if base else [])
        core = Recovery(self._options, self._launch, stored, f"{self._nonce}-{self._serials}", self._now)
        replica.start(core, self._serials, stretch + 1, self._course.input_of(stretch + 1) or b"", base, self._now)

    def _has_fresh_state(self) -> bool:
        """Whether the state that was last obtained will do, though others have gone on while it came."""
        return self._sought in self._states and self._sought >= self._open - AHEAD

    def _obtain(self, last: int) -> None:
        voter, candidates = self.voter, []
        for stretch in range(last, max(last - _KEPT, *self._states, -1), -1):
            certificate = self._course.certified[stretch]
            clouds = {ballot.signed.cloud for ballot in certificate.ballots} - voter.silent - {voter.seat.cloud}
            candidates.append((stretch, self._course.outcome(stretch).files[0], sorted(clouds) * self._options.repair))
        self._obtaining, self._sought = True, last
        self._out.append(ObtainState(candidates))

    def _collect(self) -> None:
        if self._obtaining or self._deleting or self._collected == self._open or not self._states:
            return
        self._collected, self._deleting = self._open, True
        self._states = dict(sorted(self._states.items())[-_KEPT:])
        running = self._running()
        kept = [*self._states.values(), *(one for replica in running for one in replica.recent)]
        kept += [made.checkpoint for replica in running for made in replica.made.values() if made.checkpoint]
        names = {file.name for one in kept for file in stretches.files_of(one)}
        before = min([*(one.superstep for one in self._states.values()), *(replica.superstep for replica in running)])
        self._out.append(DeleteStates(frozenset(names), before))

    def _settle(self, error: NewtError | None) -> None:
        self._settled, self._error = True, error
        for replica in self._slots:
            replica.stop()
        self.voter.finish()
