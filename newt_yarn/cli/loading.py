"""From FILE.py:Class and NAME=VALUE to an instance."""

import importlib.util
import inspect
import os
import sys
import traceback
import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import msgspec

from newt_yarn import running
from newt_yarn.errors import InputError, NewtError, ProgramError


def load_class(target: str) -> Any:
    where, _, name = target.rpartition(":")
    if not where or not name:
        raise InputError(f"{target!r} should be FILE.py:Class, or module:Class")
    is_file = where.endswith(".py") or "/" in where
    if is_file and not Path(where).is_file():
        raise InputError(f"{where} does not exist")
    if not is_file:
        sys.path.append(os.getcwd())
    with _users_traceback(), _starting_no_jobs():
        module = _import_file(Path(where).absolute()) if is_file else import_module(where)
    kind = getattr(module, name, None)
    if not isinstance(kind, type):
        own = [
            key
            for key, found in vars(module).items()
            if isinstance(found, type) and found.__module__ == module.__name__
        ]
        raise InputError(f"{where} has no class {name!r}; it defines {', '.join(own) or 'none'}")
    return kind


def instantiate(kind: Any, arguments: Sequence[str]) -> Any:
    signature = inspect.signature(kind)
    with suppress(Exception):  # annotations may name what only a type checker can see
        signature = inspect.signature(kind, eval_str=True)
    values = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        if not equals:
            raise InputError(f"--arg {argument} should be NAME=VALUE")
        name = name.replace("-", "_")
        values[name] = _convert(name, text, signature.parameters.get(name))
    try:
        signature.bind_partial(**values)
        signature.bind(**values)
    except TypeError as error:
        raise InputError(f"{kind.__name__}({', '.join(signature.parameters)}): {error}; use --arg NAME=VALUE") from None
    with _users_traceback():
        return kind(**values)


def _convert(name: str, text: str, parameter: inspect.Parameter | None) -> Any:
    """Without an annotation the default's type is used, and without either, JSON or else the text itself."""
    wanted: Any = Any
    if parameter and parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, str):
        wanted = parameter.annotation
    elif parameter and parameter.default is not None and parameter.default is not parameter.empty:
        wanted = type(parameter.default)
    alternatives = typing.get_args(wanted) if type(None) in typing.get_args(wanted) else (wanted,)
    if str in alternatives or bytes in alternatives:
        return text if str in alternatives else os.fsencode(text)
    items = text.split(",")
    parsed = [next(_parsed(item), item) for item in items]
    for reading in (*_parsed(text), text, parsed, items):
        with suppress(msgspec.ValidationError, TypeError, ValueError):
            if wanted is not Any and "ndarray" in repr(wanted):
                return _array(reading)
            return msgspec.convert(reading, wanted, strict=False, dec_hook=_custom)
    raise InputError(f"--arg {name}={text} is not a valid {getattr(wanted, '__name__', wanted)}")


def _custom(kind: Any, value: Any) -> Any:
    """A type that msgspec does not know, such as a path, takes the text."""
    return kind(value) if isinstance(value, str) else _refuse()


def _array(reading: Any) -> Any:
    import numpy as np

    array = np.array(reading, ndmin=1)
    return array if array.dtype.kind in "biuf" else _refuse()


def _refuse() -> NoReturn:
    raise TypeError


def _parsed(text: str) -> Iterator[Any]:
    words = {"none": None, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
    if text.lower() in words:
        yield words[text.lower()]
    for parse in (int, float, msgspec.json.decode):
        with suppress(ValueError):
            yield parse(text)


def _import_file(path: Path) -> ModuleType:
    """Under its own name, so that it travels as a module; but never in place of an installed one."""
    name = path.stem.replace(".", "_")
    taken = importlib.util.find_spec(name) if name != "__main__" else None
    if name == "__main__" or (taken and taken.origin != str(path)):
        name = f"newt_main_{name}"
        sys.path.append(str(path.parent))
    else:
        sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def _starting_no_jobs() -> Iterator[None]:
    """An unguarded `newt.run` would run the whole job here, before the one that was asked for."""
    before, running.in_container = running.in_container, True
    try:
        yield
    finally:
        running.in_container = before


@contextmanager
def _users_traceback() -> Iterator[None]:
    try:
        yield
    except NewtError:
        raise
    except Exception as error:
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [f for f in shown.stack if f.filename != __file__ and "importlib" not in f.filename]
        raise ProgramError("".join(shown.format()).rstrip()) from None
