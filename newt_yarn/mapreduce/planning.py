"""Turns jobs, options and input files into a plan. Nothing here depends on the cluster."""

from collections.abc import Callable, Sequence
from typing import BinaryIO

import msgspec

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce.formats import names
from newt_yarn.mapreduce.jobs import Job, check
from newt_yarn.mapreduce.plan import Plan, Source, Stage
from newt_yarn.mapreduce.splits import plan_splits
from newt_yarn.options import Options
from newt_yarn.units import MIB

_INPUT_PER_REDUCER = 64 * MIB
_MOST_DEFAULT_REDUCERS = 1000
_EXPANSION = 4
"""About how much data a compressed byte holds."""
_SMALL_GRANT, _SMALL_WINDOW = 512 * MIB, 24 * MIB
"""Below this grant the usual window does not fit: a map takes up to twice its window."""


def make_plan(
    jobs: Sequence[Job], options: Options, sources: list[Source], open_source: Callable[[Source], BinaryIO]
) -> tuple[Plan, list[Job]]:
    """The plan, and the jobs as they will be shipped."""
    if not jobs:
        raise ProgramError("a chain needs at least one job")
    for job in jobs:
        check(job)
    encoding = options.encoding or "utf-8"
    splits = plan_splits(sources, options.split_size, encoding)
    stages: list[Stage] = []
    shipped: list[Job] = []
    maps = len(splits)
    for job in jobs:
        reducers = job.count_reducers(options.reducers, _default_reducers(sources))
        shipped.append(job.for_input([] if stages else sources, open_source, encoding, reducers))
        stages.append(Stage(maps, reducers))
        maps = reducers or maps
    plan = Plan(sources, splits, stages, encoding, options.output_format or "text")
    if options.memory < _SMALL_GRANT:
        plan = msgspec.structs.replace(plan, window=_SMALL_WINDOW)
    return plan, shipped


def _default_reducers(sources: list[Source]) -> int:
    size = sum(source.size * (_EXPANSION if names.codec_of(source.name) else 1) for source in sources)
    return max(1, min(-(-size // _INPUT_PER_REDUCER), _MOST_DEFAULT_REDUCERS))
