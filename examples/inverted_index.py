"""For each word, the files that hold it and how often: `context().source`, a combiner that is not a sum, a counter.

python examples/inverted_index.py books/ index/
newt run examples/inverted_index.py:InvertedIndex --input books/ --output index/
"""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator

import newt_yarn as newt

WORD = re.compile(r"\w+")


class InvertedIndex(newt.MapReduce):
    def map(self, line: str) -> Iterator[tuple[str, dict[str, int]]]:
        file = os.path.basename(newt.context().source)
        for word in WORD.findall(line.lower()):
            yield word, {file: 1}

    def combine(self, word: str, postings: Iterator[dict[str, int]]) -> Iterator[tuple[str, dict[str, int]]]:
        total: Counter[str] = Counter()
        for posting in postings:
            total.update(posting)
        yield word, dict(total)

    def reduce(self, word: str, postings: Iterator[dict[str, int]]) -> Iterator[tuple[str, dict[str, int]]]:
        newt.context().count("words")  # not in combine, which may run any number of times
        yield from self.combine(word, postings)


if __name__ == "__main__":
    result = newt.run(InvertedIndex(), input=sys.argv[1], output=sys.argv[2])
    print(result.report["counters"]["words"], "words")
