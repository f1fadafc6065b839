"""An object graph as a pickled skeleton and the memory of its arrays.

Pickle turns a view into a copy, so after a restore a write to `inner = grid[1:-1]` would no longer
reach `grid`, and a strided sum would round differently. A snapshot keeps what arrays share, their
strides and their write flags.
"""

import gc
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from newt_yarn.errors import ProgramError
from newt_yarn.shipping.codec import Codec, Reducer

Bytes = NDArray[np.uint8]

_BYTE = np.dtype(np.uint8)


class Snapshot(NamedTuple):
    skeleton: bytes
    spans: list[Bytes]
    """As a rule views of live memory, not copies."""
    arrays: list[NDArray[Any]]

    @property
    def parts(self) -> list[Any]:
        return [self.skeleton, *self.spans]


def array(index: int) -> object:
    """Stands in a skeleton for an array. `restore` replaces it."""
    raise pickle.UnpicklingError("a snapshot's skeleton cannot be loaded alone")


def outside(name: str) -> object:
    """Stands in a skeleton for an object that is stored elsewhere. `restore` replaces it."""
    raise pickle.UnpicklingError("a snapshot's skeleton cannot be loaded alone")


class Outside(NamedTuple):
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return outside, (self.name,)


@contextmanager
def uncollected() -> Iterator[None]:
    """For making many objects that all stay alive. The collector would walk the whole heap again and again."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@uncollected()
def take(value: Any, codec: Codec, observer: Reducer | None = None) -> Snapshot:
    arrays: list[NDArray[Any]] = []

    def set_aside(found: Any) -> Any:
        if type(found) is np.ndarray and found.size and is_plain_memory(found.dtype):
            arrays.append(found)
            return array, (len(arrays) - 1,)
        return observer(found) if observer else NotImplemented

    graph = codec.dumps(value, reducer=set_aside)
    spans, layouts = lay_out(arrays, without_gaps=True)
    return Snapshot(pickle.dumps((graph, layouts), 5), spans, arrays)


@uncollected()
def restore(parts: Sequence[Any], codec: Codec, others: dict[str, Any] | None = None) -> Any:
    """The value that `take` was given. Its arrays live in `parts`."""
    (graph, layouts), spans = pickle.loads(parts[0]), parts[1:]

    def build(index: int) -> NDArray[Any]:
        return array_in(spans, layouts[index])

    names = {(__name__, array.__name__): build, (__name__, outside.__name__): (others or {}).__getitem__}
    return codec.loads(graph, names=names)


def array_in(spans: Sequence[Any], layout: tuple[Any, ...]) -> NDArray[Any]:
    span, offset, shape, strides, dtype, writeable = layout
    if offset is None:  # stored without its gaps
        reaches = [stride * (length - 1) for length, stride in zip(shape, strides, strict=True)]
        memory = np.zeros(sum(map(abs, reaches)) + np.dtype(dtype).itemsize, np.uint8)
        built: NDArray[Any] = np.ndarray(shape, dtype, memory, -sum(min(0, reach) for reach in reaches), strides)
        built[...] = np.ndarray(shape, dtype, spans[span])
    else:
        built = np.ndarray(shape, dtype, spans[span], offset, strides)
    built.flags.writeable = writeable
    return built


class Form(Protocol):
    """How a job's states, values and records are stored."""

    codec: Codec
    voted: bool
    refusal: str
    """Completes "it cannot be ..." for something that the form cannot hold."""

    def take(self, value: Any) -> Snapshot: ...
    def restore(self, parts: Sequence[Any], others: dict[str, Any] | None = None) -> Any: ...
    def record(self, value: Any) -> bytes: ...


class Pickled:
    voted = False
    refusal = "pickled, so it cannot be checkpointed"

    def __init__(self, codec: Codec, observer: Reducer | None = None) -> None:
        self.codec = codec
        self._observer = observer

    def take(self, value: Any) -> Snapshot:
        return take(value, self.codec, self._observer)

    def restore(self, parts: Sequence[Any], others: dict[str, Any] | None = None) -> Any:
        return restore(parts, self.codec, others)

    def record(self, value: Any) -> bytes:
        return self.codec.dumps_quickly(value)


