"""One master's part in the vote: it casts its cloud's votes, counts everyone's, and knows when to stop.

Invariants:

- Only certificates move the job on. Timers, suspicions and beacons only decide who computes.
- No single cloud can end the job: an end needs a certificate, or more than t clouds out, or turns
  used up that no one cloud has.
- Only a certificate or an own execution restarts a stall's clock, so no peer can put the end off for ever.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from newt_yarn.errors import NewtError, UndecidedError
from newt_yarn.protocol.voting_pb2 import Beacon, Bundle, Signed, Vote
from newt_yarn.voting import disputes, likeness
from newt_yarn.voting.course import Course, Phase
from newt_yarn.voting.keys import BEACON, VOTE, Keyring
from newt_yarn.voting.ledger import Ballot, Forged, Ledger, Statement

from ..events import Command, Event, Note
from .peers import Peers
from .turns import Turns

_LAST_VOTES_S = 2.0  # word that a master has ended may overtake its votes
_BEACON_S = 1.0
_STALL_TIMEOUTS = 4
_DETAILS_KEPT = 100
_NOTED = 20
_DETAIL_BYTES = 16_000


@dataclass(frozen=True)
class Listening(Event):
    """The gateway has this address."""

    address: str


@dataclass(frozen=True)
class Heard(Event):
    """What a peer's gateway sent. Nothing in it is trusted."""

    origin: tuple[int, int]
    """The peer and its incarnation."""
    beacons: Sequence[Signed] = ()
    bundles: Sequence[Bundle] = ()


@dataclass(frozen=True)
class Introduced(Event):
    """What a client left in the job directory."""

    beacons: Sequence[Signed]
    absent: Sequence[int] = ()


@dataclass(frozen=True)
class Share(Command):
    """The ledger or the beacons have changed."""


@dataclass(frozen=True)
class Shun(Command):
    """Stops listening to a peer for a while."""

    cloud: int


@dataclass(frozen=True)
class Seat:
    """Who is voting."""

    cloud: int
    incarnation: int
    launch: int
    keyring: Keyring
    timeout_s: float
    platform: str = ""
    introduced_within_s: float = 0.0
    """How long it may take until a client introduces the masters. Until then, their silence is no reason to give up."""


