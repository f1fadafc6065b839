"""Pickling that refers to the job's own classes by name, even those that no import can find.

Classes from a script or notebook travel once, by value, in the job's code. Messages, checkpoints and
results only name them, so they stay small, and a checkpoint can be resumed under corrected code.
"""

import functools
import io
import pickle
import pkgutil
import sys
from collections.abc import Callable, Iterable
from typing import Any

import cloudpickle

Name = tuple[str, str]
"""A module and a qualified name."""

_GLOBAL_GENERATORS = {"RandomState": ("numpy.random.mtrand", "_rand"), "Random": ("random", "_inst")}
_CachedFunction = type(functools.cache(len))
_NAMING = pickle.STACK_GLOBAL[0]

BufferCallback = Callable[[pickle.PickleBuffer], object]
Reducer = Callable[[Any], Any]


def definition(module: str, name: str) -> object:
    """Stands in a pickle for one of the job's definitions. `Codec.loads` replaces it."""
    raise pickle.UnpicklingError(f"{module}.{name} can be loaded only with its job's code")


def is_importable(found: Any) -> bool:
    owner: Any = sys.modules.get(found.__module__) if found.__module__ != "__main__" else None
    for part in found.__qualname__.split("."):
        owner = getattr(owner, part, None)
    return owner is found


def global_generator(value: Any) -> Name | None:
    """SciPy's distributions hold the global generator. A copy of it would repeat the numbers that it gives."""
    name = _GLOBAL_GENERATORS.get(type(value).__name__)
    return name if name and getattr(sys.modules.get(name[0]), name[1], None) is value else None


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class Codec:
    def __init__(self, definitions: dict[Name, Any]) -> None:
        self.definitions = definitions
        self.names = {id(found): name for name, found in definitions.items()}

    def add_aliases(self, aliases: dict[Name, Any]) -> None:
        """Further names to understand when loading. They are never written."""
        self.definitions = aliases | self.definitions

    def find(self, module: str, name: str) -> Any:
        return self.definitions[module, name] if (module, name) in self.definitions else _imported(module, name)

    def dumps(self, value: Any, buffers: BufferCallback | None = None, reducer: Reducer | None = None) -> bytes:
        """Pickles a value. `reducer` sees each object first, and returns NotImplemented to pass."""
        file = io.BytesIO()
        _Pickler(file, self, buffers, reducer).dump(value)
        return file.getvalue()

    def dumps_quickly(self, value: Any) -> bytes:
        """The same as `dumps`, ten times faster for small ordinary values."""
        try:
            return pickle.dumps(value, 5)
        except (pickle.PicklingError, AttributeError):
            return self.dumps(value)

    def loads(self, data: Any, buffers: Iterable[Any] = (), names: dict[Name, Any] | None = None) -> Any:
        """Unpickles a value. `names` are looked up before the definitions and before any import."""
        known = self.definitions | names if names else self.definitions
        return _Unpickler(io.BytesIO(data), known, buffers).load()

    def loads_quickly(self, data: bytes) -> Any:
        """The same as `loads`, ten times faster for a small value that names no class."""
        return self.loads(data) if _NAMING in data else pickle.loads(data)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, codec: Codec, buffers: BufferCallback | None, reducer: Reducer | None) -> None:
        super().__init__(file, 5, buffers)
        self._names = codec.names
        self._reducer = reducer

    def reducer_override(self, value: Any) -> Any:
        if name := self._names.get(id(value)) or global_generator(value):
            return definition, name
        if self._reducer and (reduced := self._reducer(value)) is not NotImplemented:
            return reduced
        if type(value) is functools.cached_property:  # it holds a lock before Python 3.12
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if type(value) is _CachedFunction and not is_importable(value):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, names: dict[Name, Any], buffers: Iterable[Any]) -> None:
        super().__init__(file, buffers=buffers)
        self._names = names

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, definition.__name__):
            names = self._names  # not `self`: the cycle would keep the buffers alive
            return lambda *key: names[key] if key in names else _imported(*key)
        return self._names[module, name] if (module, name) in self._names else super().find_class(module, name)


def _imported(module: str, name: str) -> Any:
    return pkgutil.resolve_name(f"{module}:{name}")
