"""A rank's state as data alone, in bytes that are the same for equal replicas. Voted jobs checkpoint in this form.

Pickles of equal states differ, and loading one runs code. Here a state is a flat table of nodes, written in the
canonical encoding of MapReduce's values, and followed by the memory of its arrays. A node names others by their
place in the table, so shared and cyclic mutable objects come back as they were. Classes and functions are named,
and nothing is called to rebuild an object but its class's own `__setstate__`.
"""

import ast
import copyreg
import enum
import pathlib
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from types import BuiltinFunctionType, FunctionType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from newt_yarn.bsp.values import IMMUTABLE
from newt_yarn.mapreduce import values
from newt_yarn.shipping import snapshot
from newt_yarn.shipping.codec import Codec, global_generator

FORMAT = 1

_LEAVES = IMMUTABLE | {date, datetime, time, timedelta, Decimal, Fraction, UUID}
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter, defaultdict)}
_RANGES: dict[str, Any] = {"range": range, "slice": slice}
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")

Node = tuple[Any, ...]


class Canonical:
    """The form of a voted job's checkpoints, records and values."""

    voted = True
    refusal = "voted on, which takes data alone"

    def __init__(self, codec: Codec) -> None:
        self.codec = codec

    @snapshot.uncollected()
    def take(self, value: Any) -> snapshot.Snapshot:
        return self._take(value)

    @snapshot.uncollected()
    def restore(self, parts: Sequence[Any], others: dict[str, Any] | None = None) -> Any:
        return self._restore(parts[0], parts[1:], others or {})

    def record(self, value: Any) -> bytes:
        return values.encode([bytes(part) for part in self._take(value).parts])[0]

    def load_record(self, data: Any) -> Any:
        skeleton, *spans = values.decode(bytes(data))[0]
        return self._restore(skeleton, list(map(bytearray, spans)), {})

    def _take(self, value: Any) -> snapshot.Snapshot:
        writer = _Writer(self.codec)
        root = writer.add(value)
        spans, layouts = snapshot.lay_out(writer.arrays)
        described = [
            repr((span, offset, shape, strides, dtype if type(dtype) is str else dtype_to_descr(dtype), writeable))
            for span, offset, shape, strides, dtype, writeable in layouts
        ]
        return snapshot.Snapshot(values.encode([FORMAT, root], writer.nodes, described)[0], spans, writer.arrays)

    def _restore(self, skeleton: Any, spans: Sequence[Any], others: dict[str, Any]) -> Any:
        (_, root), nodes, layouts = values.decode(bytes(skeleton))
        return _Reader(self.codec, nodes, layouts, spans, others).get(root)