def take_naming(owner: str, attributes: dict[str, Any], value: Any, form: Form) -> Snapshot:
    """Takes a value that holds a program's attributes. A failure names the one to blame."""
    try:
        return form.take(value)
    except Exception as error:
        for name, attribute in attributes.items():
            try:
                form.take(attribute)
            except Exception as cause:
                raise ProgramError(
                    f"{owner}.{name} cannot be {form.refusal}: {cause}. "
                    "Keep it in a local variable, or leave it out in __getstate__."
                ) from None
        raise ProgramError(f"{owner}, or a message to it, cannot be {form.refusal}: {error}") from None


def root_of(view: NDArray[Any]) -> NDArray[Any]:
    """The outermost array that holds this one's memory."""
    root, base = view, view.base
    while base is not None:
        if isinstance(base, np.ndarray):
            root = base
        base = getattr(base, "base", None)  # stride tricks put an object of their own in the chain
    return root


def owner_of(view: NDArray[Any]) -> object:
    """Whatever holds an array's memory: an array, or a buffer such as a bytearray."""
    root = root_of(view)
    return root if root.base is None else getattr(root.base, "obj", root.base)


def is_plain_memory(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufcmMSUV" and not dtype.hasobject and dtype.itemsize > 0


class _Memory:
    """A range of addresses inside arrays that this object keeps alive."""

    def __init__(self, start: int, stop: int, owners: list[NDArray[Any]]) -> None:
        self.owners = owners
        self.__array_interface__ = {"data": (start, True), "shape": (stop - start,), "typestr": "|u1", "version": 3}


def lay_out(arrays: list[NDArray[Any]], *, without_gaps: bool = False) -> tuple[list[Bytes], list[tuple[Any, ...]]]:
    """One span for each run of overlapping arrays, and where each array lies in its span.

    With `without_gaps`, a lone view that is mostly gaps, such as a column, is copied and has no offset.
    """
    families: dict[int, list[int]] = {}
    for index, found in enumerate(arrays):
        families.setdefault(id(found if found.base is None else owner_of(found)), []).append(index)
    runs: dict[int, tuple[int, int, list[int]]] = {}
    for family in families.values():
        if len(family) == 1 and arrays[family[0]].flags.c_contiguous:
            runs[family[0]] = 0, 0, family
        else:
            runs |= {min(run[2]): run for run in _overlaps(arrays, family)}
    spans: list[Bytes] = []
    layouts: list[tuple[Any, ...]] = [()] * len(arrays)
    for first in sorted(runs):  # an order that no address affects
        start, stop, members = runs[first]
        thin = without_gaps and len(members) == 1 and 2 * arrays[first].nbytes <= stop - start
        for index in members:
            found = arrays[index]
            offset = None if thin else found.ctypes.data - start if stop else 0
            # By name if that says it all: an unpickled dtype is a copy, which keeps NumPy off its fast loops.
            dtype = _name(found.dtype) if found.dtype.kind in "biufc" and not found.dtype.metadata else found.dtype
            layouts[index] = (len(spans), offset, found.shape, found.strides, dtype, found.flags.writeable)
        if stop and not thin:
            spans.append(np.asarray(_Memory(start, stop, [arrays[index] for index in members])))
        else:
            spans.append(arrays[first].ravel().view(_BYTE))
    return spans, layouts


@cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.str


def _overlaps(arrays: list[NDArray[Any]], family: list[int]) -> list[tuple[int, int, list[int]]]:
    runs: list[tuple[int, int, list[int]]] = []
    for (start, stop), index in sorted((byte_bounds(arrays[index]), index) for index in family):
        if runs and start < runs[-1][1]:
            first, last, members = runs[-1]
            members.append(index)
            runs[-1] = (first, max(last, stop), members)
        else:
            runs.append((start, stop, [index]))
    return runs
