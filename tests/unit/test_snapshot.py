"""A restored state behaves as the original would have."""

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view

from newt_yarn.shipping import snapshot
from newt_yarn.shipping.codec import Codec


def restored(value):
    codec = Codec({})
    return snapshot.restore(
        [np.frombuffer(bytearray(part), np.uint8) for part in snapshot.take(value, codec).parts], codec
    )


def test_views_still_share_memory_after_any_number_of_restores():
    grid = np.arange(30.0).reshape(5, 6)
    state = [grid, grid[1:-1, 1:-1], grid[::-1].T, sliding_window_view(grid[2], 3), grid]
    for _ in range(2):
        state = restored(state)
    state[1][1, 0] = -1
    assert (state[0][2, 1], state[2][1, 2], state[3][1, 0]) == (-1, -1, -1)
    assert state[0] is state[4]
    assert [one.strides for one in state[:3]] == [(48, 8), (48, 8), (8, -48)]
    assert not state[3].flags.writeable


def test_a_slice_does_not_drag_its_whole_array_along():
    big = np.zeros(1_000_000)
    assert sum(map(len, snapshot.take([big[:10], big[-10:]], Codec({})).spans)) == 160


def test_other_kinds_of_array():
    state = {
        "scalar": np.array(3.5),
        "empty": np.empty((0, 2)),
        "dates": np.array(["2020-01-01"], "M8[D]"),
        "records": np.array([(1, b"a")], "i4,S3"),
        "objects": np.array([{}, None]),
        "fortran": np.asfortranarray(np.eye(3)[:2]),
        "broadcast": np.broadcast_to(np.arange(3), (1000, 3)),
    }
    np.testing.assert_equal(restored(state), state)
    assert (restored(scipy.sparse.eye_array(4, format="csr")).toarray() == np.eye(4)).all()
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    assert restored(frame).equals(frame)


def test_a_column_is_stored_without_its_matrix_and_keeps_its_strides():
    for view in (np.arange(6000.0).reshape(20, 300)[::-1, 7], np.arange(600).reshape(20, 30)[::-3, ::4].T):
        assert sum(map(len, snapshot.take(view, Codec({})).spans)) == view.nbytes
        copy = restored(restored(view))
        assert (copy.tolist(), copy.strides) == (view.tolist(), view.strides)
