"""Making a constant read-only, so that it can be checkpointed without a copy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from newt_yarn.shipping import snapshot
from newt_yarn.shipping.codec import Codec


def freeze(constants: list[Any], others: list[NDArray[Any]], codec: Codec) -> None:
    """Freezes the arrays in the constants, and those among the others through which they could be written.

    SciPy sorts a sparse matrix in place when it first needs to, so an unsorted one stays writable, and is copied.
    """
    unsorted: set[int] = set()

    def note_unsorted(found: Any) -> Any:
        if type(found).__module__.startswith("scipy.sparse") and not getattr(found, "has_canonical_format", True):
            unsorted.update(map(id, vars(found).values()))
        return NotImplemented

    frozen: dict[int, list[NDArray[Any]]] = {}
    for array in snapshot.take(constants, codec, note_unsorted).arrays:
        if id(array) not in unsorted:
            array.flags.writeable = snapshot.root_of(array).flags.writeable = False
            frozen.setdefault(id(snapshot.owner_of(array)), []).append(array)
    for array in others:
        if any(np.may_share_memory(array, one) for one in frozen.get(id(snapshot.owner_of(array)), ())):
            array.flags.writeable = False
