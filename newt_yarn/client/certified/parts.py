"""The certified output of a MapReduce job, from whichever cloud holds right copies."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from newt_yarn import report
from newt_yarn.client.certified.certificates import Certified
from newt_yarn.errors import InputError, IntegrityError
from newt_yarn.mapreduce import parts
from newt_yarn.mapreduce.records import check_parts, read_part
from newt_yarn.mapreduce.where import master_target
from newt_yarn.protocol.voting_pb2 import File
from newt_yarn.storage import StoredPath, is_url, locate


class CertifiedParts(Certified):
    @property
    def files(self) -> list[File]:
        return [file for task in self.course.phases[-1].tasks for file in self.course.outcome(task).files]

    def require_complete(self) -> None:
        super().require_complete()
        check_parts([parts.from_outcome(self.course.outcome(task)) for task in self.course.phases[-1].tasks])

    def require_stored(self) -> None:
        for file in self.files if self.manifest.t else ():
            self.right_copy(file, read=False)

    def fields(self, output: str | None = None) -> report.Report:
        records = sum(parts.from_outcome(self.course.outcome(task)).records for task in self.course.phases[-1].tasks)
        return super().fields() | {"result": {"output": output or self.manifest.output, "records": records}}

    def values(self) -> list[Any]:
        return []

    def audit(self, copy: str | None) -> list[str]:
        named, first = copy or self.manifest.output, next(iter(self.clouds.values()))
        folders = [] if copy else list(self.published().values())
        if named and not folders:
            if first.launch.cluster and not is_url(str(first.place)) and is_url(named) and not copy:
                raise InputError(f"the output is at {named}; give a local copy of it with --output")
            folders = [locate(named, first.hadoop_conf)]
        if folders and not (folders := [folder for folder in folders if folder.exists()]):
            raise IntegrityError(f"the output {named} is not there; if it has moved, give --output")
        for folder in folders:
            self.check_output(folder)
        for file in self.files:
            if not (folders and parts.is_visible(file)):
                self.right_copy(file)
        return list(map(str, folders))

    def published(self) -> dict[int, StoredPath]:
        """Where each cloud's master puts the output, if masters do."""
        if any(cloud.launch.cluster and not is_url(str(cloud.place)) for cloud in self.clouds.values()):
            return {}  # a local copy of a job directory: its cluster may be gone
        targets = {
            number: master_target(self.manifest, cloud.launch.cluster is not None, cloud.hadoop_conf)
            for number, cloud in self.clouds.items()
        }
        return {number: target for number, target in targets.items() if target}

    def check_output(self, folder: StoredPath, *, read: bool = True) -> None:
        parts.check_folder(folder, filter(parts.is_visible, self.files), read=read)

    def deliver(self, note: Callable[[str], None]) -> str | None:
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
        target = locate(self.manifest.output, next(iter(self.clouds.values())).hadoop_conf)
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
        for number, cloud in self.clouds.items():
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
            for outcome in (one for one in outcomes if one.files):  # an empty Parquet part has none
                file = min(outcome.files, key=parts.is_visible)  # the record file, if there is one
                if self.manifest.f or any(cloud.launch.cluster for cloud in self.clouds.values()):
                    found[file.name] = locate(spool) / file.name
                    parts.copy_first(self.copies(file), file, found[file.name])
                else:
                    found[file.name] = self.right_copy(file)
            for outcome in outcomes:
                yield from read_part(parts.from_outcome(outcome), lambda name: found[name].open())
        finally:
            shutil.rmtree(spool, ignore_errors=True)
