"""The forms of a part, and what tasks say when a job or its data is wrong."""

import io
import itertools
import math
from datetime import date

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from newt_yarn.algorithms.sort import Sort
from newt_yarn.algorithms.wordcount import WordCount
from newt_yarn.container.tasks.run import Segment, TaskRaised, Workplace, run_reduce
from newt_yarn.errors import InputError, IntegrityError, ProgramError
from newt_yarn.mapreduce.jobs import BatchMapReduce, MapReduce, check
from newt_yarn.mapreduce.outcomes import Stored
from newt_yarn.mapreduce.plan import Plan, Source, Stage
from newt_yarn.mapreduce.planning import make_plan
from newt_yarn.mapreduce.records import check_parts, read_part
from newt_yarn.options import Options
from tests.task_driver import drive


@pytest.fixture
def run(tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def run(job, text="x\n", **options):
        (tmp_path / "in.txt").write_text(text)
        return drive(job, tmp_path / "in.txt", next(folders), **options)

    return run


def job_of(base=MapReduce, **members):
    methods = {name: staticmethod(member) if callable(member) else member for name, member in members.items()}
    return type("Made", (base,), methods)()


def giving(*pairs, **members):
    return job_of(map=lambda line: pairs, **members)


def each(key, values):
    return ((key, value) for value in values)


@pytest.mark.parametrize(
    ("pair", "line"),
    [
        (("a\\b", 1), "a\\b\t1"),
        (("a\tb", "c\nd\r"), "a\\tb\tc\\nd\\r"),
        (("a", None), "a"),
        ((None, 0.5), "\t0.5"),
        ((b"caf\xc3\xa9\xff", True), "café\\xff\tTrue"),
        (("\ud800", -(2**70)), "\\ud800\t-1180591620717411303424"),
        (((1, "a\n"), [[1], None, "é"]), '[1,"a\\n"]\t[[1],null,"é"]'),
        ((date(2020, 1, 2), {"b": {2, 1}, "a": math.inf}), '2020-01-02\t{"a":"inf","b":[1,2]}'),
        (("a", {(1, 2): 2**70}), 'a\t{"[1,2]":1180591620717411303424}'),
        (("a", (0.5, [math.inf])), 'a\t[0.5,["inf"]]'),
        (("a", [2**70, "\ud800"]), 'a\t[1180591620717411303424,"\\\\ud800"]'),
    ],
)
def test_text_is_one_record_a_line_and_records_are_exact(run, pair, line):
    assert run(giving(pair)).records() == [pair]
    outcome = run(giving(pair, ("plain", 1), pair))
    assert outcome.text().decode() == f"{line}\nplain\t1\n{line}\n"
    assert outcome.records() == [pair, ("plain", 1), pair]


@pytest.mark.parametrize(("value", "files"), [(1, 1), ("1", 1), ("", 1), (None, 1), (1.0, 2), ("\t", 2), ([1], 2)])
def test_a_record_file_only_where_text_loses_something(run, value, files):
    outcome = run(giving(("", value), ("\x0b\u2028", value)))
    assert len(outcome.parts[0].files) == len(list(outcome.output.iterdir())) == files
    assert repr(outcome.records()) == repr([("", value), ("\x0b\u2028", value)])


def test_arrays_as_values(run):
    job = giving(("a", np.array(1.0)), ("a", np.ones(2)), reduce=lambda key, values: [(key, sum(values))])
    assert run(job).text() == b"a\t[2.0,2.0]\n"


def test_tables_as_text(run):
    table = pa.table({"s": ["a\tb", None], "n": [None, 2], "x": [1.0, 0.5], "l": [[1], []], "b": [True, None]})
    outcome = run(job_of(BatchMapReduce, map=lambda batch: table))
    assert outcome.text() == b"a\\tb\t\t1.0\t[1]\tTrue\n\t2\t0.5\t[]\t\n"
    assert outcome.records() == [("a\tb", None, 1.0, [1], True), (None, 2, 0.5, [], None)]


def test_parquet_with_empty_parts_is_read_as_it_is(run):
    pairs = [("a", (1, {"y", "x"})), ("b", (2, {"z"}))]
    outcome = run(giving(*pairs, reduce=each), reducers=9, output_format="parquet")
    assert sorted(outcome.records()) == pairs
    for path in outcome.output.glob("records-*"):
        path.unlink()
    rows = pq.read_table(outcome.output).sort_by("key").to_pylist()
    assert rows == [{"key": key, "value": {"_1": n, "_2": sorted(names)}} for key, (n, names) in pairs]
    assert sorted(pd.read_parquet(outcome.output)["key"]) == ["a", "b"]


def test_parquet_parts_that_differ_need_a_schema(run):
    pairs = [(key, key / 2 if key == 3 else key) for key in range(9)]
    whole = run(giving(*pairs, reduce=each), output_format="parquet")
    assert whole.parts[0].parquet_columns == "key: int64, value: double"
    with pytest.raises(ProgramError, match="output_schema"):
        check_parts(run(giving(*pairs, reduce=each), reducers=20, output_format="parquet").parts)
    schema = pa.schema({"id": pa.int32(), "half": pa.float64()})
    outcome = run(giving(*pairs, reduce=each, output_schema=schema), reducers=20, output_format="parquet")
    check_parts(outcome.parts)
    assert [pq.read_schema(path) for path in outcome.output.glob("part-*")] == [schema] * 20


def test_a_schema_drops_no_column(run):
    job = job_of(BatchMapReduce, map=lambda batch: pa.table({"a": [1], "b": [2]}), output_schema=pa.schema({"a": "i1"}))
    with pytest.raises(ProgramError, match="a column 'b', which its output_schema lacks"):
        run(job, output_format="parquet")


def failing(*_):
    raise ZeroDivisionError


def a_table(batch):
    yield pa.table({"k": [1, 2, 1]})


@pytest.mark.parametrize(
    ("job", "where"),
    [
        (job_of(map=lambda line: [(line, 1 / int(line))]), r"map of .*in\.txt, byte offset 5$"),
        (job_of(map=lambda line: ((n, 1 / int(line)) for n in "ab")), r"map of .*in\.txt, byte offset 5$"),
        (giving(("a", 1), ("b", 0), reduce=lambda key, values: [(key, 1 / sum(values))]), "reduce of the key 'b'"),
        (giving(("a", 1), reduce=each, combine=failing), "combine of the key 'a'"),
        (giving(setup=failing), "setup"),
        (job_of(BatchMapReduce, map=failing), r"in\.txt, byte offset 0"),
        (job_of(BatchMapReduce, key="k", map=a_table, reduce=failing), "reduce of the keys from 1 to 2"),
    ],
)
def test_a_users_exception_names_its_record(run, job, where):
    with pytest.raises(TaskRaised, match=where) as raised:
        run(job, "1\n22\n0\n3\n")
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (giving("ab"), r"in\.txt, byte offset 0 must yield \(key, value\) pairs, but gave 'ab'"),
        (giving(("a", 1), reduce=lambda key, values: [sum(values)]), "'a' must yield .* but gave 2"),
        (giving(([1], 1), reduce=each), r"\[1\], of type list, cannot be a key"),
        (giving((frozenset(), 1), reduce=each), "of type frozenset, cannot be a key"),
        (giving(("a", range(3)), reduce=each), r"range\(0, 3\), of type range, cannot be stored"),
        (giving(("a", 1), reduce=each, combine=lambda key, values: [("b", 1)]), "must keep that key, but gave 'b'"),
        (job_of(BatchMapReduce, map=lambda batch: [{"a": 1}]), "must yield Arrow tables"),
        (job_of(BatchMapReduce, key="j", map=a_table, reduce=a_table), r"needs one column 'j'.*\['k'\]"),
        (job_of(BatchMapReduce, key="line", map=lambda t: t, reduce=a_table, combine=a_table), "keep the columns"),
        (job_of(BatchMapReduce, map=lambda batch: [batch, *a_table(batch)]), "different columns"),
        ([WordCount(), Sort()], "lines of text"),
    ],
)
def test_broken_rules(run, job, message):
    with pytest.raises(ProgramError, match=message):
        run(job, "x\ny\n")


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (WordCount, r"write WordCount\(\)"),
        (object(), "is not a newt.MapReduce"),
        (job_of(), "no map"),
        (job_of(map=each), r"Made.map must be a method that takes \(self, record\)"),
        (giving(combine=each), "combine but no reduce"),
        (giving(reducer=each), "name it reduce"),
        (job_of(BatchMapReduce, map=a_table, reduce=a_table), "Made.key must be"),
    ],
)
def test_ill_formed_jobs(job, message):
    with pytest.raises(ProgramError, match=message):
        check(job)


