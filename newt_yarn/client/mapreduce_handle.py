"""Follows a MapReduce job or a voted BSP job in all of its clouds.

A job has finished when the client has checked the certificates and the output itself. It has failed
when an error is certified, or when so many clouds have ended that no certificate can still come.
"""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from newt_yarn import report
from newt_yarn.client import federation
from newt_yarn.client.certified import Certified
from newt_yarn.client.certified_parts import CertifiedParts
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.handle import Handle
from newt_yarn.client.parallel import in_parallel
from newt_yarn.client.result import Result
from newt_yarn.client.terminal import Audience
from newt_yarn.errors import ClusterError, InputError, IntegrityError, NewtError, ProgramError, storage_errors
from newt_yarn.report import Report
from newt_yarn.storage.log import Entry

_INTRODUCE_S = 2.0
_STATUS_S = 8.0
_RECHECK_S = 1.0
_WIND_UP_S = 20.0
_SUMMED = ("executions", "recoveries", "local_maps", "digest_bytes", "beacon_bytes", "repair_bytes", "relayed_bytes")
_PER_CLOUD = ("state", "error", "executions", "containers_requested", "published", "links", "master", "containers")


class MapReduceHandle(Handle):
    def __init__(self, found: federation.Found) -> None:
        assert found.manifest
        self._signed, self._manifest = found.manifest, found.manifest.unchecked()
        super().__init__(found.job_dir, found.clouds, federated=self._manifest.t > 0)
        self.notes += found.notes

    @property
    def job_id(self) -> bytes:
        return self._signed.job_id

    def certified(self, numbers: Iterable[int] | None = None) -> Certified:
        clouds = {number: self.clouds[number] for number in numbers or self.clouds}
        if self._manifest.plan:
            return CertifiedParts(self._signed, clouds)
        from newt_yarn.client.certified_stretches import CertifiedStretches

        return CertifiedStretches(self._signed, clouds)

    def restarted(self, started: dict[int, CloudJob], errors: dict[int, NewtError]) -> None:
        if len(started) <= self._manifest.t:
            in_parallel(CloudJob.cancel, started)
            if not self._federated:
                raise errors[0]
            why = "".join(f"\n  cloud {number}: {error}" for number, error in errors.items())
            kind = InputError if all(isinstance(error, InputError) for error in errors.values()) else ClusterError
            raise kind(f"the job needs {self._manifest.t + 1} clouds, and could be started in {len(started)}:{why}")
        self.clouds = started
        self.notes += [f"the job goes on without cloud {number}: {error}" for number, error in errors.items()]
        if self._federated:
            patience_s = next(iter(started.values())).job.options.allocation_timeout
            federation.rendezvous(started, len(self._manifest.clouds), patience_s)

    @storage_errors()
    def status(self) -> Report:
        reports, errors = self._reports()
        if not reports:
            raise next(iter(errors.values()))
        if any(one["state"] == "finished" for one in reports.values()):
            with suppress(NewtError):
                (certified := self.certified(reports)).require_complete()
                return self._merged(reports, "finished", None) | certified.fields()
        if any(one["state"] == "running" for one in reports.values()):
            return self._merged(reports, "running", None)
        return self._ending(reports)

    def is_finished(self) -> bool:
        verdicts, _ = in_parallel(CloudJob.verdict, self.clouds)
        if not any(verdict and verdict["state"] == "finished" for verdict in verdicts.values()):
            return False
        with suppress(IntegrityError):  # otherwise the masters have something left to repair
            (certified := self.certified()).require_complete()
            certified.require_stored()
            return True
        return False

    def follow(self, audience: Audience) -> None:
        with suppress(NewtError):
            self._watch(audience, lambda _: None)

    def _conclude(self, audience: Audience) -> Result:
        problem: list[NewtError] = []

        def collect(settled: list[int]) -> tuple[Certified, str | None] | None:
            try:
                (certified := self.certified(settled)).require_complete()
                return certified, certified.deliver(audience.note)
            except IntegrityError as error:
                problem[:] = [error]
                return None

        try:
            reports, collected = self._watch(audience, collect)
        except (ProgramError, InputError) as error:  # certified, or the client's own
            self.cancel()
            error.report = self._merged(self._reports()[0], "failed", error)
            raise
        self._wind_up(reports)
        if collected is None:
            ending = self._ending(reports)
            if ending["state"] == "finished":
                ending = self._merged(reports, "failed", problem[0])
            raise report.error_of(ending)
        certified, output = collected
        certified = self.certified(reports) if self._federated else certified  # with the votes that came last
        finished = self._merged(reports, "finished", None) | certified.fields(output)
        return Result(finished, certified.values, certified.records)

    def _reports(self) -> tuple[dict[int, Report], dict[int, NewtError]]:
        return in_parallel(lambda cloud: report.checked(cloud.status()), self.clouds, _STATUS_S)

    def _watch(self, audience: Audience, collect: Callable[[list[int]], Any]) -> tuple[dict[int, Report], Any]:
        """Each cloud's last report, and what `collect` made of the clouds that had settled, once it made anything."""
        if not self._federated:
            verdict = self.clouds[0].follow(audience)
            return {0: verdict}, collect([0]) if verdict["state"] == "finished" else None
        events: queue.SimpleQueue[tuple[int, Report | list[Entry]]] = queue.SimpleQueue()
        over = threading.Event()
        for number, cloud in self.clouds.items():
            cloud.abandoned = False
            threading.Thread(target=_Relay(number, events).follow, args=(cloud,), daemon=True).start()
        threading.Thread(target=self._keep_introducing, args=(over,), daemon=True).start()
        reports: dict[int, Report] = {}
        tried: list[int] = []
        collected, tried_at, deadline, t = None, 0.0, math.inf, self._manifest.t
        patience_s = _WIND_UP_S + 2 * next(iter(self.clouds.values())).job.options.vote_timeout_s
        try:
            while time.monotonic() < deadline:
                with suppress(queue.Empty):
                    number, event = events.get(timeout=0.2)
                    if isinstance(event, list):
                        audience.entries(event)
                        continue
                    reports[number] = event
                    audience.status(self._merged(reports, "running", None))
                ended = [number for number, one in reports.items() if one["state"] != "running"]
                settled = sorted(
                    {*ended, *(number for number, one in reports.items() if one.get("phase") == "settled")}
                )
                due = settled != tried or len(ended) == len(self.clouds) or time.monotonic() - tried_at > _RECHECK_S
                if collected is None and settled and due:
                    collected, tried, tried_at = collect(settled), settled, time.monotonic()
                if len(ended) == len(self.clouds):
                    break
                verdicts = [reports[number]["state"] for number in ended if reports[number]["state"] != "interrupted"]
                # Masters end only when every peer that they can hear has, so any others are lost or frozen.
                if len(verdicts) > t and (collected or len(verdicts) - verdicts.count("finished") > t):
                    deadline = min(deadline, time.monotonic() + _RECHECK_S)
                elif collected or len(ended) - verdicts.count("finished") > t:
                    deadline = min(deadline, time.monotonic() + patience_s)
        finally:
            over.set()
            for cloud in self.clouds.values():
                cloud.abandoned = True
        return reports, collected

    def _keep_introducing(self, over: threading.Event) -> None:
        while not over.is_set():
            federation.introduce(self.clouds, len(self._manifest.clouds))
            over.wait(_INTRODUCE_S)

    def _wind_up(self, reports: dict[int, Report]) -> None:
        """Leaves nothing running."""

        def wind_up(number: int) -> None:
            if (last := reports.get(number)) and last["state"] != "running":
                self.clouds[number].await_exit(last)
            else:
                self.clouds[number].cancel(ask=False)

        in_parallel(wind_up, {number: number for number in self.clouds}, _WIND_UP_S)

    def _ending(self, reports: dict[int, Report]) -> Report:
        """The report of a job that has not finished: what most clouds say, and among equals the most telling."""
        order = ("undecided", "failed", "cancelled", "interrupted", "running", "finished")
        states = [one["state"] for one in reports.values()]
        chosen = min(
            reports.values(),
            key=lambda one: (one["state"] in order[3:], -states.count(one["state"]), order.index(one["state"])),
        )
        return self._merged(reports, chosen["state"], report.error_of(chosen) if chosen["error"] else None)

    def _merged(self, reports: dict[int, Report], state: str, error: NewtError | None) -> Report:
        """Figures of cost are the masters' own claims, added up."""
        ordered = [one for _, one in sorted(reports.items())]
        furthest = max(
            ordered,
            key=lambda one: one.get("supersteps", 0) + sum(phase["done"] for phase in one.get("phases", ())),
            default={},
        )
        fields = {
            name: value for name, value in furthest.items() if name not in ("state", "job_dir", "error", "error_type")
        }
        if self._federated:
            fields = {name: value for name, value in fields.items() if name not in _PER_CLOUD}
            fields |= {name: sum(one.get(name, 0) for one in ordered) for name in _SUMMED if name in furthest}
            fields["clouds"] = [
                {"cloud": number, "name": cloud.name, "state": "unreachable"}
                | {name: value for name, value in reports.get(number, {}).items() if name in _PER_CLOUD}
                for number, cloud in enumerate(self._manifest.clouds)
            ]
        if state != "running":
            fields = {name: value for name, value in fields.items() if name not in report.LIVE}
        return report.new(state, self.job_dir, error, **fields)


class _Relay:
    """Passes on what one cloud says, from that cloud's own thread."""

    def __init__(self, cloud: int, events: "queue.SimpleQueue[tuple[int, Report | list[Entry]]]") -> None:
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
