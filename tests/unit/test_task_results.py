"""Map and reduce tasks against a MapReduce in memory, and the promise that their bytes depend on nothing else."""

import itertools
import math
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from newt_yarn import running
from newt_yarn.algorithms.sort import SampledRanges, Sort
from newt_yarn.algorithms.wordcount import WordCount
from newt_yarn.container.tasks import merging, runs
from newt_yarn.mapreduce import keys
from newt_yarn.mapreduce.jobs import BatchMapReduce, MapReduce
from tests.task_driver import drive

ROOT = Path(__file__).parents[2]
BOOKS = ROOT.parent / "shared" / "data" / "books"


def in_memory(job, records):
    groups = {}
    for record in records:
        for key, value in job.map(record):
            groups.setdefault(key, []).append(value)
    return [pair for key, values in groups.items() for pair in job.reduce(key, iter(values))]


@pytest.fixture
def run(tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def run(jobs, data, **options):
        source = tmp_path / ("in.txt" if isinstance(data, list) else "in.parquet")
        if isinstance(data, list):
            source.write_text("".join(f"{line}\n" for line in data))
        else:
            pq.write_table(data, source, row_group_size=70)
        return drive(jobs, source, next(folders), **options)

    return run


@pytest.fixture
def small_frames(monkeypatch):
    """Makes small inputs take many frames, so that groups span them."""
    monkeypatch.setattr(runs, "FRAME_WEIGHT", 1500)


def words(rng, count=300):
    vocabulary = [f"{rng.choice(['', 'é', 'a long prefix '])}{number}".replace(" ", "_") for number in range(80)]
    weights = [1 / rank for rank in range(1, 81)]
    return [" ".join(rng.choices(vocabulary, weights, k=rng.randrange(8))) for _ in range(count)]


KEYS = [
    lambda word: word,
    str.encode,
    lambda word: len(word) / 2,
    lambda word: (len(word) % 3 or None, word[-1]),
    lambda word: word if len(word) > 1 else [None, 1, 1.0, 2**70, b"x", (), "\0", "\ud800", -0.0, True][int(word)],
]
VALUES = [len, lambda line: line, lambda line: {"words": set(line.split())}, lambda line: (len(line), line[:2] or None)]


class Collect(MapReduce):
    """Its answer shows every value and their order."""

    def __init__(self, key, value):
        self.key, self.value = key, value

    def map(self, line):
        for word in line.split():
            yield self.key(word), [self.value(line)]

    def reduce(self, key, values):
        yield key, [item for value in values for item in value]


class CollectEarly(Collect):
    combine = Collect.reduce


class First(Collect):
    def reduce(self, key, values):
        yield key, next(values)

    combine = reduce


@pytest.mark.usefixtures("small_frames")
@pytest.mark.parametrize("seed", range(30))
def test_random_jobs(run, monkeypatch, seed):
    rng = random.Random(seed)
    job = [Collect, CollectEarly, First][seed % 3](KEYS[seed % 5], rng.choice(VALUES))
    lines = words(rng)
    plan = {"split_size": rng.choice([300, 2000, 10**6]), "reducers": rng.choice([1, 2, 7])}
    plan["window"] = rng.choice([8000, 60_000, None])
    outcome = run(job, lines, **plan)
    expected = in_memory(job, lines)
    assert len(outcome.records()) == len(expected)
    assert dict(outcome.records()) == dict(expected)
    if plan["reducers"] == 1:
        assert [key for key, _ in outcome.records()] == keys.ordered([keys.normal(key) for key, _ in expected])
    monkeypatch.setattr(merging, "_MOST_RUNS", rng.choice([2, 3]))
    assert run(job, lines, grant=1, **plan).digest() == outcome.digest()


class Rows(BatchMapReduce):
    def __init__(self, key):
        self.key = key

    def map(self, batch):
        yield batch

    def reduce(self, table):
        running.context().count("calls")
        listed = table.group_by(self.key).aggregate([("row", "list")])
        yield listed.append_column("call", pa.repeat(len(table), len(listed)))


class Totals(Rows):
    def map(self, batch):
        yield batch.select([*self.key, "row"]).to_batches()[0]

    def reduce(self, table):
        yield table.group_by(self.key).aggregate([("row", "sum")]).rename_columns([*self.key, "row"])

    combine = reduce


@pytest.mark.usefixtures("small_frames")
@pytest.mark.parametrize("seed", range(14))
def test_random_batch_jobs(run, monkeypatch, seed):
    rng = random.Random(seed)
    choices = {
        "text": ["", "a", "é", *(f"the same start {number}" for number in range(9))],
        "maybe": [None, "a", "b"],
        "int": [None, -1, 0, 2**62, 2**62 + 1, *[5] * 9],
        "float": [None, 0.0, -0.0, math.nan, -math.nan, 1.5, -math.inf],
        "flag": [None, True, False],
    }
    table = pa.table({name: rng.choices(some, k=600) for name, some in choices.items()} | {"row": range(600)})
    table = table.append_column("time", table["int"].cast(pa.duration("us")).combine_chunks().view(pa.duration("us")))
    names = [*choices, "time"]
    key = [names[seed]] if seed < len(names) else rng.sample(names, 2)
    groups = {}
    for row in table.to_pylist():
        groups.setdefault(keys.normal(tuple(str(row[n]) if n == "time" else row[n] for n in key)), []).append(
            row["row"]
        )
    plan = {
        "split_size": rng.choice([4000, 10**6]),
        "reducers": rng.choice([1, 3]),
        "window": rng.choice([9000, 60_000]),
    }
    plan["output_format"] = rng.choice(["text", "parquet"])
    outcome = run(Rows(key), table, **plan)
    assert sorted(record[-2] for record in outcome.records()) == sorted(groups.values())
    assert sorted(record[-1] for record in run(Totals(key), table, **plan).records()) == sorted(
        map(sum, groups.values())
    )
    monkeypatch.setattr(merging, "_MOST_RUNS", 2)
    assert run(Rows(key), table, grant=1, **plan).digest() == outcome.digest()


def test_batch_keys_of_different_types_meet(tmp_path):
    for name, key in {"a": pa.array([1, 2], pa.int8()), "b": [1.0, 2.5], "c": pa.nulls(2), "d": [None, 2]}.items():
        pq.write_table(pa.table({"k": key, "row": [1, 10]}), tmp_path / f"{name}.parquet")
    outcome = drive(Totals(["k"]), tmp_path / "*.parquet", tmp_path / "job", split_size=900, reducers=5)
    assert Counter(outcome.records()) == Counter([(1, 2), (2, 20), (2.5, 10), (None, 12)])


class Listed(MapReduce):
    def __init__(self, pairs):
        self.pairs = pairs

    def map(self, line):
        yield self.pairs[int(line)]

    def reduce(self, key, values):
        yield key, list(values)


@pytest.mark.parametrize("split_size", [1, 1000])
def test_awkward_keys(run, split_size):
    given = [
        "1",
        math.nan,
        None,
        0.0,
        1,
        float("nan"),
        (1, b"a"),
        -0.0,
        1.0,
        2**70,
        math.nan,
        (1.0, b"a"),
        2.0**70,
        b"1",
    ]
    job = Listed([(key, place) for place, key in enumerate(given)])
    outcome = run(job, list(range(len(given))), split_size=split_size, reducers=3)
    groups = [(None, [2]), (0, [3, 7]), (1, [4, 8]), (2**70, [9, 12]), (math.nan, [1, 5, 10]), ("1", [0])]
    assert sorted(map(repr, outcome.records())) == sorted(map(repr, [*groups, (b"1", [13]), ((1, b"a"), [6, 11])]))


SEEDED = """
import sys
from pathlib import Path
from newt_yarn.mapreduce.jobs import MapReduce
from tests.task_driver import drive

class Neighbours(MapReduce):
    def map(self, line):
        for word in set(line.split()):
            yield word if len(word) > 1 else (word,), ({other: 1 for other in set(line.split())}, 0.1 * len(word))

    def reduce(self, word, values):
        values = list(values)
        yield word, ({other for others, _ in values for other in others}, sum(weight for _, weight in values))

    combine = reduce

print(drive(Neighbours(), sys.argv[1], Path(sys.argv[2]), reducers=3, split_size=4000, window=50_000).digest())
"""


def test_digests_do_not_depend_on_the_hash_seed(tmp_path):
    (tmp_path / "in").write_text("\n".join(words(random.Random(0))))

    def digest(seed):
        command = [sys.executable, "-c", SEEDED, tmp_path / "in", tmp_path / seed]
        return subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed})

    assert digest("1") == digest("2")


