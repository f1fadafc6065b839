"""Counts words, as `str.split` finds them."""

from collections.abc import Iterator

from newt_yarn.mapreduce.jobs import MapReduce


class WordCount(MapReduce):
    def map(self, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1

    def reduce(self, word: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    combine = reduce
