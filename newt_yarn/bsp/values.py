"""Capturing a value at the moment it is sent.

An immutable scalar stands for itself. Anything else becomes a tuple, tagged with its form, that
shares no memory with the original and that plain pickle can carry.
"""

import pickle
from typing import Any

import numpy as np

from newt_yarn.bsp import buffers
from newt_yarn.shipping.codec import Codec

IMMUTABLE = frozenset({type(None), bool, int, float, complex, str, bytes})
NUMERIC_KINDS = "biufc"

_SMALL_ARRAY_BYTES = 4096
_SMALL_ARRAY, _ARRAY, _FLOAT64, _FLAT_TUPLE, _PICKLE, _CODEC = range(6)


def capture(value: Any, codec: Codec, allocate: buffers.Allocator = buffers.allocate) -> tuple[Any, ...]:
    """Captures a value whose type is not in `IMMUTABLE`."""
    kind = type(value)
    if kind is tuple and IMMUTABLE.issuperset(map(type, value)):
        return _FLAT_TUPLE, value
    if kind is np.ndarray and value.dtype.kind in NUMERIC_KINDS:
        if value.nbytes <= _SMALL_ARRAY_BYTES:
            return _SMALL_ARRAY, value.shape, value.dtype.str, value.tobytes()
        return _ARRAY, buffers.copy(value, allocate)
    if kind is np.float64:
        return _FLOAT64, float(value)
    views: list[pickle.PickleBuffer] = []
    try:
        form, data = _PICKLE, pickle.dumps(value, 5, buffer_callback=views.append)
    except (pickle.PicklingError, AttributeError):
        views.clear()
        form, data = _CODEC, codec.dumps(value, views.append)
    return form, data, views and [buffers.copy(np.frombuffer(view.raw(), np.uint8), allocate) for view in views]


def release(captured: tuple[Any, ...], codec: Codec) -> Any:
    """The value that `capture` was given."""
    form = captured[0]
    if form == _FLAT_TUPLE:
        return captured[1]
    if form == _ARRAY:  # an unpickled dtype is a copy, which keeps NumPy off its fast loops
        return captured[1].view(captured[1].dtype.str)
    if form == _SMALL_ARRAY:
        return np.ndarray(captured[1], captured[2], bytearray(captured[3]))
    if form == _PICKLE:
        return pickle.loads(captured[1], buffers=captured[2])
    if form == _FLOAT64:
        return np.float64(captured[1])
    return codec.loads(captured[1], captured[2])
