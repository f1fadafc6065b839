"""Reading and writing, on shapes of input that nothing was tuned to, each beside its floor.

python -m benchmarks.input_shapes [--scale 1] [--on CLUSTERS.yaml] [ROW ...]

Ours is a whole `newt.run` on two workers, with its start-up. A floor is one process that has started already, and its
answer is compared with ours. The row `upload` starts a mini-cluster, unless `--on` names a cluster.
"""

import argparse
import csv
import gzip
import json
import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import newt_yarn as newt
from benchmarks.harness import mini_cluster, row, scratch

MAPPER = """awk -F, '{print $2 "\\t" $3}'"""
REDUCER = """awk '$1 != k {if (NR > 1) print k "\\t" n; k = $1; n = 0} {n += $2} END {print k "\\t" n}'"""


class Total(newt.MapReduce):
    def map(self, record: Any) -> Iterator[tuple[str, int]]:
        yield record["shop"], record["count"]

    def reduce(self, shop: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield shop, sum(counts)

    combine = reduce


class NarrowTotal(Total):
    input_columns = ("shop", "count")


class LineTotal(Total):
    def map(self, line: str) -> Iterator[tuple[str, int]]:
        _, shop, count, _ = line.split(",", 3)
        yield shop, int(count)


class PairTotal(Total):
    def map(self, pair: tuple[int, Any]) -> Iterator[tuple[str, int]]:
        yield pair[1]["shop"], pair[1]["count"]


class Parse(newt.MapReduce):
    def map(self, line: str) -> Iterator[tuple[int, dict[str, Any]]]:
        yield parsed(line)


class Copy(newt.BatchMapReduce):
    def map(self, batch: pa.Table) -> Iterator[pa.Table]:
        yield batch


def parsed(line: str) -> tuple[int, dict[str, Any]]:
    number, shop, count, price, _ = line.split(",")
    return int(number), {"count": int(count), "price": float(price), "shop": shop}


def totals(records: Iterable[Any]) -> Counter[str]:
    found: Counter[str] = Counter()
    for record in records:
        found[record["shop"]] += int(record["count"])
    return found


def line_totals(paths: Iterable[Path], opener: Callable[..., Any] = open) -> Counter[str]:
    found: Counter[str] = Counter()
    for path in paths:
        with opener(path, "rt") as file:
            for line in file:
                _, shop, count, _ = line.split(",", 3)
                found[shop] += int(count)
    return found


def clocked(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    answer = work()
    return time.perf_counter() - began, answer


class Shapes:
    """Each public method is a row."""

    def __init__(self, folder: Path, scale: float, on: str | None) -> None:
        self._folder, self._scale, self._on = folder, scale, on
        self._rows, self._jobs = int(1_000_000 * scale), 0
        rng = np.random.default_rng(0)
        self._table = pa.table(
            {
                "id": np.arange(self._rows),
                "shop": np.char.add("shop-", rng.integers(1000, size=self._rows).astype(str)),
                "count": rng.integers(1, 10, self._rows),
                "price": rng.integers(1, 10**5, self._rows) / 100,
                "time": (rng.integers(10**9, size=self._rows) * 1000).astype("M8[ms]"),
            }
        )
        self._lines = folder / "lines.txt"
        pyarrow.csv.write_csv(
            self._table, self._lines, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        )

    def small_files(self) -> None:
        paths = self._scattered(int(10_000 * self._scale))
        ours = self._run(LineTotal(), paths[0].parent)
        self._compare(f"{len(paths):,} small files", ours, "Python loop", lambda: line_totals(paths))

    def small_csv_files(self) -> None:
        paths = self._scattered(int(10_000 * self._scale), ".csv", ",".join(self._table.column_names) + "\n")
        ours = self._run(Total(), paths[0].parent)
        self._compare(f"{len(paths):,} small CSV files", ours, "`csv.DictReader`", lambda: totals(csv_rows(paths)))

    def upload(self) -> None:
        paths = self._scattered(int(2000 * self._scale))
        (one := self._folder / "joined.txt").write_bytes(b"".join(map(Path.read_bytes, paths)))
        with nullcontext(self._on) if self._on else mini_cluster(self._folder) as on:
            ours, theirs = (self._run(LineTotal(), path, on=on) for path in (paths[0].parent, one))
            assert dict(ours[1].records()) == dict(theirs[1].records())
        row(f"{len(paths):,} small files, uploaded to YARN", ours[0], "the same as one file", theirs[0])

    def gzip(self) -> None:
        (path := self._folder / "lines.gz").write_bytes(gzip.compress(self._lines.read_bytes(), 1) * 4)
        ours = self._run(LineTotal(), path)
        self._compare(
            f"one gzip of {4 * self._rows:,} lines", ours, "Python loop", lambda: line_totals([path], gzip.open)
        )

    def csv(self) -> None:
        pyarrow.csv.write_csv(self._table, path := self._folder / "rows.csv")
        ours = self._run(Total(), path)
        self._compare(f"{self._rows:,} CSV rows", ours, "`csv.DictReader`", lambda: totals(csv_rows([path])))

    def json(self) -> None:
        with (path := self._folder / "rows.jsonl").open("w") as file:
            file.writelines(json.dumps(parsed(line)[1]) + "\n" for line in self._lines.read_text().splitlines())
        with path.open() as file:
            ours = self._run(Total(), path)
            self._compare(f"{self._rows:,} JSON lines", ours, "`json.loads`", lambda: totals(map(json.loads, file)))

    def parquet(self) -> None:
        pq.write_table(self._table, path := self._folder / "rows.parquet", row_group_size=100_000)
        ours = self._run(Total(), path)
        self._compare(f"{self._rows:,} Parquet rows", ours, "pyarrow's `to_pylist`", lambda: totals(parquet_rows(path)))

    def wide(self) -> None:
        wide = {f"{name}{copy or ''}": self._table[name] for copy in range(8) for name in self._table.column_names}
        pq.write_table(pa.table(wide), path := self._folder / "wide.parquet", row_group_size=100_000)
        ours, floor = self._run(NarrowTotal(), path), lambda: totals(parquet_rows(path, ["shop", "count"]))
        self._compare(f"2 of 40 columns of {self._rows:,} Parquet rows", ours, "pyarrow's `to_pylist`", floor)

    def streaming(self) -> None:
        def piped() -> dict[str, str]:
            command = f"cat lines.txt lines.txt | {MAPPER} | sort | {REDUCER}"
            printed = subprocess.check_output(command, shell=True, cwd=self._folder, env=os.environ | {"LC_ALL": "C"})
            return dict(map(str.split, printed.decode().splitlines()))

        ours = self._run(newt.Streaming(MAPPER, REDUCER), [self._lines] * 2)
        self._compare(f"Streaming, {2 * self._rows:,} lines", ours, "`cat`, mapper, `sort`, reducer", piped)

    def text_output(self) -> None:
        def written() -> None:
            with self._lines.open() as file, (self._folder / "floor.txt").open("w") as output:
                for key, value in map(parsed, file):
                    output.write(f"{key}\t{json.dumps(value, separators=(',', ':'))}\n")

        def read() -> list[Any]:
            with (self._folder / "floor.txt").open() as file:
                return [(int(key), json.loads(value)) for key, value in map(str.split, file)]

        seconds, result = self._run(Parse(), self._lines, output=self._folder / "text")
        row(f"{self._rows:,} dicts to text", seconds, "`json.dumps`", clocked(written)[0])
        (ours, records), (theirs, expected) = clocked(lambda: list(result.records())), clocked(read)
        assert records == expected
        row("their `result.records()`", ours, "`json.loads`", theirs)

    def parquet_output(self) -> None:
        def written() -> None:
            keys, values = zip(*map(parsed, self._lines.read_text().splitlines()), strict=True)
            pq.write_table(pa.table({"key": keys, "value": values}), self._folder / "floor.parquet")

        seconds, _ = self._run(Parse(), self._lines, output=self._folder / "parquet", output_format="parquet")
        row(f"{self._rows:,} dicts to Parquet", seconds, "pyarrow", clocked(written)[0])
        assert pq.read_table(self._folder / "parquet") == pq.read_table(self._folder / "floor.parquet")

    def table_output(self) -> None:
        pq.write_table(self._table, path := self._folder / "table.parquet", row_group_size=100_000)
        seconds, _ = self._run(Copy(), path, output=self._folder / "table-text")
        floor = clocked(lambda: pyarrow.csv.write_csv(pq.read_table(path), self._folder / "floor.csv"))[0]
        row(f"{self._rows:,} rows of a batch job to text", seconds, "pyarrow's `write_csv`", floor)
        seconds, result = self._run(Copy(), path, output=self._folder / "table", output_format="parquet")
        floor = clocked(lambda: pq.write_table(pq.read_table(path), self._folder / "floor.parquet"))[0]
        row("the same to Parquet", seconds, "pyarrow", floor)
        ours, theirs = (
            clocked(lambda rows=rows: sum(1 for _ in rows)) for rows in (result.records(), parquet_rows(path))
        )
        assert ours[1] == theirs[1]
        row("their `result.records()`", ours[0], "pyarrow's `to_pylist`", theirs[0])

    def chain(self) -> None:
        with self._lines.open() as file:
            ours, floor = (
                self._run([Parse(), PairTotal()], self._lines),
                lambda: totals(parsed(line)[1] for line in file),
            )
            self._compare(f"a chain of two jobs, {self._rows:,} dicts between them", ours, "Python loop", floor)

    def _run(self, job: Any, source: Any, **options: Any) -> tuple[float, Any]:
        self._jobs += 1
        if "on" not in options:
            options["job_dir"] = self._folder / f"job-{self._jobs}"
        return clocked(lambda: newt.submit(job, input=source, workers=2, **options).result(quiet=True))

    def _compare(self, work: str, ours: tuple[float, Any], peer: str, floor: Callable[[], Any]) -> None:
        seconds, expected = clocked(floor)
        if dict(ours[1].records()) != expected:
            raise RuntimeError(f"{work}: {peer} gave another answer")
        row(work, ours[0], peer, seconds)

    def _scattered(self, count: int, extension: str = ".txt", header: str = "") -> list[Path]:
        (folder := self._folder / f"{count}{extension}").mkdir()
        lines = self._lines.read_text().splitlines(keepends=True)
        paths = [folder / f"{number}{extension}" for number in range(count)]
        for number, path in enumerate(paths):
            path.write_text(header + "".join(lines[20 * number : 20 * number + 20]))
        return paths


def csv_rows(paths: Iterable[Path]) -> Iterator[dict[str, str]]:
    for path in paths:
        with path.open() as file:
            yield from csv.DictReader(file)


def parquet_rows(path: Path, columns: list[str] | None = None) -> Iterator[dict[str, Any]]:
    for batch in pq.ParquetFile(path).iter_batches(columns=columns):
        yield from batch.to_pylist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    known = [name for name in vars(Shapes) if not name.startswith("_")]
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all of: {', '.join(known)}")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--on")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(known):
        parser.error(f"there is no row {unknown.pop()}")
    with scratch() as folder:
        shapes = Shapes(folder, arguments.scale, arguments.on)
        for name in arguments.rows or known:
            getattr(shapes, name)()


if __name__ == "__main__":
    main()
