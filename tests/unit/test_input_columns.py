"""Tables as Spark, Hive and pandas leave them: in partition folders, and with schemas that drifted."""

from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import newt_yarn as newt
from tests.reading import chunks_of, plan_of, records_of, tables_of, write


def parquet(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def test_partition_folders_give_their_columns_back(tmp_path):
    rows = [
        {"n": 0, "_day": "2026-01-01", "shop": 7, "open": False, "place": "a/b é%=+"},
        {"n": 1, "_day": "2026-01-02", "shop": -1, "open": True, "place": None},
    ]
    pd.DataFrame(rows).to_parquet(tmp_path, partition_cols=list(rows[0])[1:])
    assert repr(records_of(tmp_path)) == repr(rows)
    assert pa.concat_tables(tables_of(tmp_path)).to_pylist() == rows
    assert records_of(tmp_path / "*-02") == [rows[1] | {"place": None}]
    assert records_of(tmp_path, columns=["shop"]) == [{"shop": 7}, {"shop": -1}]


def test_partitions_of_each_format(tmp_path):
    write(tmp_path / "month=01/a.csv", "n\n1\n")
    write(tmp_path / "month=10/a=1.jsonl", '{"n": 2}\n{"month": "own"}\n3\n')
    write(tmp_path / "month=11/a.txt", "line\n")
    assert records_of(tmp_path) == [{"n": 1, "month": "01"}, {"n": 2, "month": "10"}, {"month": "own"}, 3, "line"]


def test_named_columns_line_up_files_that_drifted(tmp_path):
    day = datetime(2026, 1, 1, tzinfo=UTC)
    old = {"id": pa.array([1], "int32"), "sum": [Decimal("1.5")], "at": pa.array([day], pa.timestamp("ms", "UTC"))}
    new = {"at": pa.array([day], pa.timestamp("us", "Asia/Tokyo")), "sum": [Decimal("10.25")], "id": [2**40]}
    parquet(tmp_path / "a.parquet", old | {"odd": [1], "a.b": ["x"], "a": [{"b": 1}]})
    parquet(tmp_path / "b.parquet", new | {"odd": ["x"], "a.b": pa.array(["y"]).dictionary_encode(), "late": [[1]]})
    found = pa.concat_tables(tables_of(tmp_path, columns=["late", "id", "sum", "at", "a.b"]))
    assert [tuple(row.values()) for row in found.to_pylist()] == [
        (None, 1, Decimal("1.5"), day, "x"),
        ([1], 2**40, Decimal("10.25"), day, "y"),
    ]
    with pytest.raises(newt.InputError, match=r"'odd', which is int64 in .*a\.parquet, and string in .*b\.parquet"):
        plan_of(tmp_path, columns=["odd"])
    with pytest.raises(newt.InputError, match=r"no input file has a column 'Id'; they have \['id', "):
        plan_of(tmp_path, columns=["Id"])


def test_named_columns_across_formats(tmp_path):
    write(tmp_path / "a.csv", "id;x;price\n1;2;0,5\n")
    write(tmp_path / "b.jsonl", '{"id": "b", "tags": ["t"], "x": 1}\n')
    assert records_of(tmp_path, columns=["id", "price", "tags"]) == [
        {"id": 1, "price": 0.5, "tags": None},
        {"id": "b", "price": None, "tags": ["t"]},
    ]


def test_widening_never_rounds(tmp_path):
    parquet(tmp_path / "a.parquet", {"x": [2**60 + 1]})
    parquet(tmp_path / "b.parquet", {"x": [0.5]})
    with pytest.raises(newt.InputError, match=r"a\.parquet, row 1 or below: the column 'x' does not fit double"):
        tables_of(tmp_path, columns=["x"])


def test_other_columns_are_not_read(tmp_path):
    class Counting(list):
        def update(self, data):
            self.append(len(data))

    path = parquet(tmp_path / "a.parquet", {f"c{number}": range(20_000) for number in range(10)})
    chunks_of(plan_of(path, columns=["c3"]), read := Counting())
    assert sum(read) < path.stat().st_size / 5


@pytest.mark.parametrize(
    ("chain", "cause"), [(["a"], "must be a list"), ([[]], "must be a list"), ([None, ["a"]], "only the first job")]
)
def test_ill_formed_input_columns(chain, cause):
    jobs = [type("Job", (newt.MapReduce,), {"map": lambda _, row: (), "input_columns": names})() for names in chain]
    with pytest.raises(newt.ProgramError, match=cause):
        newt.run(jobs, input="nowhere", inline=True)


def test_no_map_is_without_a_row_group(tmp_path):
    path = parquet(tmp_path / "a.parquet", {"n": range(30)}, row_group_size=10)
    assert len(plan_of(path, split_size=1).splits) == 3
    assert records_of(path, split_size=1) == [{"n": n} for n in range(30)]


def test_far_times_as_spark_writes_them(tmp_path):
    columns = {"until": [datetime(9999, 12, 31, 0, 0, 0, 1), datetime(1, 1, 1)]}
    path = parquet(tmp_path / "a.parquet", columns, use_deprecated_int96_timestamps=True, store_schema=False)
    assert [row["until"] for row in records_of(path)] == columns["until"]


def test_rows_hold_what_arrow_gives(tmp_path):
    days = pa.array([None, -719162, 2932896], pa.date32())
    columns = {"day": days, "ms": days.cast(pa.timestamp("ms")), "us": days.cast(pa.timestamp("us"))}
    path = parquet(tmp_path / "a.parquet", columns | {"kind": pa.array(["a", None, "a"]).dictionary_encode()})
    assert repr(records_of(path)) == repr(pq.read_table(path).to_pylist())
    with pytest.raises(newt.InputError, match="the column 'day' has a value that Python cannot hold"):
        records_of(parquet(path, {"day": pa.array([2932897], pa.date32())}))


def test_a_table_with_a_log_of_deleted_files_is_refused(tmp_path):
    write(tmp_path / "_delta_log/0.json", "{}")
    with pytest.raises(newt.InputError, match="is a Delta Lake table"):
        plan_of(tmp_path)
