"""Merges sorted runs within a memory budget.

The entries come out in one order whatever the budget: by key, and then by run. Where they are cut into blocks
does depend on it, so nothing that is stored may follow those cuts.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Generic, TypeVar

from .runs import Block, Run, append_run

B = TypeVar("B", bound=Block)

_MOST_RUNS = 128
"""Each round of a merge looks at every run."""


def merge(runs: list[Run], read: Callable[[Run], Iterator[B]], budget: int, scratch: Path) -> Iterator[B]:
    """Blocks in key order, none of them empty. A key may go on from one block to the next."""
    for level in count():
        teams = _teams(runs, budget)
        if len(teams) == 1:
            break
        runs = []
        for team in teams:
            weighed = (frame for block in _merged(list(map(read, team))) for frame in block.frames())
            runs.append(append_run(scratch / f"merge-{level}", weighed, b""))
        (scratch / f"merge-{level - 1}").unlink(missing_ok=True)
    return _merged(list(map(read, runs)))


def _teams(runs: list[Run], budget: int) -> list[list[Run]]:
    """Consecutive runs that can be merged at once."""
    teams: list[list[Run]] = [[]]
    weight = 0
    for run in runs:
        if len(teams[-1]) >= 2 and (weight + run.heaviest > budget or len(teams[-1]) == _MOST_RUNS):
            teams.append([])
            weight = 0
        teams[-1].append(run)
        weight += run.heaviest
    return teams


class _Cursor(Generic[B]):
    def __init__(self, blocks: Iterator[B]) -> None:
        self._blocks = blocks
        self._start = self._stop = 0

    def refill(self) -> bool:
        """Whether the run has entries left."""
        if self._start == self._stop:
            block = next(self._blocks, None)
            if block is None:
                return False
            self._block, self._start, self._stop = block, 0, len(block)
            self.last = block.rank(self._stop - 1)
        return True

    def take(self, bound: object, *, inclusive: bool) -> B:
        start, find = self._start, bisect_right if inclusive else bisect_left
        if inclusive and self.last == bound:
            self._start = self._stop
        else:
            self._start = find(range(self._stop), bound, start, key=self._block.rank)  # type: ignore[call-overload]
        return self._block.slice(start, self._start)


def _merged(runs: list[Iterator[B]]) -> Iterator[B]:
    cursors = list(map(_Cursor, runs))
    while cursors := [cursor for cursor in cursors if cursor.refill()]:
        # The first run to end on the lowest key may have more of that key, which goes before any later run's.
        bound, first = min((cursor.last, place) for place, cursor in enumerate(cursors))
        taken = [cursor.take(bound, inclusive=place <= first) for place, cursor in enumerate(cursors)]
        head, *later = filter(len, taken)
        yield head.merged(later) if later else head
