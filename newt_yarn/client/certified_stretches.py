"""The certified result of a voted BSP job: its values and records, from whichever cloud holds right copies."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from newt_yarn import report
from newt_yarn.bsp import manifests, records
from newt_yarn.bsp.canonical import Canonical
from newt_yarn.client import output as output_file
from newt_yarn.client.certified import Certified
from newt_yarn.client.result import code_of
from newt_yarn.errors import IntegrityError
from newt_yarn.mapreduce import parts
from newt_yarn.protocol.control_pb2 import Blob, Manifest
from newt_yarn.shipping.code import Code
from newt_yarn.storage import StoredPath, blobs
from newt_yarn.voting import stretches


class CertifiedStretches(Certified):
    @cached_property
    def _final(self) -> Manifest:
        file = self.course.outcome(len(self.course.certified) - 1).files[0]
        return Manifest.FromString(
            self._from_any(file.name, lambda place: b"".join(parts.checked(place.chunks(), file, place)))
        )

    @cached_property
    def _code(self) -> Code:
        cloud = self.cloud_with_the_code()
        return code_of(cloud.place, cloud.launch.code)

    def fields(self, output: str | None = None) -> report.Report:
        checkpoints = len(self.course.certified) - 1
        return super().fields() | manifests.report_fields(self._final) | {"checkpoints": checkpoints}

    def deliver(self, note: Callable[[str], None]) -> str | None:
        self.require_stored()
        if target := self.manifest.output:
            output_file.deliver(self._code.kind, self.values(), target, next(iter(self.clouds.values())).launch.cluster)
        return target

    def require_stored(self) -> None:
        for shard in self._final.shards:
            self._from_any(shard.state.name, partial(parts.check, file=stretches.as_file(shard.state)))

    def audit(self, copy: str | None) -> list[str]:
        self.require_stored()
        for _ in records.read(self._fetch, self._final.shards):
            pass
        if target := copy or self.manifest.output:
            if not output_file.holds(
                self._code.kind, self.values(), target, next(iter(self.clouds.values())).launch.cluster
            ):
                raise IntegrityError(f"{target} is missing, or does not hold the certified values")
            return [target]
        return []

    def values(self) -> list[Any]:
        form = Canonical(self._code.codec)
        return [form.restore(self._fetch(shard.state, blobs.read)) for shard in self._final.shards]

    def records(self) -> Iterator[Any]:
        return map(Canonical(self._code.codec).load_record, records.read(self._fetch, self._final.shards))

    def _fetch(self, blob: Blob, reader: Callable[[StoredPath, Blob], Any]) -> Any:
        """A cloud may lie, so even a segment's link is read only from a copy that matches its digest."""

        def read(place: StoredPath) -> Any:
            found = blobs.read(place, blob)
            return found if reader is blobs.read else bytes(found[0])

        return self._from_any(blob.name, read)

    def _from_any(self, name: str, read: Callable[[StoredPath], Any]) -> Any:
        for cloud in self.clouds.values():
            with suppress(OSError, IntegrityError):
                return cloud.place.read(lambda now: read(now / name))
        raise IntegrityError(f"no cloud has a copy of {name} that matches its certificate")
