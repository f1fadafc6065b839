"""Submits a MapReduce job to its clouds."""

import os
import pkgutil
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from newt_yarn import report
from newt_yarn.client.certified import submission
from newt_yarn.client.certified.handle import CertifiedHandle
from newt_yarn.client.parallel import in_parallel
from newt_yarn.client.result import Result
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import InputError
from newt_yarn.mapreduce import parts
from newt_yarn.mapreduce.jobs import Job, check_chain
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.planning import make_plan
from newt_yarn.mapreduce.records import check_parts, read_part
from newt_yarn.mapreduce.sources import find_input
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.mapreduce.where import default_workers
from newt_yarn.options import Options
from newt_yarn.storage import is_url, locate

_PLANNING_S = 15.0


def submit(
    jobs: list[Job],
    options: Options,
    clusters: list[Cluster],
    *,
    sample: Callable[[Plan], Plan] = lambda plan: plan,
    variables: dict[str, str] | None = None,
) -> CertifiedHandle:
    """`sample` and `variables` are for `newt check`."""
    created = time.time()
    quorum, members = submission.members_of(options, clusters)
    if options.workers and options.workers < quorum.cap:
        raise InputError(
            f"faults={quorum.f} needs {quorum.cap} workers in a cloud, on distinct hosts, not {options.workers}"
        )
    options = replace(options, output=_free_output(options.output, members))
    plan, jobs = _agreed_plan(jobs, options, members)
    plan = sample(plan)
    workers = min(default_workers(options), Tasks(plan).widest)
    return submission.submit(jobs, plan, options, clusters, workers, created, variables)


def run_inline(jobs: list[Job], options: Options) -> Result:
    created = time.time()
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
    check_chain(jobs)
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
