"""The pairs of a per-record job as Parquet."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import newt_yarn as newt
from newt_yarn.mapreduce import values
from newt_yarn.mapreduce.pair_tables import pair_table
from tests.reading import write

NOON = datetime(2026, 7, 1, 12, 0, 0, 5)
PARIS = NOON.replace(tzinfo=ZoneInfo("Europe/Paris"))


def column_of(column, kind):
    return pair_table(column, column, kind and pa.schema({"key": kind, "value": kind}))["value"].to_pylist()


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        ([1.5], pa.int64()),
        ([Decimal("1.5")], pa.int64()),
        ([NOON.date(), NOON], None),
        ([NOON, PARIS], None),
        ([PARIS, NOON], None),
        ([NOON, 5], None),
        ([NOON], pa.timestamp("s")),
        ([NOON], pa.timestamp("us", "UTC")),
        ([time(5, tzinfo=UTC)], None),
        (["a", b"b"], None),
        (["ab"], pa.list_(pa.string())),
        ([{"a": 1, "b": 2}], pa.struct({"a": pa.int64()})),
        ([{"a": [(1, 0.5)]}], pa.struct({"a": pa.list_(pa.struct({"x": pa.int8(), "y": pa.int8()}))})),
        ([{"a": 0.5}], pa.map_(pa.string(), pa.int64())),
    ],
)
def test_a_value_that_arrow_would_change_is_refused(column, kind):
    with pytest.raises(newt.ProgramError, match="would be changed to fit"):
        column_of(column, kind)


@pytest.mark.parametrize(
    ("column", "kind", "expected"),
    [
        ([2.0, None, Decimal(3)], pa.int64(), [2, None, 3]),
        ([1, 0.5], None, [1.0, 0.5]),
        ([1], pa.date32(), [date(1970, 1, 2)]),
        ([{"a": 1}, None, {"b": [b"x"]}], None, [{"a": 1, "b": None}, None, {"a": None, "b": [b"x"]}]),
        ([{"a": 1}], pa.map_(pa.string(), pa.int64()), [[("a", 1)]]),
        ([[{2, 1}], [np.arange(2)]], None, [[[1, 2]], [[0, 1]]]),
        ([timedelta(1)], None, [timedelta(1)]),
    ],
)
def test_values_that_fit(column, kind, expected):
    assert column_of(column, kind) == expected


class Giving(newt.MapReduce):
    def __init__(self, pairs, output_schema=None):
        self.pairs, self.output_schema = pairs, output_schema

    def map(self, line):
        yield self.pairs[int(line)]


def parts_of(tmp_path, job):
    """One part for each pair."""
    lines = write(tmp_path / "in.txt", "".join(f"{index}\n" for index in range(len(job.pairs))))
    result = newt.run(job, input=lines, output=tmp_path / "out", output_format="parquet", split_size=2, inline=True)
    assert list(result.records()) == job.pairs
    assert len(list((tmp_path / "out").glob("part-*"))) == len(job.pairs)
    return tmp_path / "out"


def test_parts_agree_whatever_their_zones_and_the_sizes_of_their_decimals(tmp_path):
    east = NOON.replace(tzinfo=timezone(timedelta(hours=9)))
    pairs = [(PARIS, {"sum": Decimal("1.50")}), (east, {"sum": Decimal("1000.25")})]
    frame = pd.read_parquet(parts_of(tmp_path, Giving(pairs)))
    assert list(frame.itertuples(index=False, name=None)) == pairs


def test_a_pair_is_spread_over_a_wider_schema(tmp_path):
    schema = pa.schema({"day": pa.int8(), "shop": pa.string(), "sum": pa.float64()})
    pairs = [
        ((1, "a"), 0.5),
        (1, ("a", 0.5)),
        ((1, "a", 0.5), None),
        (1, {"shop": "a", "sum": 0.5}),
        (1, {"day": 1, "shop": "a", "sum": 0.5}),
        (None, {"day": 1, "shop": "a", "sum": 0.5}),
    ]
    assert pq.read_table(parts_of(tmp_path, Giving(pairs, schema))).to_pylist() == [pairs[-1][1]] * 6
    assert pair_table([None], [{"day": 1}], schema.remove(2)).to_pylist() == [{"day": 1, "shop": None}]
    for key, value in [(1, "a"), (1, {"total": 2}), (2, {"day": 1}), ((1, "a", 0.5, 2), {})]:
        with pytest.raises(newt.ProgramError, match="does not fit output_schema's columns"):
            pair_table([key], [value], schema)


def test_nanoseconds_are_refused_with_a_way_out():
    with pytest.raises(newt.ProgramError, match=r"has nanoseconds.*floor"):
        values.encode([pd.Timestamp(1)])


def test_a_list_of_items_is_no_struct():
    schema = pa.schema({"key": pa.int64(), "value": pa.struct({"a": pa.int64()})})
    with pytest.raises(newt.ProgramError, match="would be changed to fit"):
        pair_table([1], [[("a", 1)]], schema)
