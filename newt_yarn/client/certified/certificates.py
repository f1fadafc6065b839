"""A job's certificates, checked by the client itself. No master's word is taken."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from newt_yarn import report
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.parallel import in_parallel
from newt_yarn.errors import IntegrityError
from newt_yarn.protocol.voting_pb2 import Saved
from newt_yarn.voting import disputes, keys, stored
from newt_yarn.voting.course import Course
from newt_yarn.voting.manifest import SignedManifest, code_digest
from newt_yarn.voting.work import empty_ledger, phases_in

_DETAILS_KEPT = 100
_READ_S = 30.0


class Certified(ABC):
    def __init__(self, signed: SignedManifest, clouds: dict[int, CloudJob]) -> None:
        """Counts the votes that these clouds have stored."""
        self.manifest = manifest = keys.open_manifest(signed)
        self.clouds = clouds
        launch = max(cloud.launch.number for cloud in clouds.values())
        self.ledger = empty_ledger(manifest, keys.Keyring(signed.job_id, manifest.clouds), launch)
        self.damage: list[str] = []
        """What is wrong with the stored votes, even if the rest are enough."""

        def read(cloud: CloudJob) -> list[Saved]:
            return cloud.place.read(lambda now: list(stored.batches(now, self.damage.append)))

        for number, batches in in_parallel(read, clouds, _READ_S)[0].items():
            if refused := stored.admit(self.ledger, batches):
                self.damage.append(f"cloud {number} has stored {refused} votes that are not genuine")
        self.course = Course(phases_in(manifest), self.ledger)
        self.course.begin()

    def require_complete(self) -> None:
        """Raises the job's own error if that is what was certified."""
        if self.ledger.conflict:
            raise disputes.conflict_error(self.course, self.ledger)
        if self.course.failure:
            raise disputes.certified_error(self.course)
        if not self.course.complete:
            raise IntegrityError(f"{self.course.name(min(self.course.undecided))} has no certificate")

    def fields(self, output: str | None = None) -> report.Report:
        """What the certificates say for the report. `output` is where the output was found."""
        course = self.course
        fields: report.Report = {
            "tasks": len(course.certified),
            "counters": report.counters(map(course.outcome, course.certified)),
        }
        if self.manifest.f:
            lost = [
                (task, one) for task in sorted(course.certified) for one in disputes.losers(course, self.ledger, task)
            ]
            fields["disputes"] = len({task for task, _ in lost})
            fields["lost_votes"] = [disputes.describe_loss(course, *one) for one in lost[:_DETAILS_KEPT]]
        return fields

    def code(self) -> tuple[bytes, bytes]:
        """The code archive and initial state that the manifest names. Load only these bytes."""
        for cloud in self.clouds.values():
            with suppress(OSError, IntegrityError):
                archive, state = cloud.place.read_code(cloud.launch.code), cloud.place.state_file.read()
                if code_digest(archive, [state]) == self.manifest.code:
                    return archive, state
        raise IntegrityError("the stored code is not the code that the manifest names")

    @abstractmethod
    def require_stored(self) -> None:
        """Raises IntegrityError if the clouds lack part of the result."""

    @abstractmethod
    def deliver(self, note: Callable[[str], None]) -> str | None:
        """The place of a right output, which it first fills if no master does; or else IntegrityError."""

    @abstractmethod
    def audit(self, copy: str | None) -> list[str]:
        """Checks every byte of the result, and gives the outputs that it checked. `copy` replaces the job's own."""

    @abstractmethod
    def values(self) -> list[Any]: ...

    @abstractmethod
    def records(self) -> Iterator[Any]: ...
