"""The per-record jobs of `benchmarks.mapreduce`, as a user would write them."""

from collections.abc import Iterator

import newt_yarn as newt
from newt_yarn.algorithms.sort import SampledRanges


class WordCount(newt.MapReduce):
    def map(self, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1

    def reduce(self, word: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    combine = reduce


class LongestLine(newt.MapReduce):
    """For each word, the length of the longest line that holds it."""

    def map(self, line: str) -> Iterator[tuple[str, int]]:
        length = len(line)
        for word in line.split():
            yield word, length

    def reduce(self, word: str, lengths: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield word, max(lengths)

    combine = reduce


class InvertedIndex(newt.MapReduce):
    """For each word, the documents that hold it. A document is a line that starts with its number."""

    def map(self, line: str) -> Iterator[tuple[str, int]]:
        number, *words = line.split()
        document = int(number)
        for word in set(words):
            yield word, document

    def reduce(self, word: str, documents: Iterator[int]) -> Iterator[tuple[str, list[int]]]:
        yield word, sorted(documents)


class SortLines(SampledRanges, newt.MapReduce):
    def map(self, line: str) -> Iterator[tuple[str, None]]:
        yield line, None

    def reduce(self, line: str, copies: Iterator[None]) -> Iterator[tuple[str, None]]:
        for _ in copies:
            yield line, None
