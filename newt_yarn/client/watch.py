"""Watches several clouds at once. Each is read on a thread of its own, so none can hold up the others."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

from newt_yarn import report
from newt_yarn.client.certified import federation
from newt_yarn.client.cloud import CloudJob
from newt_yarn.errors import ClusterError
from newt_yarn.report import Report
from newt_yarn.storage.log import Entry

_T = TypeVar("_T")

_INTRODUCE_S = 2.0
_RECHECK_S = 1.0
_HUNG_S = 60.0

Event = tuple[int, Report | list[Entry]] | None


class Watch(Generic[_T]):
    def __init__(
        self, clouds: dict[int, CloudJob], t: int, patience_s: float, collect: Callable[[list[int]], _T | None]
    ) -> None:
        """`collect` tries to get the result from some clouds, in that order. The rest then have `patience_s` to end."""
        self.reports: dict[int, Report] = {}
        self.collected: _T | None = None
        self._clouds = clouds
        self._t = t
        self._patience_s = patience_s
        self._collect = collect
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._attempts: list[Future[_T | None]] = []
        self._tried: tuple[list[int], list[int]] = ([], [])
        self._tried_at = 0.0
        self._deadline = math.inf

    def run(
        self, show_entries: Callable[[list[Entry]], None], show_reports: Callable[[dict[int, Report]], None]
    ) -> None:
        over = threading.Event()
        for number, cloud in self._clouds.items():
            cloud.abandoned = False
            _spawn(_Relay(number, self._events).follow, cloud)
        _spawn(self._keep_introducing, over)
        try:
            while not self._is_over():
                with suppress(queue.Empty):
                    match self._events.get(timeout=0.2):
                        case _, list() as entries:
                            show_entries(entries)
                        case number, dict() as status:
                            self.reports[number] = status
                            show_reports(self.reports)
        finally:
            over.set()
            for cloud in self._clouds.values():
                cloud.abandoned = True

    def _is_over(self) -> bool:
        states = {number: one["state"] for number, one in self.reports.items()}
        ended = sorted(number for number, state in states.items() if state != "running")
        if self._is_collecting(ended):
            return False
        verdicts = [states[number] for number in ended if states[number] != "interrupted"]
        finished, now = verdicts.count("finished"), time.monotonic()
        # Masters end only when every peer that they can hear has, so any others are lost or frozen.
        if len(verdicts) > self._t and (self.collected or len(verdicts) - finished > self._t):
            self._deadline = min(self._deadline, now + _RECHECK_S)
        elif self.collected or len(ended) - finished > self._t:
            self._deadline = min(self._deadline, now + self._patience_s)
        return len(ended) == len(self._clouds) or now > self._deadline

    def _is_collecting(self, ended: list[int]) -> bool:
        """An attempt that hangs on one cloud's storage is joined by another that begins with the next cloud."""
        for attempt in [one for one in self._attempts if one.done()]:
            self._attempts.remove(attempt)
            self.collected = self.collected or attempt.result()
        if self.collected:
            return False
        settled = sorted({*ended, *(number for number, one in self.reports.items() if one.get("phase") == "settled")})
        waited_s = time.monotonic() - self._tried_at
        if self._attempts:
            due = waited_s > _HUNG_S and len(self._attempts) < len(settled)
        else:
            due = (settled, ended) != self._tried or (waited_s > _RECHECK_S and len(ended) < len(self._clouds))
        if settled and due:
            order = settled[len(self._attempts) :] + settled[: len(self._attempts)]
            self._attempts.append(Future())
            self._tried, self._tried_at = (settled, ended), time.monotonic()
            _spawn(self._attempt, order, self._attempts[-1])
        return bool(self._attempts)

    def _attempt(self, order: list[int], outcome: "Future[_T | None]") -> None:
        try:
            outcome.set_result(self._collect(order))
        except Exception as error:
            outcome.set_exception(error)
        self._events.put(None)

    def _keep_introducing(self, over: threading.Event) -> None:
        while not over.is_set():
            federation.introduce(self._clouds, 2 * self._t + 1)
            over.wait(_INTRODUCE_S)


def _spawn(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


class _Relay:
    """Passes on what one cloud says."""

    def __init__(self, cloud: int, events: "queue.SimpleQueue[Event]") -> None:
        self._cloud = cloud
        self._events = events

    def follow(self, cloud: CloudJob) -> None:
        try:
            self.status(cloud.follow(self))
        except Exception as error:  # whatever a cloud sends or stores, it costs only that cloud
            self.status(report.new("interrupted", None, ClusterError(f"cloud {self._cloud}: {error}")))

    def note(self, text: str) -> None:
        self.entries([Entry(time.time(), text)])

    def entries(self, entries: Iterable[Entry]) -> None:
        if found := [entry.in_cloud(self._cloud) for entry in entries]:
            self._events.put((self._cloud, found))

    def status(self, status: Report) -> None:
        self._events.put((self._cloud, report.checked(status)))
