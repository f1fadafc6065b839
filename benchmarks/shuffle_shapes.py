"""MapReduce on shapes of keys and values that it was not tuned to, each beside one process that holds all in memory.

python -m benchmarks.shuffle_shapes [--scale 1.0] [ROW ...]

The floor calls the job's own map and reduce around a dict, sorts the keys, and writes the lines. It has one core
where the job has two workers.
"""

import argparse
import gc
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import newt_yarn as newt
from benchmarks.harness import row, scratch


class Summed(newt.MapReduce):
    def reduce(self, key: Any, numbers: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        yield key, sum(numbers)


class Combined(Summed):
    combine = Summed.reduce


class HotKey(Summed):
    """One hot key, no combiner"""

    def map(self, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word[:2] if word[0] == "0" else "hot", len(word)


class DistinctKeys(Combined):
    """10,000,000 distinct keys"""

    def map(self, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1


class IntegerKeys(Combined):
    """1,000,000 integer keys"""

    def map(self, line: str) -> Iterator[tuple[int, int]]:
        for word in line.split():
            yield int(word[:5], 16), 1


class TupleKeys(Combined):
    """1,000,000 tuple keys, float values"""

    def map(self, line: str) -> Iterator[tuple[tuple[str, int], float]]:
        for word in line.split():
            yield (word[:3], int(word[3:5], 16)), 0.5


class TupleValues(newt.MapReduce):
    """Means by 65,536 keys, tuple values"""

    def map(self, line: str) -> Iterator[tuple[str, tuple[float, int]]]:
        for word in line.split():
            yield word[:4], (ord(word[5]) / 2, 1)

    def combine(self, key: str, parts: Iterator[tuple[float, int]]) -> Iterator[tuple[str, tuple[float, int]]]:
        totals, counts = zip(*parts, strict=True)
        yield key, (sum(totals), sum(counts))

    def reduce(self, key: str, parts: Iterator[tuple[float, int]]) -> Iterator[tuple[str, float]]:
        ((_, (total, count)),) = self.combine(key, parts)
        yield key, total / count


class DictValues(newt.MapReduce):
    """1,000,000 dict values"""

    def map(self, line: str) -> Iterator[tuple[str, dict[str, Any]]]:
        first, second, third, *_ = line.split()
        yield first[:4], {"name": second, "size": int(third[:3], 16), "tags": [first, third]}

    def reduce(self, key: str, rows: Iterator[dict[str, Any]]) -> Iterator[tuple[str, int]]:
        yield key, sum(one["size"] for one in rows)


class LongValues(newt.MapReduce):
    """1 GB in values of 260 KB"""

    def map(self, line: str) -> Iterator[tuple[str, str]]:
        if line.startswith("00"):
            yield line[2:4], line * 2000

    def reduce(self, key: str, texts: Iterator[str]) -> Iterator[tuple[str, int]]:
        yield key, sum(map(len, texts))


JOBS = {
    job.__name__: job for job in (HotKey, DistinctKeys, IntegerKeys, TupleKeys, TupleValues, DictValues, LongValues)
}


def write_words(path: Path, lines: int) -> Path:
    """Lines of ten random words of twelve hexadecimal digits."""
    text = np.frombuffer(b"0123456789abcdef", np.uint8)[
        np.random.default_rng(0).integers(0, 16, (lines, 130), np.uint8)
    ]
    text[:, 12::13] = ord(" ")
    text[:, -1] = ord("\n")
    text.tofile(path)
    return path


def in_memory(job: newt.MapReduce, source: Path, output: Path) -> None:
    groups = defaultdict(list)
    with source.open() as lines, output.open("w") as written:
        for line in lines:
            for key, value in job.map(line[:-1]):
                groups[key].append(value)
        for key in sorted(groups):
            written.writelines(f"{name}\t{value}\n" for name, value in job.reduce(key, iter(groups[key])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all of: {', '.join(JOBS)}")
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    with scratch() as folder:
        source = write_words(folder / "words.txt", int(1_000_000 * arguments.scale))
        for name in arguments.rows or JOBS:
            job, began = JOBS[name](), time.perf_counter()
            report = newt.submit(job, input=source, output=folder / name, workers=2, job_dir=folder / f"{name}-job")
            records, ours = report.result(quiet=True).report["result"]["records"], time.perf_counter() - began
            gc.disable()
            began = time.perf_counter()
            in_memory(job, source, folder / "floor")
            floor = time.perf_counter() - began
            gc.enable()
            if records != (folder / "floor").read_bytes().count(b"\n"):
                raise RuntimeError(f"{name} gave another number of records")
            row(str(job.__doc__), ours, "one process, in memory", floor)


if __name__ == "__main__":
    main()
