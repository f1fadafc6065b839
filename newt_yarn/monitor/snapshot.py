"""All that the page and the metrics show of a job at one moment."""

import math
import statistics
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from newt_yarn.monitor.grid import Grid
from newt_yarn.monitor.history import Amount, History, Rank
from newt_yarn.report import Report

_STRAGGLER_FACTOR = 1.5
_STRAGGLER_MARGIN = 0.1
_NOISE = 0.4
"""Three standard errors of the gap between two ranks' shares, after one second of sampling."""

_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Container(msgspec.Struct):
    task: str | None = None


class Standing(msgspec.Struct):
    """The fields of a report that are shown. A job of another kind, or at another stage, lacks some."""

    state: str = "unreachable"
    phase: str | None = None
    error: str | None = None
    seconds: dict[str, Amount] = msgspec.field(default_factory=dict)
    counters: dict[str, Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]] = msgspec.field(default_factory=dict)
    containers: list[Container] | None = None
    ranks: _Count | None = None
    supersteps: _Count | None = None
    rate: Amount | None = None
    checkpoints: _Count | None = None
    failed_checkpoints: _Count | None = None
    checkpoint_age_s: Amount | None = None
    recoveries: _Count | None = None
    executions: _Count | None = None
    digest_bytes: _Count | None = None
    repair_bytes: _Count | None = None
    links: dict[str, str] = msgspec.field(default_factory=dict)

    @classmethod
    def of(cls, claimed: Report) -> "Standing":
        """A field of the wrong form is left out, so that a lying master spoils only its own figures."""
        sound: dict[str, Any] = {}
        for name in claimed.keys() & set(cls.__struct_fields__):
            with suppress(msgspec.ValidationError):
                sound[name] = getattr(msgspec.convert({name: claimed[name]}, cls), name)
        return cls(**sound)


@dataclass(frozen=True)
class Account:
    """What one cloud says of itself."""

    number: int
    name: str
    standing: Standing
    history: History

    @property
    def running(self) -> set[tuple[int, str]]:
        return {(self.number, one.task) for one in self.standing.containers or () if one.task}


@dataclass(frozen=True)
class Snapshot:
    name: str
    kind: str
    taken: float
    standing: Standing
    accounts: list[Account]
    grid: Grid | None = None
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def history(self) -> History:
        """For what is drawn only once: that of the first cloud with figures, or else with any progress."""
        histories = [account.history for account in self.accounts]
        return max(histories, key=lambda one: (bool(one.figures), bool(one.progress.points)), default=History())

    @cached_property
    def ranks(self) -> list[Rank]:
        return self.history.ranks if any(rank.watched_s for rank in self.history.ranks) else []

    @cached_property
    def usual_share(self) -> float:
        return statistics.median_low([rank.share for rank in self.ranks if rank.watched_s] or [0.0])

    @cached_property
    def stragglers(self) -> list[int]:
        """The ranks that others wait for, the worst first. Too few samples prove nothing."""

        def lags(rank: Rank) -> bool:
            margin = _STRAGGLER_MARGIN + _NOISE / math.sqrt(rank.watched_s)
            return rank.share > max(_STRAGGLER_FACTOR * self.usual_share, self.usual_share + margin)

        found = [number for number, rank in enumerate(self.ranks) if rank.watched_s and lags(rank)]
        return sorted(found, key=lambda number: -self.ranks[number].share)
