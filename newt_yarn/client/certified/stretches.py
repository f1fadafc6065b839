"""The certified result of a voted BSP job: its values and records, from whichever cloud holds right copies."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from newt_yarn import report
from newt_yarn.bsp import manifests, records
from newt_yarn.bsp.canonical import Canonical
from newt_yarn.client import output as output_file
from newt_yarn.client.certified.certificates import Certified
from newt_yarn.client.parallel import in_parallel
from newt_yarn.client.result import load
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import InputError, IntegrityError
from newt_yarn.mapreduce import parts
from newt_yarn.protocol.control_pb2 import Blob, Manifest
from newt_yarn.shipping.code import Code
from newt_yarn.storage import StoredPath, blobs, locate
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
        return load(self.code()[0])

    def fields(self, output: str | None = None) -> report.Report:
        checkpoints = len(self.course.certified) - 1
        return super().fields() | manifests.report_fields(self._final) | {"checkpoints": checkpoints}

    def deliver(self, note: Callable[[str], None]) -> str | None:
        self.require_stored()
        if (target := self.manifest.output) is None:
            return None
        deliver = partial(output_file.deliver, self._code.kind, self.values(), target)
        delivered, errors = in_parallel(deliver, self._clusters_for(target))
        if not delivered:
            error = next(iter(errors.values()))
            raise IntegrityError(str(error)) if self._is_in_each_cloud(target) else error  # others may yet settle
        for number, error in errors.items():
            note(f"cloud {number} did not take the output: {error}")
        return target

    def _is_in_each_cloud(self, output: str) -> bool:
        return self.manifest.t > 0 and output.startswith("hdfs:///")

    def _clusters_for(self, output: str) -> dict[int, Cluster | None]:
        clusters = {number: cloud.launch.cluster for number, cloud in self.clouds.items()}
        return clusters if self._is_in_each_cloud(output) else dict([next(iter(clusters.items()))])

    def require_stored(self) -> None:
        for shard in self._final.shards:
            self._from_any(shard.state.name, partial(parts.check, file=stretches.as_file(shard.state)))

    def audit(self, copy: str | None) -> list[str]:
        self.require_stored()
        for _ in records.read(self._fetch, self._final.shards):
            pass
        if not (target := copy or self.manifest.output):
            return []
        if len(self.clouds) <= self.manifest.t:  # making the output takes the job's code, and one cloud's word for it
            if copy:
                raise InputError(
                    "comparing the output runs the job's code, which one cloud's directory cannot vouch for"
                )
            return []
        values, checked = self.values(), []
        for cluster in self._clusters_for(target).values():
            if (place := locate(target, cluster.hadoop_conf if cluster else None)).exists():
                if not output_file.holds(self._code.kind, values, target, cluster):
                    raise IntegrityError(f"{place} does not hold the certified values")
                checked.append(str(place))
        if not checked:
            raise IntegrityError(f"the output {target} is not there; if it has moved, give --output")
        return checked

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
