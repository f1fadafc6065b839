"""`newt check` for a MapReduce job: two runs on a sample, compared task by task and then record by record."""

import copy
import itertools
import math
import tempfile
from collections.abc import Sequence
from contextlib import chdir
from typing import Any, cast

from msgspec.structs import replace

from newt_yarn.client import mapreduce
from newt_yarn.client.certified.parts import CertifiedParts
from newt_yarn.client.determinism.difference import Difference
from newt_yarn.mapreduce.jobs import Job, TaskJob
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.options import Options

SAMPLE_SPLITS = 8
SAMPLE_SPLIT_BYTES = 1 << 20

_RUNS = ((1, "1"), (3, "2"))
"""The workers and the hash seed of each run."""


def find_difference(jobs: Sequence[Job], options: Options, cwd: str = ".") -> tuple[int, Difference | None]:
    """The number of tasks that were compared, and the first difference between them."""
    split_size = min(options.split_size or SAMPLE_SPLIT_BYTES, SAMPLE_SPLIT_BYTES)
    local = Options(input=options.input, files=options.files, format=options.format, encoding=options.encoding)
    local = replace(local, memory=options.memory, reducers=options.reducers, split_size=split_size)
    with tempfile.TemporaryDirectory(prefix="newt-check-") as folder, chdir(cwd):
        runs = _run_twice(list(jobs), replace(local, output_format=options.output_format), f"{folder}/whole")
        assert runs[0].manifest.plan
        tasks = Tasks(runs[0].manifest.plan)
        differing = (
            task for task in range(len(tasks)) if len({run.course.certified[task].outcome for run in runs}) > 1
        )
        if (task := next(differing, None)) is None:
            return len(tasks), None
        name, about = tasks.name(task), tasks[task]
        counters = [run.course.outcome(task).counters for run in runs]
        if task not in tasks.phases[-1].tasks:  # its records were not kept, so run the job as far as that task
            last = jobs[about.stage] if about.is_reduce else _map_only(jobs[about.stage])
            shorter = local if about.is_reduce or not isinstance(last, TaskJob) else replace(local, reducers=0)
            runs = _run_twice([*jobs[: about.stage], last], shorter, f"{folder}/part")
        index = runs[0].course.phases[-1].tasks[about.index]
        for number, pair in enumerate(itertools.zip_longest(*(run.records([index]) for run in runs))):
            if (shown := tuple(map(_shown, pair)))[0] != shown[1]:
                return len(tasks), Difference(name, f"Its record {number} differs", *(text[:2000] for text in shown))
        if counters[0] != counters[1]:
            return len(tasks), Difference(name, "Its counters differ", *counters)
        return len(tasks), Difference(
            name, "Its output differs though its map's records do not", "see combine", "see combine"
        )


def _shown(record: Any) -> str:
    return "(no more records)" if record is None else repr(record)


def _map_only(job: Job) -> Job:
    shorter = copy.copy(job)
    if not isinstance(job, TaskJob):
        vars(shorter).update(reduce=None, combine=None)
    return shorter


def _run_twice(jobs: list[Job], options: Options, folder: str) -> list[CertifiedParts]:
    runs = []
    for workers, seed in _RUNS:
        own = replace(options, workers=workers, job_dir=f"{folder}-{seed}")
        handle = mapreduce.submit(jobs, own, [], sample=_sampled, variables={"PYTHONHASHSEED": seed})
        handle.result(quiet=True)
        runs.append(cast(CertifiedParts, handle.certified()))
    return runs


def _sampled(plan: Plan) -> Plan:
    """Evenly spaced splits."""
    splits = plan.splits[:: math.ceil(len(plan.splits) / SAMPLE_SPLITS)]
    stages, maps = [], len(splits)
    for stage in plan.stages:
        stages.append(replace(stage, maps=maps))
        maps = stage.reducers or maps
    return replace(plan, splits=splits, stages=stages)
