"""Submits a MapReduce job to its clouds."""

import os
import pkgutil
import secrets
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from newt_yarn import report
from newt_yarn.client import cloud, federation, staging
from newt_yarn.client.mapreduce_handle import MapReduceHandle
from newt_yarn.client.parallel import in_parallel
from newt_yarn.client.result import Result
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import InputError, NewtError, ProgramError
from newt_yarn.mapreduce import parts
from newt_yarn.mapreduce.jobs import Job, check
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.planning import make_plan
from newt_yarn.mapreduce.records import check_parts, read_part
from newt_yarn.mapreduce.sources import find_input
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.mapreduce.where import default_workers
from newt_yarn.options import Options
from newt_yarn.protocol import credentials
from newt_yarn.storage import blobs, documents, is_url, locate
from newt_yarn.storage.jobdir import JobDir
from newt_yarn.voting import keys
from newt_yarn.voting.manifest import Cloud, Manifest, code_digest
from newt_yarn.voting.quorum import Quorum

_PLANNING_S = 15.0


def submit(
    jobs: list[Job],
    options: Options,
    clusters: list[Cluster],
    *,
    sample: Callable[[Plan], Plan] = lambda plan: plan,
    variables: dict[str, str] | None = None,
) -> MapReduceHandle:
    """`sample` and `variables` are for `newt check`."""
    created = time.time()
    quorum = Quorum.of(len(clusters) or options.clouds or 1, options.faults)
    if options.workers and options.workers < quorum.cap:
        raise InputError(
            f"faults={quorum.f} needs {quorum.cap} workers in a cloud, on distinct hosts, not {options.workers}"
        )
    members: list[Cluster | None] = [*clusters] or [None] * quorum.clouds
    options = replace(options, faults=quorum.f, output=_free_output(options.output, members))
    plan, jobs = _agreed_plan(jobs, options, members)
    plan = sample(plan)
    surveyed, found, state = staging.capture(jobs)
    packed, name = staging.pack(surveyed, found), options.name or type(jobs[0]).__name__
    pems, signers = [credentials.generate() for _ in members], [keys.new_key() for _ in members]
    clouds = [
        Cloud(member.name if member else f"cloud-{number}", signers[number][1], pems[number][1])
        for number, member in enumerate(members)
    ]
    digest = code_digest(packed.archive, blobs.frame(state))
    signed = keys.sign_manifest(
        Manifest(secrets.token_hex(16), digest, plan, options.output, quorum.t, quorum.f, clouds)
    )
    top, places = _places(options.job_dir, name, members)
    named = [str(place) if member else place.root.name for place, member in zip(places, members, strict=True)]
    receipt = federation.Receipt(signed.job_id, list(map(federation.Member, named, members)))
    workers = min(default_workers(options), Tasks(plan).widest)

    def submit_to(number: int) -> cloud.CloudJob:
        place, cluster, sources = places[number], members[number], [source.name for source in plan.sources]
        job, uploads = staging.describe(
            "mapreduce", name, options, packed, state, sources, place, cluster, pems[number]
        )
        uploads.append(partial(place.signing_key_file.create, [signers[number][0]]))
        uploads.append(partial(documents.write, place.manifest_file, signed))
        if quorum.t and cluster:
            uploads.append(partial(documents.write, place.clouds_file, receipt))
        launch = staging.first_launch(place, packed, options, cluster, created)
        launch = replace(launch, containers=workers if quorum.is_active(number) else 0, hosts=quorum.share(number) or 1)
        return cloud.submit(
            place, replace(job, cloud=number, variables=job.variables | (variables or {})), launch, uploads
        )

    if quorum.t and not clusters:
        top.create(None)
    started, errors = in_parallel(submit_to, dict(enumerate(range(quorum.clouds))))
    job_dir = str(places[min(started, default=0)] if clusters else top)
    handle = MapReduceHandle(federation.Found(job_dir, started, signed, []))
    try:
        if quorum.t and started:
            (kept := federation.receipt_file(top)).parent.mkdir(parents=True)
            kept.delete()
            documents.write(kept, receipt)
        handle.restarted(started, errors)
    except BaseException:
        with suppress(NewtError, OSError):
            if started:
                handle.cancel()
            for place in [one.place for one in started.values()] + ([top] if quorum.t and not clusters else []):
                place.root.delete()
        raise
    return handle