class Numbered(MapReduce):
    def __init__(self):
        self.seen = []

    def setup(self):
        self.seen.append("setup")

    def map(self, line):
        self.seen.append(line)
        running.context().count("lines")
        yield os.path.basename(running.context().source), tuple(self.seen)


def test_each_task_starts_from_a_fresh_job(run):
    outcome = run(Numbered(), ["a", "b"], split_size=2)
    assert outcome.records() == [("in.txt", ("setup", "a")), ("in.txt", ("setup", "b"))]
    assert outcome.counters == {"lines": 2}


class BatchCount(BatchMapReduce):
    key = "word"

    def map(self, batch):
        found = pc.list_flatten(pc.utf8_split_whitespace(batch["line"]))
        found = found.filter(pc.not_equal(found, ""))
        yield pa.table({"word": found, "count": pa.repeat(1, len(found))})

    def reduce(self, table):
        yield table.group_by("word").aggregate([("count", "sum")]).rename_columns(["word", "count"])

    combine = reduce


class Histogram(WordCount):
    def map(self, pair):
        yield pair[1], 1


class Doubled(BatchMapReduce):
    def map(self, batch):
        yield pa.table({"key": batch["key"], "twice": pc.multiply(batch["value"], 2)})


@pytest.mark.parametrize("first", [WordCount(), BatchCount()])
def test_chains(run, first):
    lines = words(random.Random(1))
    histogram = Counter(Counter(" ".join(lines).split()).values())
    outcome = run([first, Histogram(), Doubled()], lines, reducers=3, split_size=1000)
    assert dict(outcome.records()) == {count: 2 * times for count, times in histogram.items()}
    assert not list(outcome.output.parent.glob("parts-[01]/part-*"))


