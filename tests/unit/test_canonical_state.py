"""The form of a voted job's state."""

import dataclasses
import enum
import hashlib
import random
import threading
from collections import Counter, defaultdict, deque
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from newt_yarn.bsp.canonical import Canonical
from newt_yarn.shipping.codec import Codec

FORM = Canonical(Codec({}))


class Colour(enum.Enum):
    RED = "red"


class Pair(NamedTuple):
    left: int
    right: list


@dataclasses.dataclass(frozen=True, slots=True)
class Cell:
    mass: float
    colour: Colour


def again(value):
    data = FORM.record(value)
    restored = FORM.load_record(data)
    assert FORM.record(restored) == data  # or a recovered replica would lose the next vote
    return restored


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, -0.0, 1j, "é\ud800", b"x", Decimal("1.10"), Path("a/b"), range(3), slice(1, None)],
        {"z": 1, "a": (2, [3])},
        [{1, "a", (2, 3)}, frozenset({1.5}), bytearray(b"b"), deque([1], 2), Counter("aab")],
        defaultdict(list, a=[1]),
        [Pair(1, [2]), Cell(1.5, Colour.RED), Cell, again, np.sqrt, len],
        [np.float32(0.1), np.int8(3), np.datetime64("2020-01-01"), np.dtype("i2"), np.str_("ab")],
        pa.table({"a": [1, None, 3], "b": ["x", "y", None]}).slice(1),
        pa.array(["a", "b", "a"]).dictionary_encode(),
    ],
)
def test_values_come_back_with_their_types_and_order(value):
    copy = again(value)
    assert copy == value
    if isinstance(value, list | dict):
        assert [(type(one), str(one)[:1]) for one in copy] == [(type(one), str(one)[:1]) for one in value]


def test_arrays_matrices_and_generators():
    grid, loop = np.arange(12.0).reshape(3, 4), []
    loop.append(loop)
    generators = [np.random.default_rng(1), np.random.RandomState(1), random.Random(1)]
    others = [np.array([(1, "a")], "i4,U2"), np.array([None, [1]], object), np.empty((0, 2), "f4")]
    copy = again([grid, grid[::2, 1], loop, scipy.sparse.csr_array(grid), generators, others])
    copy[1][1] = -1
    assert copy[0][2, 1] == -1
    assert copy[2][0] is copy[2]
    assert (copy[3] @ np.ones(4) == grid.sum(axis=1)).all()
    assert [one.random() for one in copy[4]] == [one.random() for one in generators]
    assert copy[4][0].spawn(1)[0].random() == generators[0].spawn(1)[0].random()
    assert repr(copy[5]) == repr(others)


def test_accidents_of_memory_leave_no_trace():
    word = "".join(["sa", "me"])
    assert FORM.record([word, word, (1, []), {8, 0}]) == FORM.record(["same", word, (1, []), {0, 8}])
    hidden = pa.array(np.array([1, 99]), mask=np.array([False, True]))
    assert FORM.record(hidden) == FORM.record(pa.array([1, None]))
    assert FORM.record([0.0]) != FORM.record([-0.0])


@pytest.mark.parametrize(
    "value", [lambda: 0, threading.Lock(), iter([]), pd.DataFrame({"a": [1]}), np.ones(1, np.longdouble)]
)
def test_what_is_more_than_data_is_refused(value):
    with pytest.raises(TypeError):
        FORM.take(value)


def test_a_time_keeps_its_zone():
    noon = datetime(2024, 3, 30, 12, tzinfo=ZoneInfo("Europe/Paris"))
    assert (again(noon) + timedelta(days=1)).isoformat() == "2024-03-31T12:00:00+02:00"


def test_the_bytes_that_stored_certificates_vouch_for_stay_the_same():
    grid, shared = np.arange(24.0).reshape(4, 6), [1]
    state = {
        "pairs": {number: (number, 0.5) for number in range(3)},
        "rows": [[(), (1,), ("a", None)], [(1, shared), (2, shared)], [[1], [2.5]], [shared, shared], [{"a": 1}, {}]],
        "arrays": [
            grid,
            grid[1],
            np.ones((4, 6))[:, 1],
            np.ones((2, 3)).T,
            np.array(1),
            np.zeros(2, "i2,M8[s]"),
            np.ones(0),
        ],
        "objects": [Cell(1.5, Colour.RED), Cell(2.5, Colour.RED), Pair(1, [2]), Path("a"), {(2, 1), (1, 2)}],
        "others": [
            np.float32(1),
            np.float32(2),
            np.random.default_rng(1),
            defaultdict(list),
            deque([(1,)], 2),
            range(2),
        ],
    }
    form = Canonical(Codec({("tests.unit.test_canonical_state", kind.__name__): kind for kind in (Cell, Colour, Pair)}))
    digest = hashlib.sha256(form.record(state)).hexdigest()
    assert digest == "a84cdf7e9580d64a95c1ccaf9415a550f3574aaac1bfd2b6b9446f7cc4b8876b"
