import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newt_yarn.container.tasks.key_columns import key_columns
from newt_yarn.container.tasks.sorting import table_order
from newt_yarn.mapreduce import keys

FEW = st.integers(-2, 2)
MEMBERS = [
    FEW,
    FEW | st.sampled_from([2**63 - 1, 2**63, -(2**63)]),
    FEW | st.sampled_from([0.5, -1.5, math.nan]),
    st.sampled_from([0.5, math.inf, math.nan, 2**53, 2**53 + 1, 10**400]),
    st.sampled_from(["", "a", "a\0", "b", b"a", None, 1]),
    st.lists(FEW, max_size=2).map(tuple),
    st.tuples(FEW, st.text("ab", max_size=1)),
]


@pytest.mark.parametrize("member", MEMBERS)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_columns_keep_the_keys_and_their_order(member, data):
    other = data.draw(st.sampled_from(MEMBERS))
    shape = data.draw(st.sampled_from([member, st.tuples(member, other), st.tuples(other, member, FEW)]))
    found = list(dict.fromkeys(map(keys.normal, data.draw(st.lists(shape, max_size=30)))))
    columns = key_columns(found)
    assert repr(columns.take(columns.order())) == repr(sorted(found, key=keys.rank))


COLUMNS = [
    pa.array(["b", None, "a", "", "é"]),
    pa.array([b"b", b"a"], pa.binary(1)),
    pa.array([0.0, None, math.nan, -1.5, math.inf]),
    pa.array([True, None, False]),
    pa.array([3, -3, None], pa.timestamp("ns", "UTC")),
    pa.array([3, -3], pa.date32()),
    pa.array([Decimal("1.5"), None, Decimal("-20.0")]),
    pa.array([2**64 - 1, 0], pa.uint64()),
    pa.nulls(1),
    pa.array(range(10**6)),
]


@pytest.mark.parametrize("seed", range(30))
def test_tables_sort_by_many_columns_as_arrow_would(seed):
    rng = np.random.default_rng(seed)
    chosen = [COLUMNS[seed % len(COLUMNS)], *(COLUMNS[pick] for pick in rng.integers(len(COLUMNS), size=seed % 4 + 1))]
    chosen += COLUMNS[-1:] * 3 * (seed % 7 == 0)
    table = pa.table({str(n): one.take(rng.integers(len(one), size=2000)) for n, one in enumerate(chosen)})
    expected = pc.sort_indices(table, sort_keys=[(name, "ascending") for name in table.column_names])
    assert table_order(table, table.column_names).to_pylist() == expected.to_pylist()


@pytest.mark.skipif(not hasattr(pa, "decimal64"), reason="needs pyarrow 19")
def test_narrow_decimals_sort_by_value():
    table = pa.table({"shop": ["b", "a", "a"], "price": pa.array([1, 3, 2], pa.decimal64(9, 2))})
    assert table_order(table, table.column_names).to_pylist() == [2, 1, 0]
    assert table_order(table, ["price"]).to_pylist() == [0, 2, 1]
