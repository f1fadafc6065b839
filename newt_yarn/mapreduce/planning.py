"""Turns jobs, options and input files into a plan. Nothing here depends on the cluster."""

from collections.abc import Callable, Sequence
from typing import BinaryIO

import msgspec

from newt_yarn.mapreduce.formats import names
from newt_yarn.mapreduce.jobs import Job
from newt_yarn.mapreduce.plan import Plan, Source, Stage
from newt_yarn.mapreduce.splits import plan_splits
from newt_yarn.options import Options
from newt_yarn.units import MIB

_INPUT_PER_REDUCER = 64 * MIB
_MOST_DEFAULT_REDUCERS = 1000
_SMALL_GRANT, _SMALL_WINDOW = 512 * MIB, 24 * MIB
"""Below this grant the usual window does not fit: a map takes up to twice its window."""


def make_plan(
    jobs: Sequence[Job], options: Options, sources: list[Source], open_source: Callable[[Source], BinaryIO]
) -> tuple[Plan, list[Job]]:
    """The plan, and the jobs, which have passed `check_chain`, as they will be shipped."""
    encoding = options.encoding or "utf-8"
    splits = plan_splits(sources, options.split_size, encoding, open_source)
    stages: list[Stage] = []
    shipped: list[Job] = []
    maps = len(splits)
    for job in jobs:
        reducers = job.count_reducers(options.reducers, _default_reducers(sources))
        shipped.append(job.for_input([] if stages else sources, open_source, encoding, reducers))
        stages.append(Stage(maps, reducers))
        maps = reducers or maps
    plan = Plan(_with_one_schema(sources), splits, stages, encoding, options.output_format or "text")
    if wanted := jobs[0].input_columns:
        from newt_yarn.mapreduce.columns import schemas_of

        plan = msgspec.structs.replace(plan, columns=schemas_of(list(wanted), sources, open_source))
    if options.memory < _SMALL_GRANT:
        plan = msgspec.structs.replace(plan, window=_SMALL_WINDOW)
    return plan, shipped


def _with_one_schema(sources: list[Source]) -> list[Source]:
    """All JSON Lines share it, and a copy for each file would swell the manifest."""
    first = next((source for source in sources if source.schema), None)
    return [source if source is first else msgspec.structs.replace(source, schema=None) for source in sources]


def _default_reducers(sources: list[Source]) -> int:
    size = sum(source.size * names.expansion(source.name) for source in sources)
    return max(1, min(-(-size // _INPUT_PER_REDUCER), _MOST_DEFAULT_REDUCERS))
