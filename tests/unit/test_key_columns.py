import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newt_yarn.container.tasks.key_columns import key_columns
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
