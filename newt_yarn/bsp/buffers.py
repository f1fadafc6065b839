"""Large buffers, reused: a copy into fresh memory is ten times slower, because it faults on every page."""

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Allocator = Callable[[int], NDArray[np.uint8]]

_POOLED_BYTES = 1 << 20
_IDLE_BLOCKS = 8

_idle: deque[NDArray[np.uint8]] = deque(maxlen=_IDLE_BLOCKS)


def allocate(size: int) -> NDArray[np.uint8]:
    """Uninitialised bytes. They return to the pool when the last view of them is gone."""
    if size < _POOLED_BYTES:
        return np.empty(size, np.uint8)
    block = _take(size)
    # Going through a memoryview makes `lease`, not `block`, the base of every later view.
    lease = np.frombuffer(block.data[:size], np.uint8)
    weakref.finalize(lease, _idle.append, block).atexit = False
    return lease


def _take(size: int) -> NDArray[np.uint8]:
    for _ in range(len(_idle)):
        block = _idle.popleft()
        if size <= block.size <= 2 * size:
            return block
        _idle.append(block)
    # Sizes have changed, so idle blocks would only hold memory that the job is charged for.
    while sum(idle.size for idle in tuple(_idle)) > 2 * size:
        _idle.popleft()
    return np.empty(size, np.uint8)


def copy(array: NDArray[Any], allocate: Allocator = allocate) -> NDArray[Any]:
    """A writable C-ordered copy."""
    if array.nbytes < _POOLED_BYTES:
        return array.copy()
    result = allocate(array.nbytes).view(array.dtype).reshape(array.shape)
    np.copyto(result, array)
    return result
