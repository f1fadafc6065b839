"""Jobs that would take far more memory than their grant. Prints by how many MiB one made this process grow,
and how many records it gave.

python -m tests.memory_jobs CLASS LINES GRANT FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from newt_yarn.algorithms.sort import Sort
from newt_yarn.algorithms.wordcount import WordCount
from newt_yarn.mapreduce.jobs import BatchMapReduce, MapReduce
from tests.task_driver import drive

PAIRS_PER_LINE = 1000


class DistinctKeys(WordCount):
    def map(self, line):
        return ((f"{number}-{line}", 1) for number in range(PAIRS_PER_LINE))


class DistinctTuples(WordCount):
    def map(self, line):
        return (((number, line), 1) for number in range(PAIRS_PER_LINE))


class HotKey(MapReduce):
    def map(self, line):
        return (("hot", f"{line}{number:0100}") for number in range(PAIRS_PER_LINE))

    def reduce(self, key, values):
        yield key, sum(1 for _ in values)


class LargeValues(HotKey):
    def map(self, line):
        yield int(line) % 7, line.ljust(200 * PAIRS_PER_LINE)


class DistinctRows(BatchMapReduce):
    key = "line"

    def map(self, batch):
        for line in batch["line"].to_pylist():
            yield pa.table({"line": self.keys(int(line)).astype("S60")})

    def keys(self, line):
        return np.arange(PAIRS_PER_LINE) * 10**9 + line

    def reduce(self, table):
        yield table


class HotRows(DistinctRows):
    def keys(self, line):
        return np.full(PAIRS_PER_LINE, b"hot" * 20)


class HotLines(Sort):
    def map(self, batch):
        for _ in range(len(batch)):
            yield pa.table({"line": pa.repeat("hot" * 30, PAIRS_PER_LINE)})


def peak_mib():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) // 1024


def main(name, lines, grant, folder):
    folder = Path(folder)
    for count in 1, int(lines):  # the first run makes the imports
        before = peak_mib()
        (folder / "in").write_text("".join(f"{number}\n" for number in range(count)))
        outcome = drive(globals()[name](), folder / "in", folder / str(count), memory=grant)
    print(peak_mib() - before, sum(part.records for part in outcome.parts))


if __name__ == "__main__":
    main(*sys.argv[1:])
