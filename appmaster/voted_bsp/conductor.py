"""The core of a voted BSP job in one cloud: it runs the replicas that the `roster` wants, and casts their votes.

Invariants:

- A replica starts only from the beginning or from one of the certified `states`.
- A replica is at most AHEAD stretches past the last certificate, and votes on a stretch only once its input is
  certified. So a replica that has gone astray casts one wrong vote, and then adopts the certified state.
"""

from collections.abc import Sequence

from newt_yarn import report
from newt_yarn.errors import IntegrityError, NewtError
from newt_yarn.options import Options
from newt_yarn.storage.jobdir import Launch
from newt_yarn.voting import stretches
from newt_yarn.voting.ledger import Ledger

from ..bsp.recovery import RecordAttempts, Recovery, Stored
from ..core import Core
from ..events import Event, ReleaseContainer, Ticked
from ..patience import RETRIES
from ..voting.voter import Seat, Voter
from .replica import AHEAD, ContainerEvent, ManifestStored, Replica
from .roster import Roster
from .states import States


class Conductor(Core):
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
        super().__init__(now)
        self._options = options
        self._launch = launch
        self._nonce = nonce
        self.voter = Voter(seat, stretches.STRETCHES, ledger, lambda _: None, self._out, now)
        self._course = self.voter.course
        self._roster = Roster(self.voter, nodes, self._new_name, self._out)
        self._states = States(self.voter, options.repair, self._out)
        self._attempts = self._recorded = self._earlier = attempts
        self._named = self._serials = self._executions = self._restarts = 0
        self._computing_since = 0.0
        self._error: NewtError | None = None
        self._settled = False

    def report(self, now: float) -> report.Report:
        reports = [replica.core.report(now) for replica in self._roster.running if replica.core]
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
            "recoveries": min(self._earlier, 1) + sum(replica.recoveries for replica in self._roster.slots),
            "tasks": certified,
            "executions": self._executions,
            "containers_requested": self._named,
            **self.voter.report(),
            **live,
            "phase": "settled" if self._settled else furthest.get("phase", "computing" if certified else "starting"),
            "containers": [container for one in reports for container in one["containers"]],
        }

    def _begin(self) -> None:
        self.voter.begin()
        self._roster.begin()

    def _new_name(self) -> str:
        self._named += 1
        return f"{self.voter.seat.incarnation}-{self._named - 1}"

    def _react(self, event: Event) -> None:
        self.voter.react(event, self._now)
        self._states.react(event)
        if isinstance(event, ContainerEvent):
            if owner := next(
                (replica for replica in self._roster.slots if event.container in replica.containers), None
            ):
                owner.hear(event, self._now)
            else:
                self._out.append(ReleaseContainer(event.container))
        match event:
            case Ticked():
                for replica in self._roster.running:
                    replica.tick(self._now)
                busy = any(replica.computing and replica.next <= self._roster.open for replica in self._roster.slots)
                self.voter.tick(self._now, busy or self._states.obtaining)
            case ManifestStored(serial, error):
                for replica in self._roster.running:
                    if replica.serial == serial:
                        replica.stored(error, self._now)
                        self._executions += not error

    def _proceed(self) -> None:
        self._attempts = max([self._attempts, *(replica.attempts for replica in self._roster.slots)])
        if self._attempts > self._recorded:
            self._recorded, self._computing_since = self._attempts, self._computing_since or self._now
            self._out.append(RecordAttempts(self._attempts))
        if not self._settled:
            while any([self._vote(replica) for replica in self._roster.running]):  # noqa: C419 (every replica must vote)
                pass
            for replica in self._roster.running:
                self._check(replica)
        if not self._settled:
            if (error := self.voter.failure()) or self._course.complete:
                self._settle(error)
            else:
                self._arrange()
                self._states.collect(self._roster.running)
        if self._settled and not self.voter.is_needed():
            self._end(self._error)

    def _vote(self, replica: Replica) -> bool:
        """Casts what has become due, and compares what has been certified. Gives whether it cast anything."""
        cast = False
        for stretch, made in list(replica.made.items()):
            if replica.astray or made.input_id != self._course.input_of(stretch):
                break
            if not made.cast:
                made.cast = cast = True
                self.voter.cast(
                    stretch, made.input_id, replica.serial, replica.name, made.outcome, made.seconds, made.detail
                )
            if (certificate := self._course.certified.get(stretch)) is None:
                break
            del replica.made[stretch]
            replica.astray = certificate.outcome != made.outcome
            if made.checkpoint and not replica.astray:
                self._states.here[stretch], self._restarts = made.checkpoint, 0
        return cast

    def _check(self, replica: Replica) -> None:
        if (trouble := replica.trouble) is None:
            return
        replica.trouble, self._restarts = None, self._restarts + 1
        if isinstance(trouble, IntegrityError) and self._restarts <= RETRIES:
            self._note(str(trouble))
            replica.astray = True
            self._states.distrust()
        elif self._roster.does_without(replica):
            self._note(f"the job goes on without {replica.name}: {trouble}")
        elif self.voter.quorum.t:
            self.voter.retire(trouble)
        else:
            self._settle(trouble)

    def _arrange(self) -> None:
        """Stops the replicas that are not needed, and starts or moves those that are."""
        k, duty = self._roster.open, self._roster.duty(self._now)
        for replica in self._roster.slots:
            lags, has_passed = replica.next < k - AHEAD, replica in duty.voters and replica.next > k
            if replica not in duty.wanted:
                replica.stop()
            elif replica.core is None or replica.astray or lags or has_passed:
                self._restart(replica)
            if replica.core and not replica.astray and replica.next <= k + AHEAD:
                replica.go_on(self._now)

    def _restart(self, replica: Replica) -> None:
        if (stretch := self._states.newest()) is None:
            return
        if replica.core and not replica.astray and stretch < replica.next < self._roster.open:
            return  # it lags, but no better state is to be had
        base, self._serials = self._states.here.get(stretch), self._serials + 1
        stored = Stored(self.voter.seat.incarnation, self._attempts, 0, [base] if base else [])
        core = Recovery(self._options, self._launch, stored, f"{self._nonce}-{self._serials}", self._now)
        replica.start(core, self._serials, stretch + 1, self._course.input_of(stretch + 1) or b"", base, self._now)

    def _settle(self, error: NewtError | None) -> None:
        self._settled, self._error = True, error
        for replica in self._roster.slots:
            replica.stop()
        self.voter.finish()
