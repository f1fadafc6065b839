"""Reads input as a job would, without a job."""

import hashlib

from newt_yarn.container.tasks.reading import read_split
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.sources import find_sources
from newt_yarn.mapreduce.splits import plan_splits
from newt_yarn.storage import locate


def plan_of(*paths, split_size=None, format=None, encoding="utf-8", tables=True):
    sources = find_sources([str(path) for path in paths], format, locate, encoding=encoding, tables=tables)
    splits = plan_splits(sources, split_size, encoding)
    return Plan(sources=sources, splits=splits, stages=[], encoding=encoding, output_format="text")


def chunks_of(plan, digest=None):
    return [
        chunk
        for index in range(len(plan.splits))
        for chunk in read_split(plan, index, lambda source: locate(source.name).open(), digest or hashlib.sha256())
    ]


def records_of(*paths, **options):
    return [record for chunk in chunks_of(plan_of(*paths, tables=False, **options)) for record in chunk.records()]


def places_of(*paths, **options):
    chunks = chunks_of(plan_of(*paths, tables=False, **options))
    return [chunk.where(index) for chunk in chunks for index in range(len(chunk.records()))]


def tables_of(*paths, **options):
    return [chunk.table() for chunk in chunks_of(plan_of(*paths, **options))]


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path