class Voter:
    def __init__(
        self,
        seat: Seat,
        phases: Sequence[Phase],
        ledger: Ledger,
        touched: Callable[[int], None],
        out: list[Command],
        now: float,
    ) -> None:
        """`touched` is told of each task whose certificate or open turns may have changed."""
        self.seat = seat
        self.quorum = ledger.quorum
        self.ledger = ledger
        self.course = Course(phases, ledger)
        self.peers = Peers(seat.cloud, self.quorum.clouds, seat.keyring, seat.launch, now + seat.timeout_s)
        self.turns = Turns(self.quorum, seat.cloud, seat.launch, seat.timeout_s, now)
        self.out: set[int] = set()
        """The clouds that run no replicas at present: silent ones, and those that have given up."""
        self.silent: set[int] = set()
        self.bad_hosts: set[str] = set()
        """This cloud's hosts that have lost a vote."""
        self.beacon = Beacon(launch=seat.launch, incarnation=seat.incarnation, platform=seat.platform)
        self.signed_beacon: Signed | None = None
        self._touched = touched
        self._commands = out
        self._now = self._progressed_at = self._beacon_at = now
        self._passed: set[int] = set()
        """The clouds whose turns are passed over: those that are out, and those whose masters have ended."""
        self._done_at: dict[int, float] = {}
        self._stuck_since: float | None = None
        self._longest_s = 0.0
        self._linger_until = 0.0
        self._patient_until = now + seat.introduced_within_s
        self._losses: dict[bytes, dict[str, Any]] = {}
        self._disputed: set[int] = set()
        self._said: set[object] = set()

    def begin(self) -> None:
        self._review(self.course.begin())

    def react(self, event: Event, now: float) -> None:
        self._now = now
        match event:
            case Listening(address):
                self.beacon.address = address
                self._signal()
            case Introduced(beacons, absent):
                self._patient_until = min(self._patient_until, now + self.seat.timeout_s)
                for signed in beacons:
                    with suppress(Forged):  # any cloud may have left it, so the one that it names is not to blame
                        self._hear(signed, alive=False)
                for cloud in absent:
                    self.peers.presume_absent(cloud, now)
                self._reckon_clouds()
            case Heard((cloud, _)):
                try:
                    self._take(event)
                except Forged as error:
                    self._say_once(("forged", cloud), f"cloud {cloud} sent {error}")
                    self._commands.append(Shun(cloud))
                self._reckon_clouds()

    def tick(self, now: float, busy: bool) -> None:
        """`busy` is whether this cloud has replicas to run."""
        self._now = now
        if busy:
            self._progressed_at = now
        if self.quorum.t and now >= self._beacon_at + _BEACON_S:
            self._signal()
        self._reckon_clouds()
        self._review(list(self.turns.overdue(now)))
        stuck = len(self._passed) > self.quorum.t or self.turns.blocked
        self._stuck_since = (self._stuck_since or now) if stuck else None

    def cast(
        self, task: int, input_id: bytes, attempt: int, host: str, outcome: bytes, seconds: float, detail: str
    ) -> None:
        seat = self.seat
        vote = Vote(
            task=task, input=input_id, incarnation=seat.incarnation, launch=seat.launch, attempt=attempt, host=host
        )
        vote.outcome, vote.seconds = outcome, seconds
        vote.detail = detail.encode()[-_DETAIL_BYTES:].decode(errors="ignore")
        self._longest_s = max(self._longest_s, seconds)
        self._admit(Bundle(votes=[seat.keyring.sign(VOTE, vote.SerializeToString())]), None, own=True)

    def ballots(self, task: int) -> list[Ballot]:
        """The votes on a task that were cast on its certified input."""
        return self.ledger.ballots(task, self.course.input_of(task) or b"")

    def own_votes(self, task: int) -> list[Statement]:
        return [ballot.vote for ballot in self.ballots(task) if ballot.signed.cloud == self.seat.cloud]

    def retire(self, error: NewtError) -> None:
        """This cloud runs no more replicas. It goes on relaying, and the others take its turns."""
        if self.beacon.state == Beacon.WORKING:
            self.beacon.state, self.beacon.reason = Beacon.RETIRED, str(error)[-1500:]
            self._commands.append(Note(f"this cloud runs no more replicas: {error}"))
            self._signal()
            self._reckon_clouds()

    @property
    def retired(self) -> bool:
        return bool(self.beacon.reason)

    def failure(self) -> NewtError | None:
        """Why the job cannot finish, once that is so."""
        if self.ledger.conflict:
            return disputes.conflict_error(self.course, self.ledger)
        if self.course.failure:
            return disputes.certified_error(self.course)
        if self.course.complete:
            return None
        if self.turns.exhausted:
            return self._undecided(min(self.turns.exhausted), "every cloud has used up its attempts")
        no_quorum = len(self._passed) > self.quorum.t
        stall_s = self.seat.timeout_s * (1 if no_quorum else _STALL_TIMEOUTS) + 3 * self._longest_s
        gave_up = len(self.peers.saying(Beacon.RETIRED)) + self.retired > self.quorum.t
        stalled = self._now - max(self._progressed_at, self._stuck_since or self._now) > stall_s
        if gave_up or (stalled and self._now > self._patient_until):
            why = [f"this cloud gave up: {self.beacon.reason}"] * self.retired
            why += [self.peers.explain(cloud) for cloud in sorted(self._passed - {self.seat.cloud})]
            task = min(self.turns.blocked or self.course.undecided)
            return self._undecided(task, "; ".join(why) or f"the votes that it needs did not come in {stall_s:.0f} s")
        return None

    def finish(self) -> None:
        """This master needs nothing more from its peers."""
        self.beacon.state, self._linger_until = Beacon.DONE, self._now + self.seat.timeout_s
        self._signal()

    def is_needed(self) -> bool:
        """After `finish`: whether a peer may still want votes or data from here."""
        waiting = self.peers.known.keys() - self.peers.saying(Beacon.DONE) - self.silent
        return bool(waiting) and self._now < self._linger_until

    def report(self) -> dict[str, Any]:
        return {"disputes": len(self._disputed), "lost_votes": list(self._losses.values())[:_DETAILS_KEPT]}

    def _take(self, heard: Heard) -> None:
        if len(heard.beacons) > self.quorum.clouds:
            raise Forged("more beacons than there are clouds")
        for bundle in heard.bundles:
            self._admit(bundle, heard.origin)
        for signed in heard.beacons:
            self._hear(signed, alive=True)

    def _hear(self, signed: Signed, alive: bool) -> None:
        if self.peers.hear(signed, self._now, alive=alive):
            self._commands.append(Share())
            beacon = self.peers.known[signed.cloud].beacon
            if beacon and beacon.platform and beacon.platform != self.seat.platform:
                warning = f"cloud {signed.cloud} runs {beacon.platform!r}, and this one {self.seat.platform!r}"
                self._say_once(("platform", signed.cloud), f"{warning}. {likeness.ADVICE}")

    def _admit(self, bundle: Bundle, origin: object, own: bool = False) -> None:
        if (task := self.ledger.admit(bundle, origin, own=own)) is None:
            return
        before = self.course.certified.get(task)
        touched = self.course.update(task)
        if own or self.course.certified.get(task) is not before:
            self._progressed_at = self._now
        self._review(touched)
        self._commands.append(Share())

    def _review(self, tasks: Sequence[int]) -> None:
        course = self.course
        for task in tasks:
            if task in course.undecided:
                self.turns.review(task, self.ballots(task), self._passed, self._now)
            else:
                self.turns.close(task)
                self._record_losses(task)
            self._touched(task)

    def _record_losses(self, task: int) -> None:
        for ballot in disputes.losers(self.course, self.ledger, task):
            if ballot.signed.signature not in self._losses:
                self._losses[ballot.signed.signature] = loss = disputes.describe_loss(self.course, task, ballot)
                self._disputed.add(task)
                if ballot.signed.cloud == self.seat.cloud:
                    self.bad_hosts.add(ballot.vote.host)
                    if len(self._losses) <= _NOTED:
                        self._commands.append(
                            Note(f"host {loss['host']} lost the vote on {loss['task']}: {loss['cause']}")
                        )

    def _reckon_clouds(self) -> None:
        done = self.peers.saying(Beacon.DONE)
        self.silent = self.peers.silent(self._now) - done
        self.out = self.silent | self.peers.saying(Beacon.RETIRED) | ({self.seat.cloud} if self.retired else set())
        for cloud in sorted(self.out - self._passed - {self.seat.cloud}):
            self._say_once(("out", cloud), f"{self.peers.explain(cloud)}, so others take its turns")
        ended = {cloud for cloud in done if self._now >= self._done_at.setdefault(cloud, self._now) + _LAST_VOTES_S}
        if (passed := self.out | ended) != self._passed:
            self._passed = passed
            self._review(sorted(self.course.undecided))

    def _signal(self) -> None:
        self._beacon_at = self._now
        if self.beacon.address:
            self.beacon.counter += 1
            self.signed_beacon = self.seat.keyring.sign(BEACON, self.beacon.SerializeToString())
            self._commands.append(Share())

    def _undecided(self, task: int, why: str) -> UndecidedError:
        ballots = self.ballots(task)
        text = f"{self.course.name(task)} is undecided: {why}.\n{disputes.who_said_what(ballots)}".rstrip()
        if len({ballot.vote.outcome for ballot in ballots}) > 1:
            text += "\nIf the job is not deterministic, `newt check` shows the first record that differs."
        return UndecidedError(text)

    def _say_once(self, about: object, text: str) -> None:
        if about not in self._said:
            self._said.add(about)
            self._commands.append(Note(text))
