"""A MapReduce job's certificates and output, checked by the client itself. No master's word is taken."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from newt_yarn import report
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.parallel import in_parallel
from newt_yarn.errors import IntegrityError
from newt_yarn.mapreduce import parts
from newt_yarn.mapreduce.records import check_parts, read_part
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.mapreduce.where import master_target
from newt_yarn.protocol.voting_pb2 import File, Saved
from newt_yarn.storage import StoredPath, is_url, locate
from newt_yarn.voting import disputes, keys, stored
from newt_yarn.voting.course import Course
from newt_yarn.voting.ledger import Ledger
from newt_yarn.voting.manifest import SignedManifest

_DETAILS_KEPT = 100
_READ_S = 30.0


class Certified:
    def __init__(self, signed: SignedManifest, clouds: dict[int, CloudJob]) -> None:
        """Counts the votes that these clouds have stored."""
        self.manifest = manifest = keys.open_manifest(signed)
        self._clouds = clouds
        tasks = Tasks(manifest.plan)
        launch = max(cloud.launch.number for cloud in clouds.values())
        self.ledger = Ledger(manifest.quorum, keys.Keyring(signed.job_id, manifest.clouds), len(tasks), launch)
        self.damage: list[str] = []
        """What is wrong with the stored votes, even if the rest are enough."""

        def read(cloud: CloudJob) -> list[Saved]:
            return cloud.place.read(lambda now: list(stored.batches(now, self.damage.append)))

        for number, batches in in_parallel(read, clouds, _READ_S)[0].items():
            if refused := stored.admit(self.ledger, batches):
                self.damage.append(f"cloud {number} has stored {refused} votes that are not genuine")
        self.course = Course(tasks.phases, self.ledger)
        self.course.begin()
        self.tasks = len(tasks)

    @property
    def files(self) -> list[File]:
        return [file for task in self.course.phases[-1].tasks for file in self.course.outcome(task).files]

    def require_complete(self) -> None:
        """Raises the job's own error if that is what was certified."""
        if self.ledger.conflict:
            raise disputes.conflict_error(self.course, self.ledger)
        if self.course.failure:
            raise disputes.certified_error(self.course)
        if not self.course.complete:
            raise IntegrityError(f"{self.course.name(min(self.course.undecided))} has no certificate")
        check_parts([parts.from_outcome(self.course.outcome(task)) for task in self.course.phases[-1].tasks])

    def fields(self) -> report.Report:
        """What the certificates say for the report."""
        course = self.course
        fields: report.Report = {
            "tasks": self.tasks,
            "counters": report.counters(map(course.outcome, course.certified)),
        }
        if self.manifest.f:
            lost = [
                (task, one) for task in sorted(course.certified) for one in disputes.losers(course, self.ledger, task)
            ]
            fields["disputes"] = len({task for task, _ in lost})
            fields["lost_votes"] = [disputes.describe_loss(course, *one) for one in lost[:_DETAILS_KEPT]]
        return fields

    def result(self, output: str | None) -> dict[str, Any]:
        last = self.course.phases[-1].tasks
        return {
            "output": output,
            "records": sum(parts.from_outcome(self.course.outcome(task)).records for task in last),
        }

    def published(self) -> dict[int, StoredPath]:
        """Where each cloud's master puts the output, if masters do."""
        if any(cloud.launch.cluster and not is_url(str(cloud.place)) for cloud in self._clouds.values()):
            return {}  # a local copy of a job directory: its cluster may be gone
        targets = {
            number: master_target(self.manifest, cloud.launch.cluster is not None, cloud.hadoop_conf)
            for number, cloud in self._clouds.items()
        }
        return {number: target for number, target in targets.items() if target}

    def check_output(self, folder: StoredPath, *, read: bool = True) -> None:
        parts.check_folder(folder, filter(parts.is_visible, self.files), read=read)

    def deliver(self, note: Callable[[str], None]) -> str | None:
        """The place of a right output, which it first fills if no master does; or else IntegrityError."""
        voted = self.manifest.f > 0
        problems: list[str] = []
        if targets := self.published():
            for target in targets.values():
                try:
                    if target.exists():
                        self.check_output(target, read=voted)
                        for problem in problems:
                            note(f"{problem}; {target} is right")
                        return str(target)
                except (IntegrityError, OSError) as error:
                    problems.append(str(error))
            raise IntegrityError("; ".join(problems) or f"the output {self.manifest.output} is not there")
        if self.manifest.output is None:
            for file in self.files:
                self.right_copy(file, read=voted)
            return None
        target = locate(self.manifest.output, next(iter(self._clouds.values())).hadoop_conf)
        if not target.exists():
            with suppress(FileExistsError):  # another client was quicker
                parts.copy_into_place(
                    target, ((file, self.copies(file)) for file in filter(parts.is_visible, self.files))
                )
                return str(target)
        self.check_output(target)
        return str(target)

    def copies(self, file: File) -> Iterator[StoredPath]:
        """Every place that may hold the file, the nearest first."""
        output, targets = self.manifest.output, self.published()
        if output and not targets and not is_url(output) and parts.is_visible(file):
            yield locate(output) / file.name
        for number, cloud in self._clouds.items():
            with suppress(OSError):
                yield from parts.places(cloud.place.generation(), parts.stored_name(file), targets.get(number))

    def right_copy(self, file: File, *, read: bool = True) -> StoredPath:
        for copy in self.copies(file):
            with suppress(OSError):
                if parts.matches(copy, file, read=read):
                    return copy
        raise IntegrityError(f"no copy of {file.name} matches its certificate")

    def records(self, tasks: Iterable[int] | None = None) -> Iterator[Any]:
        """All files are checked before the first record is given. One that others could change is copied first."""
        outcomes = [self.course.outcome(task) for task in tasks or self.course.phases[-1].tasks]
        spool = tempfile.mkdtemp(prefix="newt-records-")
        try:
            found: dict[str, StoredPath] = {}
            for outcome in outcomes:
                file = min(outcome.files, key=parts.is_visible)  # the record file, if there is one
                if self.manifest.f or any(cloud.launch.cluster for cloud in self._clouds.values()):
                    found[file.name] = locate(spool) / file.name
                    parts.copy_first(self.copies(file), file, found[file.name])
                else:
                    found[file.name] = self.right_copy(file)
            for outcome in outcomes:
                yield from read_part(parts.from_outcome(outcome), lambda name: found[name].open())
        finally:
            shutil.rmtree(spool, ignore_errors=True)
