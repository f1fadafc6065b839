"""MapReduce on two local workers beside PySpark and DuckDB, as whole commands whose outputs are compared.

python -m benchmarks.mapreduce [--megabytes 250] [--no-peers] [ROW ...]

The row `small-sort` has no peer, and runs by default from 1,000 MB. It sorts a tenth of the size and then all of it in
512 MiB workers, and gives the growth in time beside that of n log n, and a worker's peak memory beside the grant.
"""

import argparse
import math
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from benchmarks.harness import NEWT, row, scratch, timed
from benchmarks.yarn_wordcount import zipf_text

HERE = Path(__file__).parent
LINE_BYTES = 100
STORES = 100_000
SMALL_GRANT_MIB = 512


def text(path: Path, size: int) -> None:
    with path.open("wb") as file:
        file.writelines(zipf_text(size))


def documents(path: Path, size: int) -> None:
    lines = (line for part in zipf_text(size) for line in part.splitlines(keepends=True))
    with path.open("wb") as file:
        for number, line in enumerate(lines):
            size -= file.write(b"%d %s" % (number, line))
            if size <= 0:
                break


def random_lines(path: Path, size: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for done in range(0, size // LINE_BYTES, 100_000):
            lines = rng.integers(33, 127, (min(100_000, size // LINE_BYTES - done), LINE_BYTES), np.uint8)
            lines[:, -1] = ord("\n")
            file.write(lines.data)


def sales(path: Path, size: int) -> None:
    rng, rows = np.random.default_rng(0), 500_000
    schema = pa.schema({"store": pa.int64(), "price": pa.float64(), "quantity": pa.int64()})
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
        while file.tell() < size:
            columns = [rng.integers(STORES, size=rows), rng.lognormal(3, 1, rows), rng.integers(1, 10, rows)]
            writer.write_table(pa.table(columns, schema))


def parts(output: Path) -> list[Path]:
    return sorted(output.glob("part-*"))


def same_lines(ours: Path, theirs: Path) -> bool:
    def checksum(output: Path) -> int:
        total = 0
        for part in parts(output):
            with part.open("rb") as file:
                total += sum(map(xxhash.xxh3_64_intdigest, file))
        return total

    return checksum(ours) == checksum(theirs) > 0


def same_bytes(ours: Path, theirs: Path) -> bool:
    def checksum(output: Path) -> int:
        digest = xxhash.xxh3_64()
        for part in parts(output):
            digest.update(part.read_bytes())
        return digest.intdigest()

    return checksum(ours) == checksum(theirs)


def same_numbers(ours: Path, theirs: Path) -> bool:
    one, other = (pq.read_table(parts(output)).sort_by("store") for output in (ours, theirs))
    return len(one) == len(other) and all(np.allclose(one[name], other[name]) for name in other.column_names)


def job(target: str, *flags: str) -> Callable[[Path, Path], list[object]]:
    return lambda source, output: ["run", HERE / target, "--input", source, "--output", output, *flags]


def built_in_sort(source: Path, output: Path) -> list[object]:
    return ["sort", source, output]


@dataclass(frozen=True)
class Work:
    title: str
    data: Callable[[Path, int], None]
    command: Callable[[Path, Path], list[object]]
    peers: list[str]
    speedup: float | None
    """The target against the first peer. None is that of batch jobs, which depends on the size."""
    agree: Callable[[Path, Path], bool] = same_lines


WORKS = {
    "wordcount": Work("word count", text, job("mapreduce_jobs.py:WordCount"), ["rdd_wordcount"], 2.5),
    "longest": Work("longest line of each word", text, job("mapreduce_jobs.py:LongestLine"), ["rdd_longest"], 2.5),
    "index": Work("inverted index", documents, job("mapreduce_jobs.py:InvertedIndex"), ["rdd_index"], 2),
    "record-sort": Work(
        "per-record sort", random_lines, job("mapreduce_jobs.py:SortLines"), ["rdd_sort"], 2, same_bytes
    ),
    "sort": Work("newt sort", random_lines, built_in_sort, ["rdd_sort"], 2, same_bytes),
    "batch-wordcount": Work(
        "batch word count", text, job("mapreduce_batch_jobs.py:WordCount"), ["frame_wordcount", "duck_wordcount"], None
    ),
    "aggregate": Work(
        "grouped aggregate over Parquet",
        sales,
        job("../examples/grouped_aggregate.py:StoreTotals", "--output-format", "parquet"),
        ["frame_aggregate", "duck_aggregate"],
        None,
        same_numbers,
    ),
}
PEER_NAMES = {"rdd": "PySpark RDD", "frame": "Spark DataFrame", "duck": "DuckDB"}


def made(data: Callable[[Path, int], None], megabytes: int, folder: Path) -> Path:
    path = folder / f"{data.__name__}-{megabytes}{'.parquet' if data is sales else '.txt'}"
    if not path.exists():
        data(path, megabytes * 10**6)
    return path


def newt(work: Work, source: Path, output: Path, *flags: str) -> float:
    """Leaves the output, and no job directory."""
    job_dir = output.with_name("job")
    shutil.rmtree(output, ignore_errors=True)
    seconds = timed([*NEWT, *work.command(source, output), "--workers", 2, "--job-dir", job_dir, *flags])[0]
    shutil.rmtree(job_dir)
    return seconds


def compare(work: Work, megabytes: int, folder: Path, peer_seconds: dict[str, float]) -> None:
    source = made(work.data, megabytes, folder)
    ours = newt(work, source, folder / "ours")
    speedup = work.speedup or (3 if megabytes < 1000 else 2)
    for peer in work.peers:
        if peer not in peer_seconds:
            command = [sys.executable, HERE / "mapreduce_peers.py", peer, source, folder / peer]
            peer_seconds[peer] = timed(command, cwd=folder)[0]
        name = PEER_NAMES[peer.partition("_")[0]]
        if not work.agree(folder / "ours", folder / peer):
            raise RuntimeError(f"{work.title}: {name} gave another answer")
        target = f"{1 / speedup:.2g}" if peer == work.peers[0] else ""
        row(f"{work.title}, {megabytes} MB", ours, name, peer_seconds[peer], target=target)
    if work is WORKS["wordcount"] and megabytes < 1000:
        voted = newt(work, source, folder / "ours", "--clouds", "3", "--workers", "1")
        if not work.agree(folder / "ours", folder / work.peers[0]):
            raise RuntimeError("the voted job gave another answer")
        row("word count, voted among 3 clouds on the same 2 cores", voted, "plain", ours, target="2.1")
        row("word count, voted", voted, "PySpark RDD, unchecked", peer_seconds[work.peers[0]], target="0.83")


def worker_bytes() -> int:
    """The resident memory of the largest container: an agent and its descendants, as YARN adds it up."""
    most = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "newt_yarn.container" in process.cmdline():
                most = max(most, sum(member.memory_info().rss for member in [process, *process.children(True)]))
    return most


def small_sort(megabytes: int, folder: Path) -> None:
    sizes, seconds, peak = [megabytes // 10, megabytes], [], 0
    for size in sizes:
        source = made(random_lines, size, folder)
        with ThreadPoolExecutor() as pool:
            sorting = pool.submit(newt, WORKS["sort"], source, folder / "ours", "--memory", f"{SMALL_GRANT_MIB} MiB")
            while wait([sorting], 0.1).not_done:
                peak = max(peak, worker_bytes())
        seconds.append(sorting.result())
        check_sorted(source, folder / "ours")
    few, many = (size * 10**6 / LINE_BYTES for size in sizes)
    allowed = seconds[0] * many * math.log(many) / (few * math.log(few))
    title = f"newt sort of {megabytes} MB in {SMALL_GRANT_MIB} MiB"
    row(title, seconds[1], f"n log n from {sizes[0]} MB", allowed, target="1")
    row(f"{title}, a worker's peak", peak / 2**20, "the grant", SMALL_GRANT_MIB, "MiB", "1")


def check_sorted(source: Path, output: Path) -> None:
    last, size = b"", 0
    for part in parts(output):
        lines = np.concatenate([[last], np.fromfile(part, f"S{LINE_BYTES}")])
        if (lines[:-1] > lines[1:]).any():
            raise RuntimeError(f"{part} is out of order")
        last, size = lines[-1], size + part.stat().st_size
    if size != source.stat().st_size:
        raise RuntimeError("the sorted output has another size than the input")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    known = [*WORKS, "small-sort"]
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all of: {', '.join(known)}")
    parser.add_argument("--megabytes", type=int, default=250)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(known):
        parser.error(f"there is no row {unknown.pop()}")
    peer_seconds: dict[str, float] = {}
    with scratch() as folder:
        for name in arguments.rows or (known if arguments.megabytes >= 1000 else WORKS):
            if name == "small-sort":
                small_sort(arguments.megabytes, folder)
            elif arguments.no_peers:
                seconds = newt(WORKS[name], made(WORKS[name].data, arguments.megabytes, folder), folder / "ours")
                print(f"| {WORKS[name].title}, {arguments.megabytes} MB | {seconds:.3g} s |", flush=True)
            else:
                compare(WORKS[name], arguments.megabytes, folder, peer_seconds)


if __name__ == "__main__":
    main()
