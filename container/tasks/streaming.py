"""One task of a Streaming job, on the common shuffle.

A shuffled key is the line's key, or with a comparator the pair of its sort key and itself.
What a command is told about its task never depends on the attempt or the cloud, since replicas must agree.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

from newt_yarn.mapreduce.hadoop_settings import Fields, as_variables
from newt_yarn.mapreduce.jobs import Job, Pairs, TaskJob
from newt_yarn.mapreduce.plan import Plan
from newt_yarn.mapreduce.streaming import AGGREGATE, Streaming

from .chunks import Chunk
from .commands import run_command
from .streaming_aggregate import aggregate
from .streaming_keys import partition_key, sort_key, split_pairs

_SAME_ON_EVERY_NODE = {"LANG": "C.UTF-8", "PYTHONHASHSEED": "0"}


class StreamingTask(TaskJob):
    def __init__(self, job: Streaming, jobs: Sequence[Job], plan: Plan, stage: int, index: int, is_map: bool) -> None:
        self._job = job
        self._protocol = job.protocol
        self.combines = job.combiner is not None
        self.compression = job.protocol.compression
        self._is_map_only = not plan.stages[stage].reducers
        following = jobs[stage + 1 : stage + 2]
        self._writes_lines = isinstance(following[0], Streaming) if following else plan.output_format == "text"
        pieces = plan.splits[index] if is_map and stage == 0 else []
        self._pieces = {plan.sources[piece.source].name: piece for piece in pieces}
        task = f"0_{stage + 1:04}_{'m' if is_map else 'r'}_{index:06}"
        self._facts: dict[str, object] = {
            "mapreduce.job.id": f"job_0_{stage + 1:04}",
            "mapreduce.job.maps": plan.stages[stage].maps,
            "mapreduce.job.reduces": plan.stages[stage].reducers,
            "mapreduce.task.attempt.id": f"attempt_{task}_0",
            "mapreduce.task.id": f"task_{task}",
            "mapreduce.task.ismap": str(is_map).lower(),
            "mapreduce.task.partition": index,
        }

    def map_task(self, chunks: Iterator[Chunk]) -> Iterator[Pairs]:
        """Runs the mapper once for each file of the split, so that it can be told which it reads."""
        for source, of_source in groupby(chunks, lambda chunk: chunk.source):
            facts: dict[str, object] = {"mapreduce.map.input.file": source}
            if piece := self._pieces.get(source):
                facts |= {"mapreduce.map.input.start": piece.offset, "mapreduce.map.input.length": piece.length}
            feed = (chunk.lines() for chunk in of_source)
            pairs = self._run("mapper", self._job.mapper, feed, self._protocol.map_output, facts)
            yield from map(self._for_output if self._is_map_only else self._for_shuffle, pairs)

    def partition_keys(self, keys: list[Any]) -> list[Any]:
        if self._protocol.partition_by:
            return [partition_key(key, self._protocol) for key in self._line_keys(keys)]
        # Keys that the comparator finds equal need not meet, just as in Hadoop.
        return self._line_keys(keys)

    def combine_task(self, batches: Iterator[Pairs]) -> Iterator[Pairs]:
        return map(self._for_shuffle, self._reduced("combiner", self._job.combiner, batches))

    def reduce_task(self, batches: Iterator[Pairs]) -> Iterator[Pairs]:
        return map(self._for_output, self._reduced("reducer", self._job.reducer, batches))

    def _reduced(self, role: str, command: str | None, batches: Iterator[Pairs]) -> Iterator[Pairs]:
        pairs = ((self._line_keys(keys), values) for keys, values in batches if keys)
        if command is None:
            yield from pairs
        elif command == AGGREGATE:
            yield from aggregate(pairs)
        elif first := next(pairs, None):  # as in Hadoop, a reducer with no input gives no output
            join = self._protocol.reduce_input_separator.join
            feed = (b"\n".join([*map(join, zip(*batch, strict=True)), b""]) for batch in chain([first], pairs))
            yield from self._run(role, command, feed, self._protocol.reduce_output, {})

    def _run(
        self, role: str, command: str, feed: Iterable[bytes], fields: Fields, facts: dict[str, object]
    ) -> Iterator[Pairs]:
        # As in Hadoop, shipped scripts are found first. Then `python` is the job's own.
        path = [os.getcwd(), os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]
        settings = as_variables(self._job.settings) | as_variables(self._facts | facts)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LC_")}
        variables = {**inherited, **_SAME_ON_EVERY_NODE, "PATH": os.pathsep.join(path), **settings, **self._job.env}
        return (split_pairs(block, fields) for block in run_command(role, command, variables, self._protocol, feed))

    def _for_shuffle(self, pairs: Pairs) -> Pairs:
        keys, values = pairs
        if not self._protocol.sort_by:
            return pairs
        shuffled = {key: (sort_key(key, self._protocol), key) for key in set(keys)}
        return list(map(shuffled.__getitem__, keys)), values

    def _line_keys(self, keys: list[Any]) -> list[Any]:
        return [key for _, key in keys] if self._protocol.sort_by else keys

    def _for_output(self, pairs: Pairs) -> Pairs:
        keys, values = pairs
        if not self._writes_lines:
            return _as_text(keys), _as_text(values)
        if self._protocol.output_separator == b"\t":
            return pairs
        return list(map(self._protocol.output_separator.join, zip(keys, values, strict=True))), [None] * len(keys)


def _as_text(column: list[bytes]) -> list[str]:
    return [item.decode(errors="surrogateescape") for item in column]