def test_plans():
    def stages(jobs, size, **options):
        return make_plan(jobs, Options(**options), [Source("in", size, "text")], open)[0].stages

    assert stages([WordCount()], 10) == [Stage(1, 1)]
    assert stages([WordCount()], 2**30, workers=1) == stages([WordCount()], 2**30, workers=99) == [Stage(8, 16)]
    assert stages([giving(), WordCount(), giving()], 2**30, reducers=3) == [Stage(8, 0), Stage(8, 3), Stage(3, 0)]
    with pytest.raises(InputError, match=r"would skip WordCount\.reduce"):
        stages([WordCount()], 10, reducers=0)


def damaged_copies(data):
    yield from (data[:stop] for stop in range(1, len(data), 7))
    yield data[:3] + b"9" + data[4:]
    yield data[:4] + b"\xff" * 8 + data[12:]


@pytest.mark.parametrize("job", [WordCount(), Sort()])
def test_a_malformed_partition(run, tmp_path, job):
    data = (run(job, "a b\nc\n").output.parent / "map-0-0" / "partitions").read_bytes()
    work = Workplace([job], Plan([], [[]], [Stage(1, 1)], "utf-8", "text"), 2**30, tmp_path, open)
    for damaged in damaged_copies(data):
        (tmp_path / "damaged").write_bytes(damaged)
        with pytest.raises(IntegrityError):
            run_reduce(work, 0, 0, [Segment(tmp_path / "damaged", 0, len(damaged))], tmp_path / "out")


@pytest.mark.parametrize("value", [1, 1.5])
def test_a_malformed_part(run, value):
    outcome = run(giving(("a", value), ("b", value)))
    name = max(outcome.parts[0].files)
    data = (outcome.output / name).read_bytes()
    for damaged in [b"", *damaged_copies(data)]:
        part = msgspec.structs.replace(outcome.parts[0], files={name: Stored(len(damaged), b"")})
        with pytest.raises(IntegrityError):
            list(read_part(part, lambda name, damaged=damaged: io.BytesIO(damaged)))
