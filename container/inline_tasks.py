"""Runs all tasks of a MapReduce job in the calling thread, so that a debugger can follow them."""

import itertools
import shutil
import socket
from collections import Counter
from pathlib import Path

from newt_yarn import running
from newt_yarn.mapreduce.jobs import Job
from newt_yarn.mapreduce.outcomes import Part
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.options import Options

from . import blame
from .inline_files import beside_the_code
from .tasks.run import Segment, TaskRaised, Workplace, run_map, run_reduce


def run(jobs: list[Job], plan: Plan, options: Options, folder: Path) -> tuple[list[tuple[Part, Path]], dict[str, int]]:
    """The last stage's parts, each with the folder of its files, and the counters."""
    tasks, counters = Tasks(plan), Counter[str]()
    parts: dict[int, Part] = {}
    offsets: dict[int, list[int]] = {}
    with beside_the_code(options.files) as locate:
        work = Workplace(jobs, plan, options.memory, folder, lambda source: locate(source.name).open())
        for number in range(len(tasks)):
            task, made = tasks[number], folder / str(number)
            running.current = context = running.Context(locate, socket.gethostname(), task=tasks.name(number))
            try:
                if task.is_reduce:
                    bounds = ((read, *offsets[read][task.index : task.index + 2]) for read in task.reads)
                    segments = [
                        Segment(folder / f"{read}/partitions", start, stop - start) for read, start, stop in bounds
                    ]
                    parts[number] = run_reduce(work, task.stage, task.index, segments, made)
                else:
                    earlier = folder / str(task.reads.start) if task.reads else None
                    result = run_map(work, task.stage, task.index, earlier, made)
                    offsets[number] = [0, *itertools.accumulate(partition.length for partition in result.partitions)]
                    parts |= {number: result.part} if result.part else {}
            except TaskRaised as wrapper:
                blame.reraise(wrapper)
            finally:
                running.current = None
            counters.update(context.counters)
    last = tasks.phases[-1].tasks
    for number in range(last.start):
        shutil.rmtree(folder / str(number))
    return [(parts[number], folder / str(number)) for number in last], dict(sorted(counters.items()))
