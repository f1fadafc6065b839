"""Which task runs on which worker, and when.

A task runs here when the voter says that it is this cloud's turn, or when the supply needs its
certified output made again. Invariants:

- A task starts only when all that it reads is certified and has a source.
- An execution is stopped as soon as its input is void or its output is not needed.
- A standby cloud requests no container until it has a turn.
- Each event costs time in proportion to the tasks that it touches. Nothing is kept per map and reduce.
"""

import itertools
from collections import Counter
from collections.abc import Callable

from newt_yarn.errors import ClusterError, NewtError
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.protocol import control_pb2
from newt_yarn.protocol.control_pb2 import RunTask
from newt_yarn.voting.course import phase_number

from ..events import Command, Note, Send
from ..voting.voter import Voter
from .backlog import Backlog
from .laggards import Laggards
from .placement import Placement
from .retries import EXECUTIONS, Retries
from .staffing import Staffing
from .supply import Supply
from .workers import Run, Worker, Workers

_LOOK_AHEAD = 64
"""How far into a phase's backlog a worker looks, and so how far one host's replicas run ahead of another's."""


class Changed:
    """The tasks that must be looked at again, in order."""

    def __init__(self) -> None:
        self._tasks: dict[int, None] = {}

    def add(self, task: int) -> None:
        self._tasks[task] = None

    def take(self) -> dict[int, None]:
        taken, self._tasks = self._tasks, {}
        return taken


class Dispatcher:
    def __init__(
        self,
        plan: Plan,
        voter: Voter,
        workers: Workers,
        staffing: Staffing,
        supply: Supply,
        retries: Retries,
        changed: Changed,
        give_up: Callable[[NewtError], None],
        out: list[Command],
    ) -> None:
        self._tasks = Tasks(plan)
        self._voter = voter
        self._course = voter.course
        self._workers = workers
        self._staffing = staffing
        self._supply = supply
        self._retries = retries
        self._changed = changed
        self._give_up = give_up
        self._out = out
        self._placement = Placement(voter, workers)
        self._earlier_executions = Counter(retries.executions)
        self._seeking_host = self._stopped = False
        sizes = [1 + sum(piece.length for piece in split) for split in plan.splits]
        self.laggards = Laggards(lambda task: sizes[task] if task < len(sizes) else 1)
        self.backlog = Backlog(self._tasks.phases)
        self.executions = retries.executions.total()
        self.local_maps = self.most_busy = 0
        self.paused_until = self.computing_since = 0.0

    def dispatch(self, now: float) -> None:
        self._reconsider()
        seeking = False
        if self.backlog and now >= self.paused_until:
            passed = set(self._placement.shunned())
            for worker in list(self._workers.idle.values()):
                if self._workers.busy >= self._staffing.cap or not self.backlog:
                    break
                if worker.host in passed:
                    continue
                task, wants_host = self._next_task(worker.host, now)
                seeking |= wants_host
                if task is None:
                    passed.add(worker.host)
                else:
                    self._start(worker, task, now)
                self._reconsider()
        if self._workers.idle or not self.backlog:
            self._seeking_host = seeking
        demand = self._workers.busy + len(self.backlog) * max(1, self._voter.quorum.share(self._voter.seat.cloud))
        placement = self._placement
        self._staffing.maintain(demand, placement.usable(), placement.shunned(), self._seeking_host, now)

    def tick(self, now: float) -> None:
        if error := self._staffing.failure(self._placement.usable(), self._placement.shunned(), now):
            self._give_up(error)
        if self._workers.idle and not self.backlog:
            self._copy_laggards(now)

    def stop(self) -> None:
        self._stopped = True
        for worker in [one for one in self._workers.all.values() if one.run]:
            self._workers.refresh(worker)
        for waiting in self.backlog.waiting:
            waiting.clear()

    def _replicas_wanted(self, task: int) -> int:
        if self._stopped or self._voter.retired:
            return 0
        return max(self._voter.turns.owed.get(task, 0), task in self._supply.recompute)

    def _reconsider(self) -> None:
        """Brings the backlog in line with what has changed."""
        while changed := self._changed.take():
            for task in changed:
                wanted, running = self._replicas_wanted(task), self._workers.on(task)
                for worker in list(running):
                    if worker.run and (worker.run.input_id != self._course.input_of(task) or self._is_futile(task)):
                        self._workers.refresh(worker)
                if wanted > len(self._workers.on(task)):
                    self.backlog.put(task, first=self._retries.executions[task] > self._earlier_executions[task])
                else:
                    self.backlog.discard(task)

    def _is_futile(self, task: int) -> bool:
        """Whether a running execution's task is certified, and its output is not needed from it."""
        return task in self._course.certified and task not in self._supply.recompute

    def _next_task(self, host: str, now: float) -> tuple[int | None, bool]:
        """A task that can start on this host; and whether one waits for a host that the job does not have."""
        wants_host = False
        for phase in range(len(self._tasks.phases)):
            for task in itertools.islice(self.backlog.candidates(phase, host.partition(":")[0]), _LOOK_AHEAD):
                about = self._tasks[task]
                if not self._supply.is_ready(about.reads):
                    if about.is_reduce:
                        break
                    continue
                used = self._placement.used_for(task)
                if host not in used:
                    return task, wants_host
                if self._placement.may_vote_again(host, task, used):
                    wants_host = self._voter.quorum.cap > 1
                    if not wants_host or self._staffing.no_new_host(now):
                        return task, wants_host
        return None, wants_host

    def _start(self, worker: Worker, task: int, now: float) -> None:
        about, input_id, executions = self._tasks[task], self._course.input_of(task), self._retries.executions
        assert input_id is not None
        if self._retries.is_spent(task):
            self._give_up(ClusterError(f"{self._tasks.name(task)} has been started {EXECUTIONS} times"))
            self._changed.add(task)
            return
        command = RunTask(task=task, attempt=executions[task], name=self._tasks.name(task))
        if about.is_reduce:
            self._out += (Send(worker.container, page) for page in self._supply.sources.since(worker.sources_sent))
            worker.sources_sent = len(self._supply.sources)
        if about.reads and not about.is_reduce:
            command.earlier = self._course.certified[about.reads.start].outcome
        self._workers.start(worker, Run(task, input_id, executions[task], now))
        self._workers.send(worker, control_pb2.Command(run=command))
        executions[task] += 1
        self.executions += 1
        self.most_busy = max(self.most_busy, self._workers.busy)
        self.local_maps += self.backlog.is_near(task, worker.host.partition(":")[0])
        self.computing_since = self.computing_since or now
        self._changed.add(task)

    def _copy_laggards(self, now: float) -> None:
        spread = self._voter.quorum.cap > 1
        for task, running in list(self._workers.running.items()):
            run, phase = running[-1].run, phase_number(self._tasks.phases, task)
            assert run
            if len(running) != self._replicas_wanted(task) or not self.laggards.is_slow(phase, task, now - run.started):
                continue
            avoided = {worker.host for worker in running}
            if avoided.issuperset(self._placement.usable()):
                avoided.clear()
            avoided.update(self._placement.shunned(), self._placement.used_for(task) if spread else ())
            worker = next((one for one in self._workers.idle.values() if one.host not in avoided), None)
            if worker and self._supply.is_ready(self._tasks[task].reads):
                self._out.append(
                    Note(f"{self._tasks.name(task)} is slow on {running[-1].host}; a copy runs on {worker.host}")
                )
                self._start(worker, task, now)
