"""The client's side of a BSP job."""

import pkgutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from msgspec.structs import replace

from newt_yarn import report
from newt_yarn.bsp import manifests, records
from newt_yarn.bsp.program import Program, steps_of
from newt_yarn.client import cloud, launching, output, staging
from newt_yarn.client.handle import Handle
from newt_yarn.client.result import Result, code_of, remember
from newt_yarn.client.terminal import Audience
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import IntegrityError, storage_errors
from newt_yarn.options import Options
from newt_yarn.protocol import credentials
from newt_yarn.protocol.control_pb2 import Manifest
from newt_yarn.shipping import code, snapshot
from newt_yarn.storage import blobs


def submit(program: Program, options: Options, clusters: list[Cluster]) -> Handle:
    created = time.time()
    steps_of(type(program))
    if options.faults or (len(clusters) or options.clouds or 1) > 1:
        return _submit_voted(program, options, clusters, created)
    surveyed, found, state = staging.capture(program)
    cluster, name = next(iter(clusters), None), options.name or type(program).__name__
    options = replace(options, output=output.check(program, options.output, cluster))
    place, packed = staging.place_job_dir(options.job_dir, name, cluster), staging.pack(surveyed, found)
    remember(packed.digest, surveyed)
    pem = credentials.generate()
    job, uploads = staging.describe("bsp", name, options, packed, state, options.input, place, cluster, pem)
    return BspHandle(
        launching.submit(place, job, staging.first_launch(place, packed, options, cluster, created), uploads)
    )


def run_inline(program: Program, options: Options) -> Result:
    created = time.time()
    surveyed, _, state = staging.capture(program)
    target = output.check(program, options.output, None)
    began = time.time()
    values, emitted, shards, supersteps = pkgutil.resolve_name("newt_yarn.container.inline:run")(
        state, surveyed.codec, options
    )
    finished = report.new(
        "finished",
        None,
        result=report.result(shards),
        seconds=report.seconds(created, began, time.time()),
        counters=report.counters(shards),
        supersteps=supersteps,
        checkpoints=0,
        recoveries=0,
        ranks=options.ranks,
    )
    if target:
        output.deliver(type(program), values, target, None)
    return Result(finished, lambda: values, lambda: map(surveyed.codec.loads_quickly, emitted))


def _submit_voted(program: Program, options: Options, clusters: list[Cluster], created: float) -> Handle:
    from newt_yarn.bsp.canonical import Canonical
    from newt_yarn.client.certified import submission

    quorum, members = submission.members_of(options, clusters)
    snapshot.take_naming(type(program).__name__, vars(program), program, Canonical(code.survey(type(program))[0].codec))
    options = replace(options, output=output.check(program, options.output, members[0]))
    # Replicas within one cloud each keep to their own nodes, so the master must place their containers.
    return submission.submit(program, None, options, clusters, options.ranks * (quorum.cap == 1), created)


class BspHandle(Handle):
    def __init__(self, only: cloud.CloudJob) -> None:
        super().__init__(str(only.place), {0: only})

    @property
    def _cloud(self) -> cloud.CloudJob:
        return self.clouds[0]

    def status(self) -> report.Report:
        return self._cloud.status()

    def follow(self, audience: Audience) -> None:
        self._cloud.follow(audience)

    def is_finished(self) -> bool:
        return (self._cloud.verdict() or {}).get("state") == "finished"

    def records(self) -> Iterator[Any]:
        """What the ranks have emitted so far, up to the oldest kept checkpoint: no recovery can take that back."""
        with storage_errors():
            if self.is_finished():
                yield from self._emitted(self._final())
                return
            kept, damage = self._cloud.place.read(manifests.readable)
            if kept:
                yield from self._emitted(kept[0])
            elif damage:
                raise IntegrityError(damage)

    def _final(self) -> Manifest:
        kept, damage = self._cloud.place.read(manifests.readable)
        if not kept or not manifests.is_final(kept[-1]):
            raise IntegrityError(damage or f"{self.job_dir} has lost its final manifest")
        return kept[-1]

    def _code(self) -> code.Code:
        return code_of(self._cloud.place, self._cloud.launch.code)

    def _values(self) -> list[Any]:
        with ThreadPoolExecutor(4) as pool:
            read = pool.map(lambda one: records.stored(self._cloud.place, one.state, blobs.read), self._final().shards)
            return [snapshot.restore(parts, self._code().codec) for parts in read]

    def _emitted(self, manifest: Manifest) -> Iterator[Any]:
        stored = records.read(partial(records.stored, self._cloud.place), manifest.shards)
        return map(self._code().codec.loads_quickly, stored)

    def _conclude(self, audience: Audience) -> Result:
        verdict = self._cloud.follow(audience)
        self._cloud.await_exit(verdict)
        if verdict["state"] != "finished":
            raise report.error_of(verdict)
        result = Result(verdict, self._values, lambda: self._emitted(self._final()))
        if target := self._cloud.job.options.output:
            output.deliver(self._code().kind, result.values, target, self._cloud.launch.cluster)
        return result
