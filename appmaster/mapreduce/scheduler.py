"""The core of a MapReduce job in one cloud. A plain job is the case of one cloud and f = 0.

It takes each execution's end to the `voter`, the `supply` of outputs or the `retries`. The `dispatcher` then starts
what is due, and once every task is certified the `publisher` puts the output in place. Invariants:

- Nothing is published unless every task is certified.
- Among several clouds, one that gives up only stops computing. It still relays, and the job goes on.
- A master that has settled ends only when no peer needs it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from newt_yarn import report
from newt_yarn.errors import ClusterError, NewtError, ProgramError
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.options import Options
from newt_yarn.protocol import control_pb2
from newt_yarn.protocol.control_pb2 import Failed, TaskEnded
from newt_yarn.protocol.voting_pb2 import Outcome
from newt_yarn.storage.jobdir import Launch
from newt_yarn.voting.course import phase_number
from newt_yarn.voting.ledger import OUTCOME_LIMIT_BYTES, Ledger

from ..core import Core
from ..events import Command, ContainerGranted, ContainerJoined, ContainerLost, Event, Reported, Ticked
from ..membership import Membership
from ..voting.voter import Seat, Voter
from .dispatcher import Changed, Dispatcher
from .publishing import PublishEnded, Publisher
from .retries import Retries
from .staffing import Staffing
from .supply import PartFetched, Supply
from .workers import Run, Worker, Workers


@dataclass(frozen=True)
class BlocksLocated(Event):
    hosts_of: Mapping[int, Sequence[str]]


@dataclass(frozen=True)
class Found:
    """What a new master finds in the job directory."""

    ledger: Ledger
    parts: Sequence[str]
    executions: Mapping[int, int]


class Scheduler(Core):
    def __init__(
        self, options: Options, launch: Launch, plan: Plan, seat: Seat, found: Found, cap: int, now: float
    ) -> None:
        super().__init__(now)
        self._launch = launch
        self._changed = changed = Changed()
        self.tasks = tasks = Tasks(plan)
        self.voter = Voter(seat, tasks.phases, found.ledger, changed.add, self._out, now)
        self._course, quorum = self.voter.course, self.voter.quorum
        self._membership = Membership(seat.incarnation, self._out)
        spread = quorum.share(seat.cloud) or 1
        staffing = Staffing(self._membership, cap, spread, options.allocation_timeout, launch.memory)
        self._workers = Workers(seat.incarnation, self._out)
        self.supply = Supply(tasks, self.voter, self._workers, found.parts, options.repair, changed.add, self._out)
        self.retries = Retries(found.executions)
        self._dispatcher = Dispatcher(
            plan, self.voter, self._workers, staffing, self.supply, self.retries, changed, self._give_up, self._out
        )
        self._publisher = Publisher(self.voter, self.supply, self._settle, self._out)
        self._figures: dict[str, object] = {}
        self._settled = False
        self._error: NewtError | None = None

    def handle(self, event: Event, now: float) -> list[Command]:
        if isinstance(event, Reported) and event.report.HasField("heartbeat"):  # most events, and no news
            self._membership.heard(event.container, now)
            return []
        return super().handle(event, now)

    def report(self, now: float) -> report.Report:
        course, dispatcher = self._course, self._dispatcher
        undecided = Counter({course.open_phase: len(course.undecided)})
        containers = [
            {
                "name": worker.container,
                "host": worker.host,
                "pid": self._membership.members[worker.container].pid,
                "task": self.tasks.name(worker.run.task) if worker.run else None,
                "task_pid": worker.pid,
            }
            for worker in self._workers.all.values()
        ]
        return {
            "seconds": report.seconds(self._launch.created, dispatcher.computing_since, now),
            "tasks": len(self.tasks),
            "executions": dispatcher.executions,
            "local_maps": dispatcher.local_maps,
            "containers_requested": self._membership.requested,
            "phases": [
                {
                    "name": name,
                    "tasks": len(tasks),
                    "done": len(tasks) - undecided[n] if n <= course.open_phase else 0,
                    "task_seconds": dispatcher.laggards.mean_s(n),
                }
                for n, (name, tasks, _) in enumerate(course.phases)
            ],
            "workers": dispatcher.most_busy,
            "published": self._publisher.published,
            **(self.voter.report() if self.voter.quorum.f else {}),
            "phase": "settled" if self._settled else "computing" if dispatcher.computing_since else "starting",
            "figures": self._figures,
            "containers": containers,
        }

    def _begin(self) -> None:
        self.voter.begin()

    def _react(self, event: Event) -> None:
        self.voter.react(event, self._now)
        match event:
            case Reported(container, heard):
                worker = self._workers.all.get(container)
                if self._membership.heard(container, self._now) and worker and heard.epoch == worker.epoch:
                    self._reported(worker, heard)
            case Ticked():
                self._ticked()
            case ContainerGranted(container):
                self._membership.granted(container, self._now)
            case ContainerJoined(container, host, pid, address):
                if self._membership.joined(container, host, pid, self._now):
                    self._workers.add(container, host, address)
            case ContainerLost():
                self._lost(event)
            case BlocksLocated(hosts_of):
                self._dispatcher.backlog.locate(hosts_of)
            case PartFetched():
                self.supply.fetched(event)
            case PublishEnded():
                self._publisher.ended(event, self._now)

    def _reported(self, worker: Worker, heard: control_pb2.Report) -> None:
        match heard.WhichOneof("kind"):
            case "prepared":
                self._workers.prepared(worker, heard.prepared.pid)
                self.retries.loaded()
            case "task_ended" if worker.run:
                self._task_ended(worker, heard.task_ended)
            case "failed":
                self._failed(worker, heard.failed)
            case "progressed":
                self._figures = report.merged_figures(self._figures, heard.progressed.figures)

    def _ticked(self) -> None:
        for container, reason in self._membership.overdue(self._now):
            self._lost(ContainerLost(container, reason))
        self.voter.tick(self._now, busy=bool(self._workers.busy or self._dispatcher.backlog))
        self._dispatcher.tick(self._now)

    def _task_ended(self, worker: Worker, ended: TaskEnded) -> None:
        run = self._workers.finish(worker, idle=True)
        assert run
        self._changed.add(run.task)
        if ended.unavailable:
            self._note(f"{self.tasks.name(run.task)} will run again: {ended.reason}")
            self.supply.unavailable(ended.unavailable, worker.sources_sent)
            if self.tasks[run.task].is_reduce:  # counting it would let another cloud retire this one
                self.retries.excuse(run.task)
            return
        if len(ended.outcome) > OUTCOME_LIMIT_BYTES:
            what = f"the counters and column names of {self.tasks.name(run.task)}"
            self._give_up(ProgramError(f"{what} take over {OUTCOME_LIMIT_BYTES >> 10} KiB"))
            return
        self.supply.made(worker, Outcome.FromString(ended.outcome))
        self._dispatcher.laggards.finished(phase_number(self.tasks.phases, run.task), run.task, self._now - run.started)
        self._vote(worker, run, ended.outcome, "")

    def _vote(self, worker: Worker, run: Run, outcome: bytes, detail: str) -> None:
        task, course = run.task, self._course
        if run.input_id != course.input_of(task):
            return
        certificate = course.certified.get(task)
        differs = certificate is not None and certificate.outcome != outcome
        replaces = differs and not self.voter.quorum.f and task in self.supply.recompute
        if replaces:
            self.supply.want_nothing()
            self._note(f"{self.tasks.name(task)} gave another output this time, so what read it runs again")
        if certificate is None or replaces or (differs and self.voter.quorum.f):
            self.voter.cast(task, run.input_id, run.attempt, worker.host, outcome, self._now - run.started, detail)
        self.supply.executed(task, outcome)

    def _failed(self, worker: Worker, failure: Failed) -> None:
        run = self._workers.refresh(worker)
        task = run.task if run else None
        verdict = self.retries.failed(task, failure)
        if isinstance(verdict, NewtError):
            self._give_up(verdict)
        elif verdict is not None and run:
            self._vote(worker, run, verdict.SerializeToString(), failure.message)
        else:
            self._note(f"{report.last_words(failure.message)}; trying again")
            if failure.cause == Failed.STORAGE:
                self._dispatcher.paused_until = self._now + self.retries.delay_s(task)
        if run:
            self._changed.add(run.task)

    def _lost(self, loss: ContainerLost) -> None:
        worker = self._workers.all.get(loss.container)
        self._membership.give_up(loss.container, loss.reason, self._now)
        if loss.preempted:
            self.retries.refund(loss.container)
        if worker is None:
            if loss.out_of_memory:
                self._note(f"container {loss.container} was lost: {loss.reason}")
            return
        run = self._workers.remove(loss.container)
        self.supply.lost(loss.container)
        reason = f"container {loss.container} on {worker.host} was lost: {loss.reason}"
        self._note(reason)
        if run:
            self._changed.add(run.task)
            message = f"{self.tasks.name(run.task)} was running when {reason}"
            if error := self.retries.lost(run.task, loss.container, message, loss.preempted):
                self._give_up(error)

    def _give_up(self, error: NewtError) -> None:
        if self.voter.quorum.t:
            self.voter.retire(error)
            self.supply.want_nothing()
        else:
            self._settle(error)

    def _proceed(self) -> None:
        if not self._settled:
            if (task := self.supply.hopeless) is not None:
                self.supply.hopeless = None
                lack = ClusterError(f"the certified output of {self.tasks.name(task)} cannot be had in this cloud")
                (self._publisher.abandon if self.voter.retired and self._course.complete else self._give_up)(lack)
            if error := self.voter.failure():
                self._settle(error)
            elif self._course.complete and not self._settled:
                self._publisher.advance(self._now)
        self._dispatcher.dispatch(self._now)
        if self._settled and not self.voter.is_needed():
            self._end(self._error)

    def _settle(self, error: NewtError | None) -> None:
        if self._settled:
            return
        self._settled, self._error = True, error
        self._dispatcher.stop()
        self.voter.finish()