class _Writer:
    def __init__(self, codec: Codec) -> None:
        self.nodes: list[Node] = []
        self.arrays: list[Any] = []
        self._codec = codec
        self._seen: dict[int, tuple[int, object]] = {}
        self._plain_classes: set[type] = set()

    def add(self, value: Any) -> int:
        """Whether two immutable values are one object is an accident, so only mutable ones are shared."""
        place = len(self.nodes)
        if type(value) in IMMUTABLE:
            self.nodes.append(("leaf", value))
            return place
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self.nodes.append(())
        if type(value) not in _LEAVES and not isinstance(value, _UNSHARED):
            self._seen[id(value)] = place, value
        self.nodes[place] = self._node(value)
        return place

    def _members(self, members: Iterable[Any]) -> Node:
        listed = list(members)
        kinds, first = set(map(type, listed)), len(self.nodes)
        if kinds <= IMMUTABLE:
            return True, listed
        if kinds == {tuple} and IMMUTABLE.issuperset(map(type, chain.from_iterable(listed))):  # as `add` would, faster
            self.nodes += [("collection", "tuple", None, True, [*member]) for member in listed]
            return False, list(range(first, len(self.nodes)))
        return False, list(map(self.add, listed))

    def _node(self, value: Any) -> Node:
        kind = type(value)
        if kind is np.ndarray:
            return self._array_node(value)
        if kind in self._plain_classes:
            return self._object_node(value)
        name = kind.__name__
        if kind in (datetime, time) and type(value.tzinfo) is not timezone and (value.tzinfo or value.fold):
            if value.tzinfo and type(value.tzinfo) is not ZoneInfo:
                raise TypeError(f"the time zone {value.tzinfo!r} is neither a ZoneInfo nor a fixed offset")
            return "local time", value.replace(tzinfo=None), value.tzinfo and value.tzinfo.key, value.fold
        if kind in _LEAVES:
            return "leaf", value
        if kind is bytearray:
            return "bytearray", bytes(value)
        if _COLLECTIONS.get(name) is kind:
            members = sorted(value, key=self._sort_key) if kind in (set, frozenset) else value
            return "collection", name, getattr(value, "maxlen", None), *self._members(members)
        if _MAPPINGS.get(name) is kind:
            factory = self.add(getattr(value, "default_factory", None))
            return "mapping", name, factory, *self._members(value), *self._members(value.values())
        if _RANGES.get(name) is kind:
            return "range", name, self.add((value.start, value.stop, value.step))
        if kind is snapshot.Outside:
            return "outside", value.name
        if isinstance(value, type | FunctionType | BuiltinFunctionType | np.ufunc):
            return "name", *self._name_of(value)
        if shared := global_generator(value):
            return "name", *shared
        if isinstance(value, pathlib.PurePath):
            return "path", str(value)
        if isinstance(value, enum.Enum):
            return "enum", self.add(kind), self.add(value.value)
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return "named tuple", self.add(kind), self.add(tuple(value))
        return self._numpy_node(value) or self._arrow_node(value) or self._object_node(value)

    def _sort_key(self, member: Any) -> bytes:
        return Canonical(self._codec).record(member)

    def _name_of(self, found: Any) -> tuple[str, str]:
        name = self._codec.names.get(id(found)) or (
            getattr(found, "__module__", "numpy"),
            getattr(found, "__qualname__", found.__name__),
        )
        try:
            if self._codec.find(*name) is found:
                return name
        except (AttributeError, ImportError, ValueError):
            pass
        raise TypeError(f"{name[1]} has no name by which another process could find it")

    def _array_node(self, value: Any) -> Node:
        if value.dtype.kind == "O":
            return "objects", value.shape, *self._members(value.flat)
        if not snapshot.is_plain_memory(value.dtype) or value.dtype.char in "gG":
            raise TypeError(f"arrays of {value.dtype} have no canonical bytes")
        if not value.size:
            return "empty", value.shape, repr(dtype_to_descr(value.dtype))
        self.arrays.append(value)
        return "array", len(self.arrays) - 1

    def _numpy_node(self, value: Any) -> Node | None:
        if isinstance(value, np.generic):
            return "scalar", repr(dtype_to_descr(value.dtype)), value.tobytes()
        if isinstance(value, np.dtype):
            return "dtype", repr(dtype_to_descr(value))
        if type(value) is np.random.Generator:
            seeds = getattr(value.bit_generator.seed_seq, "state", None)
            return "generator", self.add(value.bit_generator.state), self.add(seeds)
        if type(value) is np.random.RandomState:
            return "legacy generator", self.add(value.get_state(legacy=False))
        return ("random", self.add(value.getstate())) if type(value) is random.Random else None

    def _arrow_node(self, value: Any) -> Node | None:
        arrow = sys.modules.get("pyarrow")
        if arrow is None or not isinstance(value, arrow.Table | arrow.RecordBatch | arrow.ChunkedArray | arrow.Array):
            return None
        from newt_yarn.mapreduce import tables

        form = next(
            name
            for name in ("Table", "RecordBatch", "ChunkedArray", "Array")
            if isinstance(value, getattr(arrow, name))
        )
        table = arrow.table({"": value}) if "Array" in form else arrow.table(value)
        return "arrow", form, tables.schema_bytes(table.schema), tables.encode(tables.plain(table))

    def _object_node(self, value: Any) -> Node:
        """Dataclasses, SciPy's sparse matrices, and any other class whose instances are only their attributes."""
        match value.__reduce_ex__(2):
            case (maker, (kind,), state, None, None) if maker is copyreg.__newobj__:  # type: ignore[attr-defined]
                self._plain_classes.add(type(value))
                # The state may be the object's own dict or a copy of it, which must make no difference.
                return "object", self.add(kind), self.add(dict(state) if type(state) is dict else state)
        raise TypeError(f"a {type(value).__name__} is more than its attributes")


_UNSHARED = (tuple, frozenset, range, slice, np.generic, np.dtype, pathlib.PurePath)


