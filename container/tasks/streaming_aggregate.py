"""Hadoop's `-reducer aggregate`: a key such as `LongValueSum:word` says what to make of the values of `word`."""

import math
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce.jobs import Pairs
from newt_yarn.mapreduce.values import shown

_FUNCTIONS: dict[bytes, Callable[[Iterator[bytes]], bytes]] = {
    b"DoubleValueSum": lambda values: b"%r" % math.fsum(map(float, values)),
    b"LongValueMax": lambda values: b"%d" % max(map(int, values)),
    b"LongValueMin": lambda values: b"%d" % min(map(int, values)),
    b"LongValueSum": lambda values: b"%d" % sum(map(int, values)),
    b"StringValueMax": max,
    b"StringValueMin": min,
    b"UniqValueCount": lambda values: b"%d" % len(set(values)),
}


def aggregate(batches: Iterator[Pairs]) -> Iterator[Pairs]:
    pairs = (pair for batch in batches for pair in zip(*batch, strict=True))
    for key, group in groupby(pairs, itemgetter(0)):
        function, colon, name = key.partition(b":")
        try:
            if not colon or function not in _FUNCTIONS:
                raise ValueError(f"it must start with one of {b', '.join(_FUNCTIONS).decode()}, and a colon")
            result = _FUNCTIONS[function](map(itemgetter(1), group))
        except (ValueError, OverflowError) as error:
            raise ProgramError(f"aggregate of the key {shown(key.decode(errors='replace'))}: {error}") from None
        yield [name], [result]
