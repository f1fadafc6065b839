"""The canonical encodings of values, keys and tables."""

import math
import random
import struct
from collections import Counter, OrderedDict, defaultdict, namedtuple
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newt_yarn.container.tasks.sorting import bytes_order
from newt_yarn.errors import IntegrityError, ProgramError
from newt_yarn.mapreduce import keys, tables, values

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None)

SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(st.characters(exclude_categories=()), max_size=4),
    st.binary(max_size=4),
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, UTC])),
    st.decimals(-1000, 1000),
)
KEYS = st.recursive(SCALARS | st.floats(), lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=5)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(SCALARS | st.sampled_from("ab"), inner, max_size=3),
        st.frozensets(SCALARS, max_size=3),
    ),
    max_leaves=8,
)


def typed(value):
    """Equal only for values that have the same types throughout."""
    if isinstance(value, dict):
        return type(value), frozenset((typed(key), typed(held)) for key, held in value.items())
    if isinstance(value, set | frozenset):
        return type(value), frozenset(map(typed, value))
    return (type(value), tuple(map(typed, value))) if isinstance(value, list | tuple) else (type(value), str(value))


def stored(column):
    return values.encode(column)[0]


def round_trip(column):
    return values.decode(stored(column))[0]


@quick
@given(st.lists(VALUES, max_size=6))
def test_values_keep_their_types(column):
    assert typed(round_trip(column)) == typed(column)
    assert stored(round_trip(column)) == stored(column)


def test_less_common_values():
    column = [
        *(2**64, -(2**200), "\ud800", bytearray(b"a"), 1 + 2j, Fraction(1, 3), UUID(int=5), (), {}, set()),
        *(time(1, 2), timedelta(-3, 4, 5), Counter("abca"), {"a": 1}, {"b": 1}, -0.0, math.inf),
    ]
    assert typed(round_trip(column)) == typed(column)
    assert list(round_trip([OrderedDict(b=1, a=2)])[0]) == ["b", "a"]
    point = namedtuple("Point", "x y")(1, 2)
    simpler = round_trip([np.int32(1), np.float64(2), np.str_("c"), point, defaultdict(int, a=1)])
    assert typed(simpler) == typed([1, 2.0, "c", (1, 2), {"a": 1}])
    for array in np.arange(6.0).reshape(2, 3).T, np.array(5), np.zeros((0, 2), np.int8):
        np.testing.assert_array_equal(round_trip([array])[0], array, strict=True)


def test_equal_values_give_equal_bytes_and_weights():
    members = [0, 8, 16, "a", "b", (1, None), 2.5, frozenset([24, 32])]
    for build in set, dict.fromkeys, Counter, lambda some: {str(member): {member} for member in some}:
        one, other = [build(members)] * 2, [build(members[::-1]), build(members[1:] + members[:1])]
        assert stored(one) == stored(other)
        assert values.weigh(one) == values.weigh(other)
    assert stored([math.nan]) == stored([struct.unpack("<d", b"\1" + b"\xff" * 7)[0]])


def test_what_cannot_be_stored_is_named():
    class Custom:
        def __repr__(self):
            return "Custom()"

    for value in Custom(), [1, {"a": Custom()}]:
        with pytest.raises(ProgramError, match=r"Custom\(\), of type Custom, cannot be stored"):
            stored([value])
    with pytest.raises(ProgramError, match="ndarray"):
        stored([np.array([Custom()])])
    loop = []
    loop += [loop, loop]
    for function in stored, values.weigh:
        with pytest.raises(ProgramError, match="contains itself"):
            function([loop])


@pytest.mark.parametrize(
    "node",
    [
        ["list", [2**40], ["plain", []]],
        ["list", [-1, 2], ["plain", [1]]],
        ["bytearray", ["plain", [2**40]]],
        ["mixed", b"\0\0", ["plain", [1]]],
        ["ndarray", ["rows", ["plain", ["O"]], ["tuple", [1], ["plain", [1]]], ["plain", [b"12345678"]]]],
        ["pickle", ["plain", [b"."]]],
    ],
)
def test_malformed_trees(node):
    with pytest.raises(IntegrityError):
        values.decode(msgspec.msgpack.encode([node]))


def test_keys_that_are_one():
    noon = datetime(2020, 1, 1, 12, tzinfo=UTC)
    for same in [
        [1, 1.0, True, np.int8(1), np.float32(1), Decimal("1.00"), Fraction(1)],
        [0, 0.0, -0.0, False],
        [math.nan, float("nan"), -math.nan, np.float32("nan"), Decimal("nan")],
        [2**70, 2.0**70],
        [Decimal("0.1"), Decimal("0.100")],
        [0.5, Decimal("0.5"), Fraction(1, 2)],
        [(1, (math.nan, "a")), (1.0, (float("nan"), np.str_("a")))],
        [noon, noon.astimezone(timezone(timedelta(hours=3)))],
    ]:
        normal = list(map(keys.normal, same))
        assert len(set(normal)) == len({stored([key]) for key in normal}) == len(set(keys.hashes(normal))) == 1


def test_the_order_of_keys():
    numbers = [-math.inf, -(2**70), Decimal("0.1"), 0.5, 1, 2**70, math.inf, math.nan]
    times = [date(2021, 1, 1), datetime(2020, 1, 1), datetime(2019, 1, 1, tzinfo=UTC)]
    tuples = [(), (None,), (1,), (1, 2), (1, math.nan), (1, "a"), ("a",), ((),)]
    expected = [None, *numbers, "", "Z", "a", "\uffff", "\U00010000", b"", b"a", *times, *tuples]
    assert keys.ordered(random.Random(0).sample(expected, len(expected))) == expected