class _Reader:
    def __init__(
        self, codec: Codec, nodes: list[Node], layouts: list[str], spans: Sequence[Any], others: dict[str, Any]
    ):
        self._codec = codec
        self._nodes = nodes
        self._layouts = layouts
        self._spans = spans
        self._others = others
        self._built: dict[int, Any] = {}

    def get(self, place: int) -> Any:
        if place not in self._built:
            self._built[place] = self._build(place)
        return self._built[place]

    def _members(self, plain: bool, members: list[Any]) -> Iterable[Any]:
        return members if plain else map(self.get, members)

    def _build(self, place: int) -> Any:
        """A mutable object is noted before it is filled, since its members may lead back to it."""
        match self._nodes[place]:
            case "leaf", value:
                return value
            case "local time", naive, zone, fold:
                return naive.replace(tzinfo=zone and ZoneInfo(zone), fold=fold)
            case "bytearray", data:
                return bytearray(data)
            case "collection", "list" | "deque" as name, most, plain, members:
                built = self._built[place] = [] if name == "list" else deque[Any](maxlen=most)
                built.extend(self._members(plain, members))
                return built
            case "collection", name, _, plain, members:
                return _COLLECTIONS[name](self._members(plain, members))
            case "mapping", name, factory, plain_keys, keys, plain, members:
                mapping = self._built[place] = (
                    defaultdict(self.get(factory)) if name == "defaultdict" else _MAPPINGS[name]()
                )
                for key, member in zip(self._members(plain_keys, keys), self._members(plain, members), strict=True):
                    mapping[key] = member
                return mapping
            case "range", name, bounds:
                return _RANGES[name](*self.get(bounds))
            case "outside", name:
                return self._others[name]
            case "name", module, name:
                return self._codec.find(module, name)
            case "path", text:
                return pathlib.Path(text)
            case "enum", kind, value:
                return self.get(kind)(self.get(value))
            case "named tuple", kind, members:
                return tuple.__new__(self.get(kind), self.get(members))
            case "object", kind, state:
                instance = self._built[place] = object.__new__(self.get(kind))
                _set_state(instance, self.get(state))
                return instance
            case "arrow", form, schema, data:
                return _arrow(form, schema, data)
        return self._numpy(self._nodes[place])

    def _numpy(self, node: Node) -> Any:
        match node:
            case "array", index:
                span, offset, rest = self._layouts[index][1:-1].split(", ", 2)
                shape, strides, descr, writeable = _literal(rest)
                layout = int(span), int(offset), shape, strides, descr_to_dtype(descr), writeable
                return snapshot.array_in(self._spans, layout)
            case "objects", shape, plain, members:
                return np.fromiter(self._members(plain, members), object, len(members)).reshape(shape)
            case "empty", shape, descr:
                return np.empty(shape, _dtype(descr))
            case "scalar", descr, data:
                return np.ndarray((), _dtype(descr), bytearray(data))[()]
            case "dtype", descr:
                return _dtype(descr)
            case "generator", state, seeds:
                sequence = self.get(seeds) and np.random.SeedSequence(**self.get(seeds))
                return np.random.Generator(_bit_generator(self.get(state), sequence))
            case "legacy generator", state:
                legacy = np.random.RandomState(_bit_generator(self.get(state), None))
                legacy.set_state(self.get(state))
                return legacy
            case "random", state:
                (generator := random.Random()).setstate(self.get(state))
                return generator
        raise ValueError(f"a state holds a node of the unknown kind {node[0]!r}")


_literal = lru_cache(ast.literal_eval)


def _dtype(descr: str) -> Any:
    return descr_to_dtype(_literal(descr))


def _bit_generator(state: dict[str, Any], seeds: Any) -> Any:
    generator = getattr(np.random, _BIT_GENERATORS[_BIT_GENERATORS.index(state["bit_generator"])])(seeds)
    generator.state = state
    return generator


def _set_state(instance: Any, state: Any) -> None:
    if state is not None and hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        vars(instance).update(attributes)
    for name, value in (slots or {}).items():
        object.__setattr__(instance, name, value)


def _arrow(form: str, schema: bytes, data: bytes) -> Any:
    import pyarrow

    from newt_yarn.mapreduce import tables

    table = tables.decode(data).cast(tables.read_schema(schema))
    if form == "RecordBatch":
        return pyarrow.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
    return table if form == "Table" else table[0] if form == "ChunkedArray" else table[0].combine_chunks()
