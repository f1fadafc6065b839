"""Code may change what it has yielded."""

from collections import Counter, namedtuple

import numpy as np
import pyarrow as pa
import pytest

from newt_yarn.mapreduce.jobs import BatchMapReduce, MapReduce
from tests.task_driver import drive

Held = namedtuple("Held", "number members")


def deep(inner):
    return [[[[[[[inner]]]]]]]


class Reuses(MapReduce):
    def __init__(self, wrap):
        self.wrap = wrap

    def map(self, line):
        held, counts, array = [], Counter(), np.zeros(1)
        for word in line.split():
            held.append(word)
            counts[word] += 1
            array += 1
            yield word, None
            yield word, (self.wrap(held), counts, array)


class ReusesKeys(MapReduce):
    def map(self, line):
        row = {}
        for row["word"] in line.split():
            yield row, None


class Accumulates(MapReduce):
    def map(self, line):
        shared = [1]
        for word in line.split():
            yield word, shared

    def combine(self, word, lists):
        first = next(lists)
        for other in lists:
            first += other
        yield word, first
        first.clear()

    def reduce(self, word, lists):
        so_far = []
        for one in next(lists):
            so_far.append(one)
            yield word, so_far


@pytest.fixture
def records(tmp_path):
    (tmp_path / "in").write_text("a b a\n")
    return lambda job: drive(job, tmp_path / "in", tmp_path / "job").records()


@pytest.mark.parametrize("wrap", [lambda held: held, lambda held: {"k": held}, lambda held: Held(1, held), deep])
def test_values(records, wrap):
    found = [(*value[:2], value[2][0]) for _, value in records(Reuses(wrap)) if value]
    assert found == [(wrap([*words]), Counter(words), len(words)) for words in ("a", "ab", "aba")]


def test_the_keys_of_a_map_only_job(records):
    assert records(ReusesKeys()) == [({"word": word}, None) for word in "aba"]


def test_combine_and_reduce(records):
    assert records(Accumulates()) == [("a", [1]), ("a", [1, 1]), ("b", [1])]


class ReusesAnArray(BatchMapReduce):
    key = "number"

    def map(self, batch):
        array = np.zeros(2)
        for number in range(3):
            array[:] = number
            table = pa.table({"number": array, "list": pa.FixedSizeListArray.from_arrays(array, 1)})
            yield table.slice(number % 2)

    def reduce(self, table):
        yield table


def test_tables_over_a_reused_array(records):
    assert records(ReusesAnArray()) == [(number, [number]) for number in (0, 0, 1, 2, 2)]


class Mixes(MapReduce):
    """Long stretches of one type, so that some batches hold nothing else."""

    def __init__(self, kinds):
        self.kinds = kinds

    def map(self, line):
        yield "key", self.kinds[int(line) // 5000]

    def combine(self, key, held):
        return [[key, value] for value in held]

    reduce = combine


@pytest.mark.parametrize(
    "kinds", [(1, 300, -(2**63)), (1, True, 0), (7, 2**63, 7), (300, 0.5, None), (False, True, False)]
)
def test_integers_come_back_as_they_were_among_other_values(tmp_path, kinds):
    (tmp_path / "in").write_text("".join(f"{number}\n" for number in range(15_000)))
    found = drive(Mixes(kinds), tmp_path / "in", tmp_path / "job", window=200_000).records()
    assert [repr(value) for _, value in found] == [repr(kind) for kind in kinds for _ in range(5000)]
