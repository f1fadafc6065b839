"""Where this cloud gets the certified outputs that its tasks read and that it publishes.

Data stays home if it can. An output that is missing here is fetched from a cloud that certified it
if this cloud lost the vote or never ran the task, and is computed again if it was lost here or a
whole cloud is out. Either way it is checked against its certificate before use.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from newt_yarn.mapreduce import parts
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.protocol.control_pb2 import MapSource
from newt_yarn.protocol.voting_pb2 import File, Outcome

from ..events import Command, Event
from ..voting.voter import Voter
from .sources import SourceLog
from .workers import Worker, Workers

_FETCHES_PER_CLOUD = 2
_WRONG_RECOMPUTATIONS = 3


@dataclass(frozen=True)
class FetchPart(Command):
    """Copies a part from another cloud into the job directory. The answer is a PartFetched."""

    task: int
    cloud: int
    files: tuple[File, ...]


@dataclass(frozen=True)
class PartFetched(Event):
    task: int
    ok: bool


class Supply:
    def __init__(
        self,
        tasks: Tasks,
        voter: Voter,
        workers: Workers,
        stored: Iterable[str],
        repair: bool,
        touched: Callable[[int], None],
        out: list[Command],
    ) -> None:
        self.recompute: set[int] = set()
        self.hopeless: int | None = None
        """A task whose output can be neither fetched nor made here."""
        self.sources = SourceLog()
        self._tasks = tasks
        self._voter = voter
        self._workers = workers
        self._stored = set(stored)
        self._repair = repair
        self._touched = touched
        self._out = out
        self._holders: dict[bytes, dict[str, Worker]] = {}
        self._held: dict[str, set[bytes]] = {}
        self._wanted: set[int] = set()
        self._missing: dict[int, set[int]] = {}
        """For each phase of maps that a reduce has asked for, by its first task: those with no source."""
        self._source: dict[int, str | int] = {}
        """The container, or other cloud, that each wanted output is taken from."""
        self._served_by: dict[str | int, set[int]] = {}
        self._executed: set[int] = set()
        self._made_wrong = Counter[int]()
        self._entry: dict[int, int] = {}
        """Where in `sources` each map's present source is."""
        self._failed_fetches = Counter[tuple[int, int]]()
        """By `_lot` and cloud."""

    def is_ready(self, reads: range) -> bool:
        """Whether a task that reads these can start. From now on they are kept available."""
        if not reads:
            return True
        if self._tasks[reads.start].writes_part:
            self.want(reads.start)
            return self.has_part(reads.start)
        if reads.start not in self._missing:
            self._missing[reads.start] = set(reads)
            for task in reads:
                self.want(task)
        return not self._missing[reads.start]

    def want(self, task: int) -> None:
        if task not in self._wanted:
            self._wanted.add(task)
            self._provide(task)

    def wants(self, task: int) -> bool:
        return task in self._wanted

    def want_nothing(self) -> None:
        """Outputs that are lost from now on are not replaced, until a task asks for them."""
        recompute, self.recompute = self.recompute, set()
        self._wanted, self._missing, self._source, self._served_by = set(), {}, {}, {}
        for task in sorted(recompute):
            self._touched(task)

    def has_part(self, task: int) -> bool:
        return all(parts.stored_name(file) in self._stored for file in self._voter.course.outcome(task).files)

    def holder(self, root: bytes) -> Worker | None:
        return next(iter(self._holders.get(root, {}).values()), None)

    def made(self, worker: Worker, outcome: Outcome) -> None:
        self._stored.update(map(parts.stored_name, outcome.files))
        if outcome.root:
            self._holders.setdefault(outcome.root, {})[worker.container] = worker
            self._held.setdefault(worker.container, set()).add(outcome.root)

    def executed(self, task: int, outcome: bytes) -> None:
        """Comes after `made`, and after the vote."""
        certificate = self._voter.course.certified.get(task)
        if certificate and certificate.outcome != outcome:
            self._made_wrong[task] += 1
        self._executed.add(task)
        self._provide(task)

    def lost(self, container: str) -> None:
        for root in self._held.pop(container, ()):
            self._holders[root].pop(container, None)
        for task in sorted(self._served_by.pop(container, ())):
            self._provide(task)

    def unavailable(self, tasks: Iterable[int], sources_known: int) -> None:
        """A worker that had been sent so many of `sources` could not read these outputs."""
        for task in tasks:
            if self._tasks[task].writes_part:
                self.part_unavailable(task)
            elif task in self._source and self._entry[task] < sources_known:  # or else it has a newer source already
                self._map_unavailable(task, self._source[task])

    def part_unavailable(self, task: int) -> None:
        if task in self._voter.course.certified:
            self._stored.difference_update(map(parts.stored_name, self._voter.course.outcome(task).files))
            if isinstance(source := self._source.get(task), int):
                self._failed_fetches[task, source] += 1
            self._provide(task)

    def fetched(self, event: PartFetched) -> None:
        if event.task not in self._voter.course.certified:
            return
        if event.ok:
            self._stored.update(map(parts.stored_name, self._voter.course.outcome(event.task).files))
            self._provide(event.task)
        else:
            self.part_unavailable(event.task)

    def _map_unavailable(self, task: int, source: str | int) -> None:
        if isinstance(source, str):
            self._holders[self._voter.course.outcome(task).root].pop(source, None)
            self._provide(task)
            return
        lot = self._lot(task)
        self._failed_fetches[lot, source] += 1
        for other in sorted(one for one in self._served_by[source] if self._lot(one) == lot):
            self._served_by[source].remove(other)
            del self._source[other]
            self._provide(other)

    def _lot(self, task: int) -> int:
        """A phase's maps are judged together, or a cloud could waste a reduce on each by withholding one at a time."""
        about = self._tasks[task]
        return task if about.writes_part else task - about.index

    def _provide(self, task: int) -> None:
        if task not in self._wanted or task not in self._voter.course.certified:
            return
        outcome, about = self._voter.course.outcome(task), self._tasks[task]
        if (before := self._source.pop(task, None)) is not None:
            self._served_by.get(before, set()).discard(task)
        holder = self.holder(outcome.root)
        here = self.has_part(task) if about.writes_part else holder is not None
        cloud = None if here else self._cloud_to_fetch_from(task)
        source = holder.container if holder else cloud
        if source is not None:
            self._source[task] = source
            self._served_by.setdefault(source, set()).add(task)
        if about.writes_part:
            if cloud is not None:
                self._out.append(FetchPart(task, cloud, tuple(outcome.files)))
        else:
            missing = self._missing[self._lot(task)]
            (missing.add if source is None else missing.discard)(task)
            if source is not None and source != before:
                self._entry[task] = len(self.sources)
                address = holder.address if holder else ""
                self.sources.add(
                    MapSource(task=task, root=outcome.root, length=outcome.length, address=address, cloud=cloud or 0)
                )
        needed = not here and cloud is None
        if needed and (self._voter.retired or self._made_wrong[task] >= _WRONG_RECOMPUTATIONS):
            self.hopeless = task
        (self.recompute.add if needed else self.recompute.discard)(task)
        self._touched(task)

    def _cloud_to_fetch_from(self, task: int) -> int | None:
        voter, me = self._voter, self._voter.seat.cloud
        certificate = voter.course.certified[task]
        ballots = voter.ledger.ballots(task, certificate.ballots[0].vote.input)
        lost_vote = any(one.signed.cloud == me and one.vote.outcome != certificate.outcome for one in ballots)
        outage = any(map(voter.quorum.is_active, voter.out))
        lost_here = task in self._executed and not lost_vote
        # A part is the job's own output, and no larger than what making it again would have to read.
        rather_compute = not self._tasks[task].writes_part and not lost_vote and (outage or lost_here)
        if not self._repair or (rather_compute and not self._made_wrong[task] and not voter.retired):
            return None
        clouds = {one.signed.cloud for one in ballots if one.vote.outcome == certificate.outcome} - voter.silent - {me}
        lot = self._lot(task)
        failures, best = min(((self._failed_fetches[lot, cloud], cloud) for cloud in clouds), default=(0, None))
        return best if failures < _FETCHES_PER_CLOUD else None
