"""Refuses state that is kept in a program's class, as in `history = []`. A recovery would silently reset it."""

from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from typing import Any

import numpy as np

from newt_yarn.errors import ProgramError
from newt_yarn.shipping import snapshot
from newt_yarn.shipping.codec import Codec
from newt_yarn.storage import blobs

_DATA = {bool, int, float, complex, str, tuple, list, set, dict, bytearray}
_DATA |= {Counter, OrderedDict, defaultdict, deque, np.ndarray}


class ClassAttributes:
    """Only plain data is watched. Other objects fill caches of their own, and None stands for one yet to be made."""

    def __init__(self, kind: type, codec: Codec) -> None:
        self._codec = codec
        self._digests = {
            (base, name): self._digest(value)
            for base in kind.__mro__
            for name, value in vars(base).items()
            if type(value) in _DATA and not name.startswith("__")
        }

    def check(self) -> None:
        for (base, name), digest in self._digests.items():
            if self._digest(vars(base).get(name)) != digest:
                raise ProgramError(
                    f"a step has changed {base.__name__}.{name}, which belongs to the class and is in no checkpoint. "
                    f"Set self.{name} in __init__; or, if it is only a cache, keep it in a module global."
                )

    def _digest(self, value: Any) -> str | None:
        with suppress(RecursionError):
            return blobs.digest([self._codec.dumps(value, reducer=_stand_in)])
        return None


def _stand_in(found: Any) -> Any:
    """An array counts by its contents, and what is not plain data by its identity."""
    if type(found) is np.ndarray and snapshot.is_plain_memory(found.dtype):
        return str, (blobs.digest([found.ravel().view(np.uint8)]),)
    return NotImplemented if type(found) in _DATA or isinstance(found, type) else (int, (id(found),))
