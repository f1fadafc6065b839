"""Runs every task of a MapReduce job in this process, with no master, and keeps what they made."""

import hashlib
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from newt_yarn import running
from newt_yarn.container.tasks.run import Segment, Workplace, run_map, run_reduce
from newt_yarn.mapreduce.planning import make_plan
from newt_yarn.mapreduce.records import read_part
from newt_yarn.mapreduce.sources import find_sources
from newt_yarn.options import parse_options
from newt_yarn.storage import locate


@dataclass
class Outcome:
    parts: list = field(default_factory=list)
    output: Path = Path()
    results: list = field(default_factory=list)
    """What every task returned, with its digests."""
    counters: Counter = field(default_factory=Counter)

    def records(self):
        return [record for part in self.parts for record in read_part(part, self.open)]

    def open(self, name):
        return (self.output / name).open("rb")

    def text(self):
        return b"".join(path.read_bytes() for path in sorted(self.output.glob("part-*")))

    def digest(self):
        return hashlib.sha256(msgspec.msgpack.encode(self.results)).hexdigest()


def open_source(source):
    return open(source.name, "rb")


def drive(jobs, inputs, folder, *, window=None, grant=None, **given):
    """`window` changes the plan. `grant` changes only the memory that tasks are told they have."""
    jobs = jobs if isinstance(jobs, list) else [jobs]
    options = parse_options({"input": inputs, **given})
    sources = find_sources(options.input, options.format, locate)
    plan, jobs = make_plan(jobs, options, sources, open_source)
    if window:
        plan = msgspec.structs.replace(plan, window=window)
    os.makedirs(folder)
    work = Workplace(jobs, plan, grant or options.memory, folder, open_source)
    outcome = Outcome()

    def task(function, *arguments):
        running.current = running.Context(rank=0, attempt=0, host="here", locate=locate)
        try:
            outcome.results.append(function(work, *arguments))
            outcome.counters.update(running.current.counters)
        finally:
            running.current = None
        return outcome.results[-1]

    for number, stage in enumerate(plan.stages):
        earlier, outcome.output = outcome.output if number else None, folder / f"parts-{number}"
        places = [folder / f"map-{number}-{i}" if stage.reducers else outcome.output for i in range(stage.maps)]
        maps = [task(run_map, number, index, earlier, place) for index, place in enumerate(places)]
        outcome.parts = [] if stage.reducers else [made.part for made in maps]
        for index in range(stage.reducers):
            lengths = [[stored.length for stored in made.partitions] for made in maps]
            segments = [
                Segment(place / "partitions", sum(own[:index]), own[index])
                for place, own in zip(places, lengths, strict=True)
            ]
            outcome.parts.append(task(run_reduce, number, index, segments, outcome.output))
    return outcome
