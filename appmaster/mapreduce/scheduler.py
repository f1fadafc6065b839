"""The core of a MapReduce job in one cloud. A plain job is the case of one cloud and f = 0.

A task runs here when the voter says that it is this cloud's turn, or when the supply needs its
certified output made again. Invariants:

- A task starts only when all that it reads is certified and has a source.
- Nothing is published unless every task is certified.
- A standby cloud requests no container until it has a turn.
- Each event costs time in proportion to the tasks that it touches. Nothing is kept per map and reduce.
"""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from newt_yarn import report
from newt_yarn.errors import ClusterError, NewtError, ProgramError
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.options import Options
from newt_yarn.protocol import control_pb2
from newt_yarn.protocol.control_pb2 import Failed, RunTask, TaskEnded
from newt_yarn.protocol.voting_pb2 import Outcome
from newt_yarn.storage.jobdir import Launch
from newt_yarn.voting.course import phase_number
from newt_yarn.voting.ledger import OUTCOME_LIMIT_BYTES, Ledger

from ..events import Command, ContainerGranted, ContainerJoined, ContainerLost, End, Event, Note, Reported, Send, Ticked
from ..membership import Membership
from ..voting.voter import Seat, Voter
from .backlog import Backlog
from .laggards import Laggards
from .placement import Placement
from .publishing import PublishEnded, Publisher
from .retries import EXECUTIONS, Retries
from .staffing import Staffing
from .supply import PartFetched, Supply
from .workers import Run, Worker, Workers

_LOOK_AHEAD = 64
"""How far into a phase's backlog a worker looks, and so how far one host's replicas run ahead of another's."""


@dataclass(frozen=True)
class BlocksLocated(Event):
    hosts_of: Mapping[int, Sequence[str]]


@dataclass(frozen=True)
class Found:
    """What a new master finds in the job directory."""

    ledger: Ledger
    parts: Sequence[str]
    executions: Mapping[int, int]


