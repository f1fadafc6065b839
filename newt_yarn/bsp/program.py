"""A BSP program: a state, and a map from labels to functions."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, BinaryIO, ClassVar, NamedTuple, TypeVar, get_origin

from newt_yarn.errors import InputError, ProgramError

FIRST_LABEL = "start"

_T = TypeVar("_T")
_Step = TypeVar("_Step", bound=Callable[..., object])
_CONSTANT_MARK = "newt_yarn.Constant"

Constant = Annotated[_T, _CONSTANT_MARK]
"""Marks an attribute that is set once, is read-only after that step, and is checkpointed once."""


class Done(NamedTuple):
    value: Any
    summary: Any


def done(value: Any = None, *, summary: Any = None) -> Done:
    """What a step returns to finish its rank.

    `value` goes to `result.values`. `summary`, small and JSON-like, becomes the report's `result`
    in place of the values.
    """
    return Done(value, summary)


def step(function: _Step) -> _Step:
    """Makes a method a step, whose label is its name."""
    vars(function)["_newt_step"] = True
    return function


def _is_constant(annotation: object) -> bool:
    if isinstance(annotation, str):
        return re.match(r"['\"]?(\w+\.)*Constant\b", annotation) is not None
    return get_origin(annotation) is Annotated and _CONSTANT_MARK in getattr(annotation, "__metadata__", ())


class Program:
    """Subclass this. The instance is the state; every rank starts from a copy, at the step `start`."""

    _newt_constants: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        own = {name for name, kind in cls.__annotations__.items() if _is_constant(kind)}
        cls._newt_constants = frozenset(own.union(*(getattr(b, "_newt_constants", ()) for b in cls.__bases__)))
        if cls._newt_constants and cls.__setattr__ is object.__setattr__:
            cls.__setattr__ = _set_constants_once  # type: ignore[method-assign, assignment]

    @classmethod
    def write_output(cls, values: Sequence[Any], file: BinaryIO, name: str) -> None:
        """Writes the ranks' values to `file`, on the client, for a job given `output=name`."""
        raise InputError(f"{cls.__name__} has no write_output method, so it takes no output")


def _set_constants_once(program: Program, name: str, value: object) -> None:
    if name in program._newt_constants and name in vars(program):
        raise ProgramError(f"{type(program).__name__}.{name} is a Constant and was already set")
    object.__setattr__(program, name, value)


def steps_of(kind: type[Program]) -> dict[str, Callable[..., object]]:
    """The label-to-function map. A method that overrides a step is a step."""
    labels = {
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if getattr(member, "_newt_step", False) is True
    }
    if FIRST_LABEL not in labels:
        raise ProgramError(f"{kind.__name__} needs a method `{FIRST_LABEL}` marked with @newt.step")
    return {label: getattr(kind, label) for label in sorted(labels)}
