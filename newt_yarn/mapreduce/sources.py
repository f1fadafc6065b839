"""Finds a job's input files, and learns what every task must know about them."""

from collections.abc import Callable, Sequence
from typing import BinaryIO

from newt_yarn.errors import InputError, storage_errors
from newt_yarn.mapreduce.formats import names
from newt_yarn.mapreduce.jobs import BatchMapReduce, Job
from newt_yarn.mapreduce.listing import list_files
from newt_yarn.mapreduce.partitions import with_partitions
from newt_yarn.mapreduce.plan import Format, Source
from newt_yarn.mapreduce.streaming import Streaming
from newt_yarn.options import Options
from newt_yarn.storage import StoredPath

SURVEY_BYTES = 1 << 30


def find_input(job: Job, options: Options, locate: Callable[[str], StoredPath]) -> list[Source]:
    """The sources of a job, or of the first job of a chain. Commands read lines, whatever a file's extension."""
    format = options.format
    if isinstance(job, Streaming):
        if format not in (None, "text"):
            raise InputError(f"format={format!r} does not suit a Streaming job, whose mapper reads lines of text")
        format = "text"
    encoding = options.encoding or "utf-8"
    tables = isinstance(job, BatchMapReduce) or job.input_columns is not None
    return find_sources(options.input, format, locate, encoding=encoding, tables=tables)


def find_sources(
    patterns: Sequence[str],
    format: Format | None,
    locate: Callable[[str], StoredPath],
    *,
    encoding: str = "utf-8",
    tables: bool = True,
) -> list[Source]:
    """The files in the order of `patterns`, and then of their names. `locate(source.name)` finds each again.

    `tables` is whether the job reads Arrow tables; if it does not, JSON Lines need no schema and are not read here.
    """

    def open_source(source: Source) -> BinaryIO:
        return locate(source.name).open()

    names.canonical_encoding(encoding)
    with storage_errors():
        files = [file for pattern in patterns for file in list_files(pattern, locate)]
        sources = [Source(name, size, names.format_of(name, format)) for name, size in files]
        surveyed: list[Source] = []
        if found := [source for source in sources if source.format == "csv" and source.size]:
            from newt_yarn.mapreduce.formats import csv_survey

            surveyed += csv_survey.survey(found, open_source, encoding, SURVEY_BYTES)
        if tables and (found := [source for source in sources if source.format == "jsonl" and source.size]):
            from newt_yarn.mapreduce.formats import json_tables

            surveyed += json_tables.survey(found, open_source, encoding, SURVEY_BYTES)
    by_name = {source.name: source for source in surveyed}
    return with_partitions([by_name.get(source.name, source) for source in sources])
