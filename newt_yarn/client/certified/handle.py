"""Follows a MapReduce job or a voted BSP job in all of its clouds.

A job has finished when the client has checked the certificates and the output itself. It has failed
when an error is certified, or when so many clouds have ended that no certificate can still come.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from newt_yarn import report
from newt_yarn.client.certified import federation
from newt_yarn.client.certified.certificates import Certified
from newt_yarn.client.certified.parts import CertifiedParts
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.handle import Handle
from newt_yarn.client.parallel import in_parallel
from newt_yarn.client.result import Result
from newt_yarn.client.terminal import Audience
from newt_yarn.client.watch import Watch
from newt_yarn.errors import ClusterError, InputError, IntegrityError, NewtError, ProgramError, storage_errors
from newt_yarn.report import Report

_STATUS_S = 8.0
_WIND_UP_S = 20.0
_SUMMED = ("executions", "recoveries", "local_maps", "digest_bytes", "beacon_bytes", "repair_bytes", "relayed_bytes")
_NOT_CLAIMED = ("version", "state", "job_dir", "error", "error_type", "result", "counters")
_PER_CLOUD = ("state", "error", "executions", "containers_requested", "published", "links", "master", "containers")


class CertifiedHandle(Handle):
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
        from newt_yarn.client.certified.stretches import CertifiedStretches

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

    def is_running(self) -> bool:
        """In so many clouds that it could still finish."""
        return sum(one["state"] == "running" for one in self._reports()[0].values()) > self._manifest.t

    def is_finished(self) -> bool:
        verdicts, _ = in_parallel(CloudJob.verdict, self.clouds)
        if not any(verdict and verdict.get("state") == "finished" for verdict in verdicts.values()):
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
        if self._federated:  # again, with the votes that came last
            certified = self.certified({**certified.clouds, **reports})
        finished = self._merged(reports, "finished", None) | certified.fields(output)
        return Result(finished, certified.values, certified.records)

    def _reports(self) -> tuple[dict[int, Report], dict[int, NewtError]]:
        return in_parallel(lambda cloud: report.checked(cloud.status()), self.clouds, _STATUS_S)

    def _watch(self, audience: Audience, collect: Callable[[list[int]], Any]) -> tuple[dict[int, Report], Any]:
        """Each cloud's last report, and what `collect` made of the clouds that had settled, once it made anything."""
        if not self._federated:
            verdict = self.clouds[0].follow(audience)
            return {0: verdict}, collect([0]) if verdict["state"] == "finished" else None
        timeouts = sorted(cloud.job.options.vote_timeout_s for cloud in self.clouds.values())
        watch = Watch(self.clouds, self._manifest.t, _WIND_UP_S + 2 * timeouts[len(timeouts) // 2], collect)
        watch.run(audience.entries, lambda reports: audience.status(self._merged(reports, "running", None)))
        return watch.reports, watch.collected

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
        fields = {name: value for name, value in furthest.items() if name not in _NOT_CLAIMED}
        local = not any(cloud.launch.cluster for cloud in self.clouds.values())
        fields |= {"t": self._manifest.t, "f": self._manifest.f, "local": local}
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
