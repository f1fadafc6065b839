"""Which executions are so slow that a copy is worth its cost."""

import statistics
from collections import deque
from collections.abc import Callable

_AT_LEAST_S = 4.0
_SLOWER = 3
_SAMPLES = 50


class Laggards:
    def __init__(self, weight: Callable[[int], float]) -> None:
        """`weight` is the size of a task's input, in any unit that suits its whole phase."""
        self._weight = weight
        self._paces: dict[int, deque[float]] = {}
        self._totals: dict[int, tuple[int, float]] = {}

    def finished(self, phase: int, task: int, seconds: float) -> None:
        self._paces.setdefault(phase, deque(maxlen=_SAMPLES)).append(seconds / self._weight(task))
        count, total_s = self._totals.get(phase, (0, 0.0))
        self._totals[phase] = count + 1, total_s + seconds

    def mean_s(self, phase: int) -> float | None:
        count, total_s = self._totals.get(phase, (0, 0.0))
        return round(total_s / count, 4) if count else None

    def is_slow(self, phase: int, task: int, seconds: float) -> bool:
        paces = self._paces.get(phase)
        return (
            seconds > _AT_LEAST_S
            and bool(paces)
            and seconds > _SLOWER * statistics.median(paces or ()) * self._weight(task)
        )
