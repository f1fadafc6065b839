"""Reads input as a job would, without a job."""

import hashlib

from newt_yarn.container.tasks.reading import read_split
from newt_yarn.mapreduce.jobs import BatchMapReduce, MapReduce
from newt_yarn.mapreduce.planning import make_plan
from newt_yarn.mapreduce.sources import find_input
from newt_yarn.options import Options
from newt_yarn.storage import locate


def open_source(source):
    return locate(source.name).open()


def plan_of(*paths, tables=True, columns=None, **given):
    job = BatchMapReduce() if tables else MapReduce()
    job.input_columns = columns
    options = Options(input=[str(path) for path in paths], **given)
    return make_plan([job], options, find_input(job, options, locate), open_source)[0]


def chunks_of(plan, digest=None):
    return [
        chunk
        for index in range(len(plan.splits))
        for chunk in read_split(plan, index, open_source, digest or hashlib.sha256())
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
