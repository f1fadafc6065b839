"""The core of a BSP job: it starts the ranks, and starts them again after any failure.

Invariants:

- There is one path for every failure, and it can be entered again at any point: raise the epoch,
  fill the vacant ranks, and start all ranks from the newest commit.
- An epoch does not start while a commit is under way, so it starts from a checkpoint that is kept.
- A job that has had a checkpoint never starts from the beginning again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from newt_yarn import report
from newt_yarn.bsp import manifests
from newt_yarn.errors import ClusterError, InputError, IntegrityError, NewtError
from newt_yarn.options import Options
from newt_yarn.protocol import control_pb2
from newt_yarn.protocol.control_pb2 import Empty, Failed, Manifest, Settle
from newt_yarn.storage.jobdir import Launch
from newt_yarn.units import show_size

from ..core import Core
from ..events import Command, ContainerGranted, ContainerJoined, ContainerLost, Event, Reported, Ticked
from ..membership import FAILED_LAUNCHES, REPLACEMENT_PATIENCE, Membership
from ..patience import back_off_s
from .budget import Budget
from .commits import CommitEnded, Commits, Settled
from .epochs import Epochs
from .pace import Pace

_SPARES_AFTER_S = 3.0  # a short job is over before a spare could help it
_ECHO_S = 1.0
_STACK_DUMP_S = 0.3
_STACKS_DUMPED = 8

_HOPELESS: dict[int, type[NewtError]] = {
    Failed.BAD_INPUT: InputError,
    Failed.UNSUPPORTED: ClusterError,
    Failed.BAD_JOB: IntegrityError,
}


@dataclass(frozen=True)
class RecordAttempts(Command):
    count: int


@dataclass(frozen=True)
class Stored:
    """What a new master finds in the job directory."""

    generation: int
    attempts: int
    last_number: int
    readable: list[Manifest]
    damage: str = ""


class Recovery(Core):
    def __init__(self, options: Options, launch: Launch, stored: Stored, nonce: str, now: float) -> None:
        super().__init__(now)
        self._options = options
        self._launch = launch
        self._stored = stored
        self._nonce = nonce
        self._membership = Membership(stored.generation, self._out)
        self._epochs = Epochs(options.ranks, stored.generation, self._out)
        self._commits = Commits(options.ranks, list(stored.readable), stored.last_number, self._out)
        self._budget = Budget(max((manifest.superstep for manifest in stored.readable), default=0))
        self._pace = Pace(options.step_timeout)
        self._attempts = stored.attempts
        newest = self._commits.newest
        self._pace.restart(newest.superstep if newest else 0)
        self._computing_since = newest.computing_since if newest and newest.launch == launch.number else 0.0
        self._advanced_at = now
        self._most_prepared = 0
        self._spares_at: float | None = None
        self._not_before = 0.0
        self._deferred: tuple[float, Callable[[], None]] | None = None
        self._unread: int | None = None
        self._committed_at: float | None = None
        self._figures: dict[str, Any] = {}

    def report(self, now: float) -> report.Report:
        newest, epochs = self._commits.newest, self._epochs
        fields = {
            "seconds": report.seconds(self._launch.created, self._computing_since, now),
            "supersteps": self._pace.superstep,
            "recoveries": max(0, self._attempts - 1),
            "failed_checkpoints": self._budget.failed_checkpoints,
            "ranks": self._options.ranks,
            **manifests.report_fields(newest),
        }
        containers = [
            {
                "name": name,
                "host": member.host,
                "pid": member.pid,
                "rank": (rank := epochs.rank_of.get(name)),
                "rank_pid": epochs.prepared[rank].pid if rank in epochs.prepared else None,
            }
            for name, member in self._membership.members.items()
        ]
        return fields | {
            "phase": "computing" if epochs.running else "recovering" if self._attempts > epochs.started else "starting",
            "rate": self._pace.rate(),
            "figures": self._figures,
            "checkpoint_age_s": None if self._committed_at is None else now - self._committed_at,
            "containers": containers,
        }

    def _begin(self) -> None:
        newest, damage = self._commits.newest, self._stored.damage
        if damage and newest is None:
            self._end(IntegrityError(f"no checkpoint is readable: {damage}"))
        elif newest and manifests.is_final(newest):
            self._end(None)
        elif self._attempts:
            self._note("a new master has taken over" + (f", and found that {damage}" if damage else ""))

    def _react(self, event: Event) -> None:
        match event:
            case Reported(container, heard):
                current = self._membership.heard(container, self._now) and heard.epoch == self._epochs.epoch
                if current and container in self._epochs.rank_of:
                    self._reported(self._epochs.rank_of[container], heard)
            case Ticked():
                self._ticked()
            case ContainerGranted(container):
                self._membership.granted(container, self._now)
            case ContainerJoined(container, host, pid, _):
                self._membership.joined(container, host, pid, self._now)
            case ContainerLost():
                self._lost(event)
            case CommitEnded(error):
                self._settled(self._commits.ended(error))

    def _proceed(self) -> None:
        """Takes whatever step towards a running epoch is possible."""
        spares = self._options.spares if self._spares_at is not None and self._now >= self._spares_at else 0
        self._membership.maintain(self._options.ranks + spares, self._now)
        self._epochs.fill(self._membership.members)
        if self._epochs.ready and not self._commits.busy and self._now >= self._not_before:
            newest = self._commits.newest
            if self._attempts:
                point = f"the checkpoint at superstep {newest.superstep}" if newest else "the beginning"
                self._note(f"going on from {point}")
            self._out.append(RecordAttempts(self._attempts + 1))
            self._epochs.start(self._attempts, newest, self._nonce)
            self._pace.restart(newest.superstep if newest else 0)
            self._attempts += 1

    def _reported(self, rank: int, heard: control_pb2.Report) -> None:
        epochs = self._epochs
        match heard.WhichOneof("kind"):
            case "heartbeat" if rank in epochs.resumed:
                self._pace.beat(rank, heard.heartbeat, self._now)
            case "prepared" if not epochs.started:
                epochs.prepared[rank] = heard.prepared
                if len(epochs.prepared) > self._most_prepared:
                    self._most_prepared, self._advanced_at = len(epochs.prepared), self._now
            case "resumed":
                epochs.resumed.add(rank)
                self._computing_since = self._computing_since or self._now
                self._spares_at = self._spares_at or self._now + _SPARES_AFTER_S
            case "offered":
                epochs.offered(rank, heard.offered)
            case "progressed":
                self._figures = report.merged_figures(self._figures, heard.progressed.figures)
            case "shard_hashed":
                launch = self._launch
                template = Manifest(code=launch.code, launch=launch.number, computing_since=self._computing_since)
                self._commits.hashed(epochs.epoch, rank, heard.shard_hashed, template)
            case "shard_written":
                if settled := self._commits.written(rank, heard.shard_written):
                    self._settled(settled)
            case "failed":
                self._failed(rank, heard.failed)

    def _ticked(self) -> None:
        for container, reason in self._membership.overdue(self._now):
            if not self._ended:
                self._lost(ContainerLost(container, reason))
        if self._deferred and self._now >= self._deferred[0] and not self._ended:
            self._deferred[1]()
        if self._ended:
            return
        if not self._epochs.started:
            self._check_allocation()
        elif stall := self._pace.new_stall():
            self._note(f"{stall}; the stack follows")
            for container, rank in self._epochs.rank_of.items():
                if rank in stall.ranks[:_STACKS_DUMPED]:
                    self._epochs.send(container, control_pb2.Command(dump_stack=Empty()))
            if stall.timed_out:
                message = f"step_timeout={self._options.step_timeout:g} was exceeded: {stall}. The log has the stack."
                place = f"timeout in superstep {stall.superstep}"
                self._defer(_STACK_DUMP_S, lambda: self._recover(str(stall), self._budget.raised(place, message)))

    def _check_allocation(self) -> None:
        options, membership = self._options, self._membership
        patience_s = options.allocation_timeout * (REPLACEMENT_PATIENCE if self._spares_at else 1)
        if membership.failed_launches >= FAILED_LAUNCHES:
            self._end(membership.launch_error())
        elif self._now - self._advanced_at > patience_s:
            self._end(
                ClusterError(
                    f"the job needs {options.ranks} containers of {show_size(self._launch.memory)} and "
                    f"{options.cores} cores, but after {patience_s:g} s with no new one, {len(membership.members)} "
                    f"were granted and {len(self._epochs.prepared)} were ready; "
                    "ask for less, or raise allocation_timeout"
                )
            )

    def _lost(self, loss: ContainerLost) -> None:
        container, epochs = loss.container, self._epochs
        member, rank = self._membership.members.get(container), epochs.rank_of.get(container)
        held = "" if rank is None else f" of rank {rank}"
        reason = f"container {container}{held}{f' on {member.host}' if member else ''} was lost: {loss.reason}"
        self._membership.give_up(container, loss.reason, self._now)
        if loss.preempted:
            self._budget.refund(container)
        if loss.out_of_memory and (error := self._budget.out_of_memory(reason)):
            self._end(error)
        elif rank is not None:
            epochs.vacate(container)
            if epochs.started:
                self._recover(reason, None if loss.preempted else self._budget.charge(reason, container=container))
            else:
                self._note(reason)
        elif loss.preempted or loss.out_of_memory:
            self._note(reason)

    def _failed(self, rank: int, failure: Failed) -> None:
        cause, message, budget = failure.cause, failure.message, self._budget
        if cause in _HOPELESS:
            self._end(_HOPELESS[cause](message))
        elif cause == Failed.RAISED:
            self._recover(report.last_words(message), budget.raised(failure.place, message))
        elif cause == Failed.LINK_BROKE:  # wait for the cause: most often the peer has died
            self._defer(_ECHO_S, lambda: self._link_broke(rank, failure))
        elif cause in (Failed.BAD_SHARD, Failed.UNREAD_SHARD):
            self._could_not_restore(cause == Failed.BAD_SHARD, message)
        else:
            if cause == Failed.STORAGE:
                self._back_off()
            self._recover(report.last_words(message), budget.charge(message, by_program=cause == Failed.DIED))

    def _link_broke(self, rank: int, failure: Failed) -> None:
        """Both ends are alive, so the fault lies between them. Each in turn is moved to another container."""
        blamed = failure.peer if failure.HasField("peer") and self._budget.spent % 2 == 0 else rank
        container = next(name for name, its_rank in self._epochs.rank_of.items() if its_rank == blamed)
        self._lost(ContainerLost(container, failure.message))

    def _could_not_restore(self, damaged: bool, message: str) -> None:
        """An unanswered read never counts against the last checkpoint, and against a newer one only if it repeats."""
        commits = self._commits
        assert commits.newest
        number = commits.newest.number
        if damaged or (self._unread == number and len(commits.kept) > 1):
            commits.reject_newest(damaged)
            self._recover(message, None if commits.kept else IntegrityError(f"no checkpoint is readable: {message}"))
        else:
            self._unread = number
            self._back_off()
            self._recover(message, self._budget.charge(f"the checkpoint could not be read: {message}"))

    def _settled(self, settled: Settled) -> None:
        if settled.error:
            self._checkpoint_failed(settled)
        elif settled.final:
            self._end(None)
        else:
            assert self._commits.newest
            self._budget.committed(self._commits.newest.superstep)
            self._committed_at = self._now
        if settled.epoch == self._epochs.epoch and not self._ended:
            self._epochs.send_all(control_pb2.Command(settle=Settle(committed=not settled.error)))

    def _checkpoint_failed(self, settled: Settled) -> None:
        if not self._budget.storage_is_failing:
            self._note(f"a checkpoint failed, and the job goes on without it: {settled.error}")
        if error := self._budget.checkpoint_failed(settled.error, settled.final, self._now):
            self._end(error)

    def _recover(self, reason: str, verdict: NewtError | None) -> None:
        if verdict:
            self._end(verdict)
            return
        self._note(reason)
        self._deferred = None
        self._most_prepared, self._advanced_at = 0, self._now
        self._commits.abandon()
        self._epochs.advance()

    def _back_off(self) -> None:
        self._not_before = self._now + back_off_s(self._budget.spent)

    def _defer(self, delay_s: float, action: Callable[[], None]) -> None:
        """Does this later, unless the epoch has ended by then."""
        self._deferred = self._deferred or (self._now + delay_s, action)
