"""Which cloud did what for each task, counted from signed votes. Many tasks share a cell when there are many."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from newt_yarn.voting import disputes
from newt_yarn.voting.course import Course, Phase
from newt_yarn.voting.ledger import Ledger
from newt_yarn.voting.stretches import STRETCHES

State = Literal["outvoted", "running", "voted", "certified"]
STATES: tuple[State, ...] = ("outvoted", "running", "voted", "certified")
"""The most telling comes first."""

COLUMNS = 100

_LOSSES = 20
_SLOWEST = 5


@dataclass(frozen=True)
class Column:
    tasks: range
    """Numbered within their phase."""
    cells: list[Counter[State]]
    """By cloud."""


@dataclass(frozen=True)
class Block:
    name: str
    tasks: int
    done: int
    columns: list[Column]


@dataclass(frozen=True, order=True)
class Execution:
    seconds: float
    task: int
    cloud: int
    host: str


@dataclass
class Grid:
    clouds: Sequence[str]
    voted: bool
    blocks: list[Block] = field(default_factory=list)
    disputes: int = 0
    losses: list[dict[str, Any]] = field(default_factory=list)
    slowest: list[tuple[str, Execution]] = field(default_factory=list)

    def total(self, cloud: int, state: State) -> int:
        return sum(column.cells[cloud][state] for block in self.blocks for column in block.columns)


def tally(course: Course, ledger: Ledger, clouds: Sequence[str], running: Collection[tuple[int, str]]) -> Grid:
    """`running` holds clouds with task names. It only looks tasks up, so another thread may go on admitting votes."""
    grid = Grid(clouds, voted=ledger.quorum.f > 0)
    slowest: list[Execution] = []

    def states(phase: Phase, task: int) -> dict[int, State]:
        found: dict[int, State] = {}
        certificate, input_id = course.certified.get(task), course.input_of(task)
        for ballot in [] if input_id is None else ledger.ballots(task, input_id):
            cloud, vote = ballot.signed.cloud, ballot.vote
            found[cloud] = "certified" if certificate else "voted"
            if 0 < vote.seconds < 1e9 and (len(slowest) < _SLOWEST or vote.seconds > slowest[0].seconds):
                push = heapq.heappush if len(slowest) < _SLOWEST else heapq.heapreplace
                push(slowest, Execution(vote.seconds, task, cloud, vote.host))
        if running and not certificate:
            name = f"{phase.name} {task - phase.tasks.start}"
            found |= {cloud: "running" for cloud in range(len(clouds)) if (cloud, name) in running}
        losers = disputes.losers(course, ledger, task)
        grid.disputes += bool(losers)
        grid.losses += [disputes.describe_loss(course, task, one) for one in losers[: _LOSSES - len(grid.losses)]]
        return found | {ballot.signed.cloud: "outvoted" for ballot in losers}

    for phase in [Phase("stretch", range(course.open_phase + 1))] if course.phases is STRETCHES else course.phases:
        count, columns = len(phase.tasks), []
        width = max(1, math.ceil(count / COLUMNS))
        for first in range(0, count, width):
            columns.append(column := Column(range(count)[first : first + width], [Counter() for _ in clouds]))
            for task in phase.tasks[first : first + width]:
                for cloud, state in states(phase, task).items():
                    column.cells[cloud][state] += 1
        grid.blocks.append(Block(phase.name, count, sum(task in course.certified for task in phase.tasks), columns))
    grid.slowest = [(course.name(one.task), one) for one in sorted(slowest, reverse=True)]
    return grid
