"""Columns of vertex ids: NumPy integers while every id is a plain integer, and otherwise Arrow text.

Arrow's own conversions to and from NumPy import pandas if it is installed, which takes longer than
a million edges do. These go through buffers.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.signedinteger[Any]]
Ids: TypeAlias = Any

_NO_PLAIN_INTEGER = r"[^-0-9]|^0.|^-0"
_TABLE_SLOTS_PER_ID = 4
_IDS_THAT_REPAY_AN_IMPORT = 100_000


def is_text(ids: Ids) -> bool:
    return not isinstance(ids, np.ndarray)


def to_arrow(column: Any) -> Any:
    if is_text(column):
        return column
    numbers = np.ascontiguousarray(column)
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, pa.py_buffer(numbers)])


def _view(numbers: Any) -> NDArray[Any]:
    return np.from_dlpack(numbers)


def as_text(ids: Ids) -> Ids:
    return to_arrow(ids).cast(pa.large_string())


def from_arrow(column: Any) -> Ids:
    """Text is taken as integers only if writing them gives it back, so 7 and 007 stay two vertices."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if column.type != pa.int64():
        column = column.cast(pa.large_string())
        if any_matches(column[:100], _NO_PLAIN_INTEGER) or any_matches(column, _NO_PLAIN_INTEGER):
            return column
        try:
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:  # past 64 bits, or with a dash inside
            return column
    return narrowed(_view(column)) if len(column) else np.empty(0, np.int32)


def from_strings(ids: list[str]) -> Ids:
    encoded = [one.encode() for one in ids]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return from_arrow(pa.Array.from_buffers(pa.large_string(), len(ids), buffers))


def any_matches(text: Any, pattern: str) -> bool:
    import pyarrow.compute as pc

    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def narrowed(numbers: Integers) -> Integers:
    """A copy, in 32 bits if they fit: most of the work is moving them."""
    fits = not len(numbers) or (numbers.min() >= -(2**31) and numbers.max() < 2**31)
    return numbers.astype(np.int32 if fits else np.int64)


def joined(parts: Sequence[Ids]) -> Ids:
    if any(map(is_text, parts)):
        return pa.concat_arrays([as_text(part) for part in parts])
    return np.concatenate([np.empty(0, np.int32), *parts])


def take(ids: Ids, places: Integers) -> Ids:
    return ids.take(to_arrow(places) if is_text(ids) else places)


def to_numpy(ids: Ids) -> NDArray[Any]:
    return np.array(ids.to_pylist(), object) if is_text(ids) else np.asarray(ids, np.int64)


def factorize(ids: Ids) -> tuple[Ids, Integers]:
    """The distinct ids in order, and the place of each id among them."""
    if not len(ids):
        return ids, np.empty(0, np.int32)
    if not is_text(ids):
        low, high = int(ids.min()), int(ids.max())
        low = 0 if 0 <= low <= high // 2 else low
        if high - low < min(_TABLE_SLOTS_PER_ID * len(ids), 2**31 - 1):
            return _factorize_by_table(ids - low if low else ids, low, high)
        if len(ids) < _IDS_THAT_REPAY_AN_IMPORT:
            return np.unique(ids, return_inverse=True)
    import pyarrow.compute as pc

    encoded = to_arrow(ids).dictionary_encode()
    order = _view(pc.sort_indices(encoded.dictionary)).astype(np.intp)
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    distinct = encoded.dictionary if is_text(ids) else _view(encoded.dictionary)
    return take(distinct, order), places[_view(encoded.indices)]


def _factorize_by_table(offsets: Integers, low: int, high: int) -> tuple[Integers, Integers]:
    """Ids that lie close together need no hashing."""
    present = np.zeros(high - low + 1, bool)
    present[offsets] = True
    places = np.cumsum(present, dtype=np.int32)
    places -= 1
    return narrowed(np.flatnonzero(present) + low), places[offsets]


def split(bounds: Ids, keys: Ids, *others: Ids) -> list[tuple[Ids, ...]]:
    """Deals rows into len(bounds) + 1 groups. Group i has the keys from bounds[i - 1] and below bounds[i]."""
    if not is_text(keys):
        return _bisect(bounds, (keys, *others))
    _, places = factorize(joined([bounds, keys]))
    return [group[1:] for group in _bisect(places[: len(bounds)], (places[len(bounds) :], keys, *others))]


def _bisect(bounds: Integers, columns: tuple[Ids, ...]) -> list[tuple[Ids, ...]]:
    if not len(bounds):
        return [columns]
    middle = len(bounds) // 2
    below = columns[0] < int(bounds[middle])
    groups = []
    for its_bounds, mask in ((bounds[:middle], below), (bounds[middle + 1 :], ~below)):
        rows = np.flatnonzero(mask)
        groups += _bisect(its_bounds, tuple(take(column, rows) for column in columns))
    return groups
