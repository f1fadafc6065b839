"""Keeps the job's history, by watching what the core hears, orders and reports. Nothing here affects the job."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from newt_yarn.errors import NewtError
from newt_yarn.monitor import history
from newt_yarn.monitor.history import ENTRIES, FIGURES, LARGEST, NAME_CHARACTERS, NOTE_CHARACTERS, Curve, History, Rank
from newt_yarn.protocol.control_pb2 import Progressed
from newt_yarn.report import Report
from newt_yarn.storage import documents
from newt_yarn.storage.jobdir import Generation, Launch

from .events import Command, ContainerJoined, Event, ReleaseContainer, Reported, Send

_T = TypeVar("_T")

_SAMPLE_S = 0.2
_CONTAINERS_A_SECOND = 1000  # a report lists them all
_LONGEST_UNSAVED_S = 15.0


class Recorder:
    def __init__(self, generation: Generation, launch: Launch, report: Callable[[], Report]) -> None:
        self.history = History()
        with suppress(OSError, NewtError):
            self.history = history.load(generation)
        self._generation = generation
        self._report = report
        earlier = self.history
        since = earlier.recorded if earlier.launch == launch.number else launch.created
        self._origin = time.monotonic() - earlier.elapsed_s - max(0.0, time.time() - since)
        if earlier.launch:
            _append(earlier.marks, (self._now(), "master"))
            _change(earlier.phases, earlier.elapsed_s, "recovering")
        else:
            _change(earlier.phases, 0.0, "starting")
        earlier.launch = launch.number
        self._sample_s = max(_SAMPLE_S, launch.containers / _CONTAINERS_A_SECOND)
        self._sample_due = self._save_due = 0.0
        self._checkpoints: int | None = None
        self._hosts: dict[str, str] = {}
        self._rank_of: dict[str, int] = {}
        self._epoch = ""
        self._speakers: dict[str, int] = {}
        """Of the ranks that give a figure, the lowest, which is the one plotted."""
        self._saving = asyncio.Lock()

    def watch(self, event: Event, commands: Sequence[Command]) -> None:
        match event:
            case ContainerJoined(container, host):
                self._hosts[container] = host
            case Reported(container, heard):
                rank = self._rank_of.get(container) if heard.epoch == self._epoch else None
                if rank is not None and heard.HasField("heartbeat"):
                    self.history.ranks[rank].watched_s += heard.heartbeat.watched_s
                    self.history.ranks[rank].busy_s += heard.heartbeat.busy_s
                elif heard.HasField("progressed") and (rank is not None or not self.history.ranks):
                    self._plot(heard.progressed, rank)
        epoch, committed = self._epoch, False
        for command in commands:
            match command:
                case Send(container, message) if message.HasField("start"):
                    self._started(container, message.epoch, message.start.rank, message.start.superstep)
                case Send(_, message):
                    committed |= message.settle.committed
                case ReleaseContainer(container):
                    self._hosts.pop(container, None)
                    self._rank_of.pop(container, None)
        if committed or epoch != self._epoch:  # either can be over before the next tick
            self.sample()

    def note(self, text: str) -> None:
        _append(self.history.notes, (self._now(), text[:NOTE_CHARACTERS]))
        self._sample_due = self._save_due = 0.0

    def tick(self) -> None:
        if self._now() >= self._sample_due:
            self.sample()

    def sample(self) -> None:
        kept, found, now = self.history, self._report(), self._now()
        self._sample_due = now + self._sample_s
        kept.elapsed_s, kept.recorded = now, time.time()
        phase = found.get("phase", "")
        if phase == "recovering" and kept.phases[-1][1] != phase:
            _append(kept.marks, (now, "recovery"))
        _change(kept.phases, now, phase)
        done = found.get("supersteps", sum(one["done"] for one in found.get("phases", ())))
        checkpoints, superstep = found.get("checkpoints", 0), found.get("checkpoint_superstep")
        kept.progress.add(now, max(done, superstep or 0))  # a commit can be newer than the last heartbeat
        if self._checkpoints is not None and checkpoints > self._checkpoints and superstep is not None:
            kept.checkpoints.add(now, superstep)
        self._checkpoints = checkpoints
        for peer, state in found.get("links", {}).items():
            changes = kept.links.setdefault(peer[:NAME_CHARACTERS], [])
            unheard = state == "down" and (not changes or changes[-1][1] == "connecting")
            _change(changes, now, "connecting" if unheard else state)

    async def close(self) -> None:
        self.sample()
        await self.save(last=True)

    async def save(self, *, last: bool = False) -> None:
        """The older the job, the less often, unless something has happened."""
        async with self._saving:
            if last or self._now() >= self._save_due:
                self._save_due = self._now() + min(self._now() / 20, _LONGEST_UNSAVED_S)
                with suppress(OSError):
                    await asyncio.to_thread(history.store, self._generation, documents.encode(self.history))

    def _now(self) -> float:
        return round(time.monotonic() - self._origin, 3)

    def _started(self, container: str, epoch: str, rank: int, superstep: int) -> None:
        ranks = self.history.ranks
        if epoch != self._epoch:
            self._epoch, self._rank_of = epoch, {}
            for curve in self.history.figures.values():
                curve.rewind(superstep + 1)
        self._rank_of[container] = rank
        ranks.extend(Rank() for _ in range(len(ranks), rank + 1))
        ranks[rank].host = self._hosts.get(container, "")[:NAME_CHARACTERS]

    def _plot(self, progressed: Progressed, rank: int | None) -> None:
        curves, figures = self.history.figures, json.loads(progressed.figures)
        for whole_name, value in figures.items() if isinstance(figures, dict) else ():
            name = whole_name[:NAME_CHARACTERS]
            if type(value) not in (int, float) or abs(value) > LARGEST:
                continue
            if name not in curves and len(curves) == FIGURES:
                continue
            curve = curves.setdefault(name, Curve())
            if rank is None:
                curve.add(self._now(), value)
            elif rank <= self._speakers.setdefault(name, rank):
                self._speakers[name] = rank
                curve.rewind(progressed.superstep)
                curve.add(progressed.superstep, value)


def _append(entries: list[_T], entry: _T) -> None:
    entries.append(entry)
    del entries[:-ENTRIES]


def _change(changes: list[tuple[float, str]], now: float, state: str) -> None:
    if not changes or changes[-1][1] != state:
        _append(changes, (now, state))
