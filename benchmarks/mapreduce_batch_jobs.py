"""The batch word count of `benchmarks.mapreduce`, as a user would write it."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

import newt_yarn as newt


class WordCount(newt.BatchMapReduce):
    key = "word"

    def map(self, batch: pa.Table) -> Iterator[pa.Table]:
        words = pc.list_flatten(pc.split_pattern(batch["line"], " "))
        yield pa.table({"word": words, "count": pa.repeat(1, len(words))})

    def reduce(self, table: pa.Table) -> Iterator[pa.Table]:
        yield table.group_by("word").aggregate([("count", "sum")]).rename_columns(["word", "count"])

    combine = reduce
