"""A column's text is that of each of its values alone, whichever short cut its types allow."""

from datetime import UTC

from hypothesis import given, settings
from hypothesis import strategies as st

from newt_yarn.container.tasks import text

SCALARS = [
    *(st.booleans(), st.integers(), st.floats(), st.decimals(), st.dates(), st.times()),
    *(st.datetimes(timezones=st.sampled_from([None, UTC])), st.text(st.characters(exclude_categories=()), max_size=3)),
]
NAMES = st.sampled_from(["b", "a", "ab", "\uffff", "\U00010000", "\t", 1])


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(SCALARS), st.data())
def test_columns(scalars, data):
    cells = st.none() | scalars
    values = data.draw(st.sampled_from([cells, st.dictionaries(NAMES, cells | st.tuples(cells), max_size=3)]))
    column = data.draw(st.lists(values, max_size=3))
    assert text.fields(column)[0] == list(map(text._field, column))
