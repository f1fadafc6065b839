"""Numbers the distinct keys of a map's window, so that grouping is a sort of integers."""

from collections import defaultdict
from contextlib import suppress
from itertools import islice
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from newt_yarn.mapreduce import keys, tables, values

from .key_columns import KeyColumns, key_columns
from .sorting import bytes_order

Codes = NDArray[np.int32]

_ENTRY_BYTES = 128
"""What a distinct key takes besides its contents, in a hash table and while it is sorted and partitioned."""


class Coder(Protocol):
    weight: int
    """An upper estimate of the memory that the keys need. `settle` may lower it."""

    def add(self, more: list[Any]) -> bool:
        """False, with nothing added, if this coder cannot take such keys."""

    def settle(self) -> Codes:
        """The codes of the keys that were added since the last call."""

    def __len__(self) -> int:
        """How many distinct keys are settled."""

    def keys(self, codes: NDArray[Any]) -> list[Any]:
        """Normal keys."""

    def order(self) -> NDArray[Any]:
        """All codes, in the order of their keys."""


class TextCoder:
    """For keys that are all str or all bytes. Arrow's hash table misses the cache far less than a large dict.

    A str is held as UTF-8. Each key has a NUL after it, which keeps the order and lets one call join or split them all.
    """

    def __init__(self) -> None:
        self.weight = 0
        self._distinct = pa.nulls(0, pa.large_binary())
        self._pending: list[tables.Array] = []
        self._are_bytes = False

    def add(self, more: list[Any]) -> bool:
        if not self.weight:
            self._are_bytes = type(more[0]) is bytes
        if (data := self._joined(more)) is None:
            return False
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
        if len(ends) != len(more):
            return False
        offsets = np.zeros(len(more) + 1, np.int64)
        np.add(ends, 1, out=offsets[1:])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        self._pending.append(pa.Array.from_buffers(pa.large_binary(), len(more), buffers))
        self.weight += self._weigh(len(more), len(data))
        return True

    def settle(self) -> Codes:
        if not self._pending:
            return np.zeros(0, np.int32)
        known = len(self)
        coded = pa.chunked_array([self._distinct, *self._pending]).dictionary_encode().chunks
        self._distinct, self._pending = coded[0].dictionary, []
        self.weight = self._weigh(len(self), len(tables.contents(self._distinct)[1]))
        return np.concatenate([tables.to_numpy(chunk.indices, np.int32) for chunk in coded])[known:]

    def __len__(self) -> int:
        return len(self._distinct)

    def keys(self, codes: NDArray[Any]) -> list[Any]:
        data = tables.contents(self._distinct.take(tables.from_numpy(codes)))[1]
        found = bytes(data).split(b"\0") if self._are_bytes else str(data, errors="surrogatepass").split("\0")
        found.pop()
        return found

    def order(self) -> NDArray[Any]:
        return bytes_order(self._distinct)

    def _joined(self, more: list[Any]) -> bytes | None:
        if self._are_bytes:  # `join` would take any buffer, a NumPy number included
            return b"\0".join([*more, b""]) if set(map(type, more)) == {bytes} else None
        try:
            return "\0".join([*more, ""]).encode(errors="surrogatepass")
        except TypeError:
            return None

    @staticmethod
    def _weigh(count: int, size: int) -> int:
        return count * _ENTRY_BYTES + 3 * size


class AnyCoder:
    def __init__(self, known: list[Any]) -> None:
        """`known` are distinct normal keys, which keep their places as their codes."""
        self.weight = 0
        self._distinct: list[Any] = []
        self._pending: list[Codes] = []
        self._columns: KeyColumns | None = None
        self._codes: defaultdict[Any, int] = defaultdict()
        self._codes.default_factory = self._codes.__len__
        self.add(known)
        self.settle()

    def add(self, more: list[Any]) -> bool:
        # Only new keys are looked at: one that is found equals a normal key already.
        codes = None
        with suppress(TypeError):
            codes = np.fromiter(map(self._codes.__getitem__, more), np.int32, len(more))
        new = self._new_keys()
        if codes is None or not keys.are_plain(new):
            for _ in new:
                self._codes.popitem()
            codes = np.fromiter(map(self._codes.__getitem__, map(keys.normal, more)), np.int32, len(more))
            new = self._new_keys()
        self._distinct += new
        self._columns = None if new else self._columns
        self._pending.append(codes)
        self.weight += _ENTRY_BYTES * len(new) + values.weigh(new)
        return True

    def settle(self) -> Codes:
        pending, self._pending = self._pending, []
        return np.concatenate([np.zeros(0, np.int32), *pending])

    def __len__(self) -> int:
        return len(self._distinct)

    def keys(self, codes: NDArray[Any]) -> list[Any]:
        return self._as_columns().take(codes)

    def order(self) -> NDArray[Any]:
        return self._as_columns().order()

    def __del__(self) -> None:
        self._codes.default_factory = None  # the cycle would keep every key until a full collection

    def _as_columns(self) -> KeyColumns:
        self._columns = self._columns or key_columns(self._distinct)
        return self._columns

    def _new_keys(self) -> list[Any]:
        return list(islice(reversed(self._codes), len(self._codes) - len(self._distinct)))[::-1]