class Scheduler:
    def __init__(
        self, options: Options, launch: Launch, plan: Plan, seat: Seat, found: Found, cap: int, now: float
    ) -> None:
        self._out: list[Command] = []
        self._launch = launch
        self._now = now
        self._dirty: dict[int, None] = {}
        self.tasks = tasks = Tasks(plan)
        self.voter = Voter(seat, tasks.phases, found.ledger, self._touch, self._out, now)
        self._course, quorum = self.voter.course, self.voter.quorum
        self._membership = Membership(seat.incarnation, self._out)
        spread = quorum.share(seat.cloud) or 1
        self._staffing = Staffing(self._membership, cap, spread, options.allocation_timeout, launch.memory)
        self._workers = Workers(seat.incarnation, self._out)
        self.supply = Supply(tasks, self.voter, self._workers, found.parts, options.repair, self._touch, self._out)
        self._placement = Placement(self.voter, self._workers)
        self._publisher = Publisher(self.voter, self.supply, self._settle, self._out)
        self._backlog = Backlog(tasks.phases)
        self.retries = Retries(found.executions)
        self._earlier_executions = Counter(found.executions)
        sizes = [1 + sum(piece.length for piece in split) for split in plan.splits]
        self._laggards = Laggards(lambda task: sizes[task] if task < len(sizes) else 1)
        self._executions = self.retries.executions.total()
        self._local_maps = self._most_busy = 0
        self._seeking_host = False
        self._paused_until = 0.0
        self._computing_since = 0.0
        self._figures: dict[str, object] = {}
        self._settled = False
        self._error: NewtError | None = None
        self._begun = self._ended = False

    def handle(self, event: Event, now: float) -> list[Command]:
        self._now = now
        if not self._begun:
            self._begun = True
            self.voter.begin()
        if isinstance(event, Reported) and event.report.HasField("heartbeat"):  # most events, and no news
            self._membership.heard(event.container, now)
        elif not self._ended:
            self._react(event)
            self._proceed()
        commands = self._out[:]
        self._out.clear()
        return commands

    def report(self, now: float) -> report.Report:
        course = self._course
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
            "seconds": report.seconds(self._launch.created, self._computing_since, now),
            "tasks": len(self.tasks),
            "executions": self._executions,
            "local_maps": self._local_maps,
            "containers_requested": self._membership.requested,
            "phases": [
                {
                    "name": name,
                    "tasks": len(tasks),
                    "done": len(tasks) - undecided[n] if n <= course.open_phase else 0,
                    "task_seconds": self._laggards.mean_s(n),
                }
                for n, (name, tasks, _) in enumerate(course.phases)
            ],
            "workers": self._most_busy,
            "published": self._publisher.published,
            **(self.voter.report() if self.voter.quorum.f else {}),
            "phase": "settled" if self._settled else "computing" if self._computing_since else "starting",
            "figures": self._figures,
            "containers": containers,
        }

    def _touch(self, task: int) -> None:
        self._dirty[task] = None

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
                self._backlog.locate(hosts_of)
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
        self.voter.tick(self._now, busy=bool(self._workers.busy or self._backlog))
        if error := self._staffing.failure(self._placement.usable(), self._placement.shunned(), self._now):
            self._give_up(error)
        if self._workers.idle and not self._backlog:
            self._copy_laggards()

    def _task_ended(self, worker: Worker, ended: TaskEnded) -> None:
        run = self._workers.finish(worker, idle=True)
        assert run
        self._touch(run.task)
        if ended.unavailable:
            self._out.append(Note(f"{self.tasks.name(run.task)} will run again: {ended.reason}"))
            self.supply.unavailable(ended.unavailable, worker.sources_sent)
            if self.tasks[run.task].is_reduce:
                self.retries.excuse(run.task)
            return
        if len(ended.outcome) > OUTCOME_LIMIT_BYTES:
            what = f"the counters and column names of {self.tasks.name(run.task)}"
            self._give_up(ProgramError(f"{what} take over {OUTCOME_LIMIT_BYTES >> 10} KiB"))
            return
        self.supply.made(worker, Outcome.FromString(ended.outcome))
        self._laggards.finished(phase_number(self.tasks.phases, run.task), run.task, self._now - run.started)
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
            self._out.append(Note(f"{self.tasks.name(task)} gave another output this time, so what read it runs again"))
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
            self._out.append(Note(f"{report.last_words(failure.message)}; trying again"))
            if failure.cause == Failed.STORAGE:
                self._paused_until = self._now + self.retries.delay_s(task)
        if run:
            self._touch(run.task)

    def _lost(self, loss: ContainerLost) -> None:
        worker = self._workers.all.get(loss.container)
        self._membership.give_up(loss.container, loss.reason, self._now)
        if worker is None:
            if loss.out_of_memory:
                self._out.append(Note(f"container {loss.container} was lost: {loss.reason}"))
            return
        run = self._workers.remove(loss.container)
        self.supply.lost(loss.container)
        reason = f"container {loss.container} on {worker.host} was lost: {loss.reason}"
        self._out.append(Note(reason))
        if run:
            self._touch(run.task)
            if error := self.retries.charge(run.task, f"{self.tasks.name(run.task)} was running when {reason}"):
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
        self._dispatch()
        if self._settled and not self._ended and not self.voter.is_needed():
            self._ended = True
            self._out.append(End(self._error))

    def _replicas_wanted(self, task: int) -> int:
        if self._settled or self.voter.retired:
            return 0
        return max(self.voter.turns.owed.get(task, 0), task in self.supply.recompute)

    def _reconsider(self) -> None:
        """Brings the backlog in line with what has changed."""
        while self._dirty:
            dirty, self._dirty = self._dirty, {}
            for task in dirty:
                wanted, running = self._replicas_wanted(task), self._workers.on(task)
                for worker in list(running):
                    if worker.run and (worker.run.input_id != self._course.input_of(task) or self._is_futile(task)):
                        self._workers.refresh(worker)
                if wanted > len(self._workers.on(task)):
                    self._backlog.put(task, first=self.retries.executions[task] > self._earlier_executions[task])
                else:
                    self._backlog.discard(task)

    def _is_futile(self, task: int) -> bool:
        """Whether a running execution's task is certified, and its output is not needed from it."""
        return task in self._course.certified and task not in self.supply.recompute

    def _dispatch(self) -> None:
        self._reconsider()
        seeking = False
        if self._backlog and self._now >= self._paused_until:
            passed = set(self._placement.shunned())
            for worker in list(self._workers.idle.values()):
                if self._workers.busy >= self._staffing.cap or not self._backlog:
                    break
                if worker.host in passed:
                    continue
                task, wants_host = self._next_task(worker.host)
                seeking |= wants_host
                if task is None:
                    passed.add(worker.host)
                else:
                    self._start(worker, task)
                self._reconsider()
        if self._workers.idle or not self._backlog:
            self._seeking_host = seeking
        demand = self._workers.busy + len(self._backlog) * max(1, self.voter.quorum.share(self.voter.seat.cloud))
        placement = self._placement
        self._staffing.maintain(demand, placement.usable(), placement.shunned(), self._seeking_host, self._now)

    def _next_task(self, host: str) -> tuple[int | None, bool]:
        """A task that can start on this host; and whether one waits for a host that the job does not have."""
        wants_host = False
        for phase in range(len(self.tasks.phases)):
            for task in itertools.islice(self._backlog.candidates(phase, host.partition(":")[0]), _LOOK_AHEAD):
                about = self.tasks[task]
                if not self.supply.is_ready(about.reads):
                    if about.is_reduce:
                        break
                    continue
                used = self._placement.used_for(task)
                if host not in used:
                    return task, wants_host
                if self._placement.may_vote_again(host, task, used):
                    wants_host = self.voter.quorum.cap > 1
                    if not wants_host or self._staffing.no_new_host(self._now):
                        return task, wants_host
        return None, wants_host

    def _start(self, worker: Worker, task: int) -> None:
        about, input_id, executions = self.tasks[task], self._course.input_of(task), self.retries.executions
        assert input_id is not None
        if self.retries.is_spent(task):
            self._give_up(ClusterError(f"{self.tasks.name(task)} has been started {EXECUTIONS} times"))
            self._touch(task)
            return
        command = RunTask(task=task, attempt=executions[task], name=self.tasks.name(task))
        if about.is_reduce:
            self._out += (Send(worker.container, page) for page in self.supply.sources.since(worker.sources_sent))
            worker.sources_sent = len(self.supply.sources)
        if about.reads and not about.is_reduce:
            command.earlier = self._course.certified[about.reads.start].outcome
        self._workers.start(worker, Run(task, input_id, executions[task], self._now))
        self._workers.send(worker, control_pb2.Command(run=command))
        executions[task] += 1
        self._executions += 1
        self._most_busy = max(self._most_busy, self._workers.busy)
        self._local_maps += self._backlog.is_near(task, worker.host.partition(":")[0])
        self._computing_since = self._computing_since or self._now
        self._touch(task)

    def _copy_laggards(self) -> None:
        spread = self.voter.quorum.cap > 1
        for task, running in list(self._workers.running.items()):
            run, phase = running[-1].run, phase_number(self.tasks.phases, task)
            assert run
            if len(running) != self._replicas_wanted(task) or not self._laggards.is_slow(
                phase, task, self._now - run.started
            ):
                continue
            avoided = {worker.host for worker in running}
            if avoided.issuperset(self._placement.usable()):
                avoided.clear()
            avoided.update(self._placement.shunned(), self._placement.used_for(task) if spread else ())
            worker = next((one for one in self._workers.idle.values() if one.host not in avoided), None)
            if worker and self.supply.is_ready(self.tasks[task].reads):
                self._out.append(
                    Note(f"{self.tasks.name(task)} is slow on {running[-1].host}; a copy runs on {worker.host}")
                )
                self._start(worker, task)

    def _settle(self, error: NewtError | None) -> None:
        if self._settled:
            return
        self._settled, self._error = True, error
        for worker in [one for one in self._workers.all.values() if one.run]:
            self._workers.refresh(worker)
        for waiting in self._backlog.waiting:
            waiting.clear()
        self.voter.finish()
