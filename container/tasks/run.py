"""Runs one map or reduce task.

Every byte that a task writes is a function of the job, the plan and the task's input. Memory decides only how
runs are merged, which never changes their order.
"""

import copy
import gc
import hashlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from newt_yarn.mapreduce.jobs import BatchMapReduce, Job, MapReduce, TaskJob
from newt_yarn.mapreduce.outcomes import Part, Stored
from newt_yarn.mapreduce.plan import Plan, Source
from newt_yarn.mapreduce.streaming import Streaming
from newt_yarn.units import MIB

from . import pairs, window
from .chained import read_earlier
from .chunks import Chunk
from .groups import Groups, read_groups, whole_groups
from .merging import merge
from .parts import Form, PartWriter, write_pairs
from .raised import TaskRaised, blaming
from .reading import read_split
from .runs import Partitions, Segment, find_runs

__all__ = ["MapResult", "Segment", "TaskRaised", "Workplace", "run_map", "run_reduce"]

_OVERHEAD = 200 * MIB
"""The agent, a warm process and imports."""
_LEAST_MEMORY = 16 * MIB
_YOUNG_OBJECTS = 50_000
"""With Python's default of 700, collecting garbage takes a third of a map's time and finds none."""


@dataclass
class Workplace:
    jobs: list[Job]
    plan: Plan
    memory: int
    """The container's grant, in bytes."""
    scratch: Path
    open_source: Callable[[Source], BinaryIO]


class MapResult(NamedTuple):
    partitions: list[Stored]
    part: Part | None
    read_digest: bytes


def run_map(work: Workplace, stage: int, index: int, earlier: Path | None, folder: Path) -> MapResult:
    """Writes `folder / "partitions"`, or a part's files if the stage is map-only.

    `earlier` is the folder of the part to read, in a later stage of a chain.
    """
    digest = hashlib.sha256()
    if earlier is None:
        chunks = read_split(work.plan, index, work.open_source, digest)
    else:
        chunks = read_earlier(earlier, stage, index, digest)
    with _task(work, stage, index, folder, is_map=True) as (job, scratch):
        reducers = work.plan.stages[stage].reducers
        outputs = _mapped(job, chunks, is_last=not reducers)
        if not reducers:
            part = _write_part(work.plan, stage, index, job, outputs, folder)
            return MapResult([], part, digest.digest())
        partitions = Partitions(reducers, scratch)
        if isinstance(job, BatchMapReduce):
            from . import batches

            batches.shuffle(job, outputs, work.plan.window, partitions)
        else:
            window.shuffle(job, outputs, work.plan.window, partitions)
        return MapResult(partitions.write(folder / "partitions"), None, digest.digest())


def run_reduce(work: Workplace, stage: int, index: int, segments: Sequence[Segment], folder: Path) -> Part:
    """Writes a part's files into `folder`. `segments` are this partition of every map, in the order of the maps."""
    runs = find_runs(segments)
    memory = max(work.memory - _OVERHEAD, _LEAST_MEMORY)
    outputs: Iterator[Any]
    with _task(work, stage, index, folder, is_map=False) as (job, scratch):
        if isinstance(job, BatchMapReduce):
            from . import batches

            outputs = batches.reduced(job, runs, work.plan.window, memory, scratch)
        else:
            blocks = merge(runs, read_groups, memory // 4, scratch)
            if isinstance(job, TaskJob):
                outputs = pairs.rebatched(job.reduce_task(map(Groups.pairs, blocks)))
            else:
                assert isinstance(job, MapReduce)
                outputs = pairs.reduced(job, whole_groups(blocks))
        return _write_part(work.plan, stage, index, job, outputs, folder)


@contextmanager
def _task(work: Workplace, stage: int, index: int, folder: Path, *, is_map: bool) -> Iterator[tuple[Job, Path]]:
    """Gives a copy of the job that no task has touched, set up, and a scratch folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=work.scratch)))
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_YOUNG_OBJECTS)
        if isinstance(work.jobs[stage], BatchMapReduce):
            from . import batches

            stack.enter_context(batches.one_thread())
        with blaming(lambda: "setup"):
            job = copy.deepcopy(work.jobs[stage])
            job.setup()
        if isinstance(job, Streaming):
            from .streaming import StreamingTask

            job = StreamingTask(job, work.jobs, work.plan, stage, index, is_map)
        yield job, scratch


def _mapped(job: Job, chunks: Iterator[Chunk], is_last: bool) -> Iterator[Any]:
    if isinstance(job, BatchMapReduce):
        from . import batches

        return batches.mapped(job, chunks)
    if isinstance(job, TaskJob):
        return pairs.rebatched(job.map_task(chunks))
    assert isinstance(job, MapReduce)
    return pairs.mapped(job, chunks, is_last)


def _write_part(plan: Plan, stage: int, index: int, job: Job, outputs: Iterator[Any], folder: Path) -> Part:
    form: Form = plan.output_format if stage == len(plan.stages) - 1 else "records"
    parts = plan.stages[stage].reducers or plan.stages[stage].maps
    with PartWriter(job, form, folder, index, alone=parts == 1) as part:
        if isinstance(job, BatchMapReduce):
            from .table_parts import write_tables

            return write_tables(outputs, part)
        return write_pairs(outputs, part)