@quick
@given(st.lists(KEYS, max_size=8))
def test_the_quick_paths_for_keys_agree_with_the_slow(some):
    normal = list(dict.fromkeys(map(keys.normal, some)))
    assert keys.ordered(normal) == sorted(normal, key=keys.rank) == round_trip(keys.ordered(normal))
    assert keys.hashes(normal) == [keys.hashes([key])[0] for key in round_trip(normal)]


def test_hashes_never_change():
    """Replicas on other machines, and resumed jobs, must send a key to the same reducer."""
    assert [hashed % 10_000 for hashed in keys.hashes([None, 1, "a", b"a", (1, "a"), 2**70])] == [
        4812,
        4715,
        4376,
        6712,
        5434,
        475,
    ]


@quick
@given(st.lists(st.lists(st.sampled_from([b"\0", b"a", b"\xff", b"1234567"]), max_size=4).map(b"".join)))
def test_bytes_order_is_a_stable_sort(items):
    array = pa.array([b"skipped", *items], pa.binary())[1:]
    assert bytes_order(array).tolist() == sorted(range(len(items)), key=items.__getitem__)


COLUMNS = {
    "int": pa.array([1, None, 3, 4]),
    "float": pa.array([0.5, None, -0.0, 2], pa.float32()),
    "bool": pa.array([True, None, False, True]),
    "null": pa.nulls(4),
    "str": pa.array(["a", None, "", "é"]),
    "empty": pa.array([""] * 4, pa.large_string()),
    "view": pa.array(["a", None, "b" * 20, ""], pa.string_view()),
    "dictionary": pa.array(["a", None, "b", "a"]).dictionary_encode(),
    "fixed": pa.array([b"ab", None, b"cd", b"ef"], pa.binary(2)),
    "decimal": pa.array([Decimal("1.5"), None, Decimal(2), Decimal(3)]),
    "time": pa.array([1, None, 3, 4], pa.timestamp("us", "UTC")),
    "list": pa.array([[1, None], None, [], [2]]),
    "lists": pa.array([[["a"], None], None, [[]], []], pa.large_list(pa.list_(pa.string()))),
    "pair": pa.array([[1, 2], None, [3, None], [5, 6]], pa.list_(pa.int8(), 2)),
    "struct": pa.array([{"a": 1, "b": ["x"]}, None, {"a": None, "b": None}, {"a": 2, "b": []}]),
    "map": pa.array([[("a", 1)], None, [], [("b", None), ("c", 2)]], pa.map_(pa.string(), pa.int64())),
}


@pytest.mark.parametrize(("start", "stop"), [(0, 4), (1, 2), (1, 4), (2, 4), (2, 3), (0, 0)])
def test_tables_depend_on_their_values_alone(start, stop):
    table = tables.plain(pa.table(COLUMNS, metadata={"made": "today"}).slice(start, stop - start))
    rebuilt = pa.Table.from_pylist(table.to_pylist(), table.schema)
    in_pieces = pa.concat_tables([table.slice(0, 1), table.slice(1)])
    assert tables.encode(table) == tables.encode(rebuilt) == tables.encode(in_pieces)
    assert tables.row_bytes(table).tolist() == tables.row_bytes(rebuilt).tolist()
    assert tables.decode(tables.encode(table)).to_pylist() == pa.table(COLUMNS).to_pylist()[start:stop]


def test_bytes_under_nulls_are_not_stored():
    def masked(hidden):
        buffers = [pa.py_buffer(b"\1"), pa.py_buffer(np.array([1, hidden]))]
        return pa.table({"n": pa.Array.from_buffers(pa.int64(), 2, buffers)})

    assert tables.encode(masked(2)) == tables.encode(masked(3))


@pytest.mark.parametrize("kind", [pa.null(), pa.struct([]), pa.int64(), pa.list_(pa.null(), 1)])
def test_a_table_cannot_claim_rows_that_it_lacks(kind):
    for node in [b""], [b"\0"], [b"", b""]:
        with pytest.raises(IntegrityError):
            tables.decode(msgspec.msgpack.encode([tables.schema_bytes(pa.schema({"a": kind})), 2**40, [node]]))


def test_damage_raises_only_integrity_errors():
    rng, refused = random.Random(0), 0
    column = [(1, "a"), {"a": {2.5}}, [date(2020, 1, 1), None], np.arange(2), 2**70]
    for decode, data in (
        (values.decode, stored(column)),
        (tables.decode, tables.encode(tables.plain(pa.table(COLUMNS)))),
    ):
        for _ in range(1500):
            damaged = bytearray(data)
            damaged[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
            refused += 1
            with suppress(IntegrityError):
                decode(bytes(damaged))
                refused -= 1
    assert refused > 1000


def test_times_keep_their_zones():
    twice = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Paris"))
    column = [twice, twice.replace(fold=1), twice.timetz(), twice.astimezone(UTC), twice.replace(tzinfo=None)]
    assert repr(values.decode(stored(column))) == repr([column])


def test_times_stored_with_an_offset_decode():
    data = b"\x91\x92\xa8datetime\x92\xa5plain\x91\xb92026-07-01T10:00:00+02:00"
    moment = datetime(2026, 7, 1, 10, tzinfo=timezone(timedelta(hours=2)))
    assert repr(values.decode(data)) == repr([[moment]])
    assert stored([moment]) == data