def run_inline(jobs: list[Job], options: Options) -> Result:
    created = time.time()
    if options.faults or (options.clouds or 1) > 1:
        raise InputError("inline runs each task once, in this process, so it cannot be combined with clouds or faults")
    target = _free_output(options.output, [None])
    plan, jobs = _agreed_plan(jobs, options, [None])
    folder, began = Path(tempfile.mkdtemp(prefix="newt-inline-")), time.time()

    def records() -> Iterator[Any]:
        for part, inner in made:
            yield from read_part(part, lambda name: open(inner / name, "rb"))  # noqa: B023, SIM115 (read_part closes it)

    weakref.finalize(records, shutil.rmtree, folder, ignore_errors=True)
    made, counters = pkgutil.resolve_name("newt_yarn.container.inline_tasks:run")(jobs, plan, options, folder)
    check_parts([part for part, _ in made])
    if target:
        files = [
            (file, [locate(str(inner / file.name))]) for part, inner in made for file in parts.to_outcome(part).files
        ]
        parts.copy_into_place(locate(target), [one for one in files if parts.is_visible(one[0])])
    tasks, result = len(Tasks(plan)), {"output": target, "records": sum(part.records for part, _ in made)}
    seconds = report.seconds(created, began, time.time())
    fields = {"result": result, "seconds": seconds, "counters": counters, "tasks": tasks, "executions": tasks}
    return Result(report.new("finished", None, **fields), list, records)


def _conf(cluster: Cluster | None) -> str | None:
    return cluster.hadoop_conf if cluster else None


def _free_output(output: str | None, members: list[Cluster | None]) -> str | None:
    """The output's full name, once it is known not to exist."""
    if output is None:
        return None
    where = dict(enumerate(members)) if is_url(output) and members[0] else {0: None}
    exists, errors = in_parallel(lambda cluster: locate(output, _conf(cluster)).exists(), where, _PLANNING_S)
    if any(exists.values()):
        raise InputError(f"the output {output} exists, and is never overwritten; remove it or choose another")
    if not exists:
        raise errors[0]
    if is_url(output):
        return output.rstrip("/")
    nearest = next(folder for folder in Path(locate(output).path).parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"the output {output} cannot be made: {nearest} is not a writable folder")
    return locate(output).path


def _agreed_plan(jobs: list[Job], options: Options, members: list[Cluster | None]) -> tuple[Plan, list[Job]]:
    """Input that each cloud holds is planned in each, so that one stale copy cannot shape the job."""
    for job in jobs:
        check(job)
    if not jobs:
        raise ProgramError("a chain needs at least one job")
    if not options.input:
        raise InputError("a MapReduce job needs an input")

    def plan_in(cluster: Cluster | None) -> tuple[Plan, list[Job]]:
        find = partial(locate, hadoop_conf=_conf(cluster))
        sources = find_input(jobs[0], options, find)
        return make_plan(jobs, options, sources, lambda source: find(source.name).open())

    per_cloud = members[0] and any(path.startswith("hdfs:///") for path in options.input)
    where = dict(enumerate(members if per_cloud else members[:1]))
    plans, errors = in_parallel(plan_in, where, _PLANNING_S)
    for plan, shipped in plans.values():
        if 2 * sum(other == plan for other, _ in plans.values()) > len(where):
            return plan, shipped
    if errors:
        raise next(iter(errors.values()))
    held = [
        f"{len(plan.sources)} files of {sum(one.size for one in plan.sources):,} bytes" for plan, _ in plans.values()
    ]
    raise InputError(f"no majority of the clouds holds the same input; they hold {'; '.join(held)}")


def _places(given: str | None, name: str, members: list[Cluster | None]) -> tuple[JobDir, list[JobDir]]:
    """The job's directory, and each cloud's."""
    top = staging.place_job_dir(given, name, members[0])
    if len(members) == 1:
        return top, [top]
    if members[0] is None:
        return top, [JobDir(top / f"cloud-{number}") for number in range(len(members))]
    return top, [staging.place_job_dir(top.root.path, name, member) for member in members]
