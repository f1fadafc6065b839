"""Normal keys as columns of numbers, which sort in the keys' own order many times faster than Python objects do.

Keys that are taken from here are made anew, side by side in memory, so later passes over them seldom miss the cache.
"""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from newt_yarn.mapreduce import keys

_MOST_MEMBERS = 16
_EXACT_BELOW = 2**53


class KeyColumns(NamedTuple):
    columns: list[NDArray[Any]]
    """The most significant first."""
    take: Callable[[NDArray[Any]], list[Any]]
    """The keys at some places."""

    def order(self) -> NDArray[Any]:
        """Of distinct keys."""
        return np.lexsort(self.columns[::-1]) if len(self.columns) > 1 else np.argsort(self.columns[0])


def key_columns(found: list[Any]) -> KeyColumns:
    kinds = set(map(type, found))
    if kinds == {int}:
        with suppress(OverflowError):
            numbers = np.fromiter(found, np.int64, len(found))
            return KeyColumns([numbers], lambda places: numbers[places].tolist())
    if float in kinds and kinds <= {int, float}:
        with suppress(OverflowError):
            rounded = np.fromiter(found, np.float64, len(found))
            if not (np.abs(rounded) >= _EXACT_BELOW).any():  # NumPy too sorts NaN after all numbers
                return KeyColumns([rounded], lambda places: list(map(found.__getitem__, places.tolist())))
    if kinds == {tuple} and 0 < len(found[0]) <= _MOST_MEMBERS and len(set(map(len, found))) == 1:
        members = [key_columns(list(map(itemgetter(place), found))) for place in range(len(found[0]))]
        return KeyColumns(
            [column for member in members for column in member.columns],
            lambda places: list(zip(*(member.take(places) for member in members), strict=True)),
        )
    distinct = keys.ordered(list(dict.fromkeys(found)))
    ranks = np.fromiter(map(dict(zip(distinct, count())).__getitem__, found), np.int64, len(found))
    return KeyColumns([ranks], lambda places: list(map(distinct.__getitem__, ranks[places].tolist())))
