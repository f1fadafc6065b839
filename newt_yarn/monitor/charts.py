"""Geometry for the page's charts. Positions are per cent of the plot, so that text keeps its size at any width."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from newt_yarn.monitor.history import Changes, Point, Rank

BARS = 128

_TICKS = 5
_CLOCK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400)
_LOG_RATIO = 100


def show_number(value: float) -> str:
    if value == round(value) and abs(value) < 1e7:
        return f"{value:,.0f}"
    return f"{value:.4g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def show_duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.3g} s" if seconds >= 1 or not seconds else f"{1000 * seconds:.3g} ms"
    units = [(86_400, "d"), (3600, "h"), (60, "min"), (1, "s")]
    whole = round(seconds)
    first = next(index for index, (size, _) in enumerate(units) if whole >= size)
    (size, unit), (small, small_unit) = units[first : first + 2]
    rest = whole % size // small
    return f"{whole // size:,} {unit}" + (f" {rest} {small_unit}" if rest else "")


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[tuple[float, str]]
    log: bool = False
    """If so, `low` and `high` are exponents."""

    def at(self, value: float) -> float:
        scaled = (math.log10(value) if value > 0 else self.low) if self.log else value
        return round(100 * min(1.0, max(0.0, (scaled - self.low) / (self.high - self.low))), 2)


def time_axis(end_s: float) -> Axis:
    end_s = max(end_s, 0.1)
    clock_steps = (step for step in _CLOCK_STEPS_S if step * (_TICKS + 1) >= end_s)
    step = _round_step(end_s) if end_s < _TICKS else next(clock_steps, 86_400 * _round_step(end_s / 86_400))
    return Axis(0, end_s, _ticks(0, end_s, step, show_duration))


def count_axis(end: float) -> Axis:
    end = max(end, 1)
    return Axis(0, end, _ticks(0, end, max(1, _round_step(end)), show_number))


def value_axis(values: Sequence[float]) -> Axis:
    """Logarithmic for a figure that falls or rises by orders of magnitude. It may end at exactly zero."""
    low, high = min(values), max(values)
    least = min((value for value in values if value > 0), default=high)
    if low >= 0 and high > _LOG_RATIO * least and not all(float(value).is_integer() for value in values):
        first, last = math.floor(math.log10(least)), math.ceil(math.log10(high))
        exponents = range(last, first - 1, -math.ceil((last - first) / _TICKS))
        return Axis(first, last, [(10.0**power, f"1e{power}") for power in exponents], log=True)
    if high - low <= max(1e-9 * abs(high), 1e-290):
        low, high = low - max(abs(low) / 10, 1e-9), high + max(abs(high) / 10, 1e-9)
    step = _round_step(high - low)
    low, high = step * math.floor(low / step), step * math.ceil(high / step)
    digits = math.ceil(math.log10(max(abs(low), abs(high)) / step)) + 1
    return Axis(low, high, _ticks(low, high, step, show_number if digits <= 4 else lambda one: f"{one:,.{digits}g}"))


def path(points: Iterable[Point], x: Axis, y: Axis) -> str:
    """For a polyline. Its first point is doubled, so that a curve of one point is a dot."""
    placed = [f"{x.at(across)},{100 - y.at(up):.2f}" for across, up in points]
    return " ".join(placed[:1] + placed)


def spans(changes: Changes, end_s: float) -> list[tuple[float, float, str]]:
    """Each state, after its start and its end."""
    ends = [*(start for start, _ in changes[1:]), end_s]
    return [(start, max(start, end), state) for (start, state), end in zip(changes, ends, strict=False)]


def bars(ranks: Sequence[Rank]) -> list[tuple[range, int]]:
    """The ranks of each bar, and the busiest of them, which it shows: a straggler must not be averaged away."""
    width = math.ceil(len(ranks) / BARS)
    groups = [range(len(ranks))[first : first + width] for first in range(0, len(ranks), width)]
    return [(group, max(group, key=lambda number: ranks[number].share)) for group in groups]


def _round_step(span: float) -> float:
    power = 10.0 ** math.floor(math.log10(span / _TICKS))
    return next((power * factor for factor in (1, 2, 5) if power * factor * _TICKS >= span), power * 10)


def _ticks(low: float, high: float, step: float, show: Callable[[float], str]) -> list[tuple[float, str]]:
    multiples = range(round(low / step), math.floor(high / step + 1e-6) + 1)
    return [(step * multiple, show(step * multiple)) for multiple in multiples]