@pytest.mark.skipif(not BOOKS.exists(), reason="the shared data is absent")
@pytest.mark.parametrize("job", [WordCount(), BatchCount()])
def test_books(tmp_path, job):
    expected = Counter(word for book in BOOKS.iterdir() for word in book.read_text("utf-8-sig").split())
    assert dict(drive(job, BOOKS, tmp_path / "job", reducers=2, split_size="500 kB").records()) == expected


class SortRecords(SampledRanges, MapReduce):
    def map(self, line):
        yield line, None

    def reduce(self, line, copies):
        return ((line, None) for _ in copies)


@pytest.mark.usefixtures("small_frames")
@pytest.mark.parametrize("reducers", [1, 4, 50])
def test_sort(run, reducers):
    lines = [*words(random.Random(2), 1000), "a\tb", "a\\tb", "\0", "\uffff", "\U00010000", " "]
    outcome = run(Sort(), lines, reducers=reducers, split_size=4000, window=20_000)
    assert outcome.text().decode() == "".join(f"{line}\n" for line in sorted(lines))
    assert outcome.records() == list(zip(sorted(lines)))
    assert all(list(part.files) == [f"part-{index:05}"] for index, part in enumerate(outcome.parts))
    assert max(part.records for part in outcome.parts) <= max(2 * len(lines) / reducers, 2 * lines.count(""))
    by_record = run(SortRecords(), lines, reducers=reducers, split_size=4000)
    assert [line for line, _ in by_record.records()] == sorted(lines)


@pytest.mark.parametrize("job", [WordCount(), BatchCount(), Sort(), Numbered()])
@pytest.mark.parametrize("output_format", ["text", "parquet"])
def test_empty_input(run, job, output_format):
    outcome = run(job, [], output_format=output_format)
    assert outcome.records() == []
    (path,) = outcome.output.iterdir()
    assert len(pq.read_table(path) if output_format == "parquet" else path.read_bytes()) == 0
