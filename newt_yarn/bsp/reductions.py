"""Reductions over scalars and arrays. The order of folding is the barrier's business."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from newt_yarn.bsp import buffers
from newt_yarn.bsp.values import NUMERIC_KINDS
from newt_yarn.errors import ProgramError

Terms = dict[str, tuple[str, Any]]
"""Each reduction's name, with its operator and the value so far."""

Partial = tuple[int, str, Terms]
"""Terms folded over some ranks, after the rank and label of one of them, for error messages."""

_SCALARS = frozenset({bool, int, float, complex})

# For each operator, its form for Python numbers and its form for arrays. NaN wins min and max in both.
OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], np.ufunc]] = {
    "sum": (operator.add, np.add),
    "prod": (operator.mul, np.multiply),
    "min": (lambda a, b: a if a <= b or a != a else b, np.minimum),
    "max": (lambda a, b: a if a >= b or a != a else b, np.maximum),
    "any": (operator.or_, np.logical_or),
    "all": (operator.and_, np.logical_and),
}


def term(value: Any, op: str) -> tuple[str, Any]:
    """One rank's contribution, as a Python number or a private array."""
    if op not in OPERATORS:
        raise ValueError(f"unknown reduction {op!r}; choose from {', '.join(OPERATORS)}")
    logical = op in ("any", "all")
    if isinstance(value, float):
        value = float(value)
    elif type(value) not in _SCALARS:
        if type(value) is not np.ndarray and (hasattr(value, "filled") or hasattr(value, "reindex")):
            raise TypeError(
                f"reducing a {type(value).__name__} would drop its mask or labels; pass .filled(...) or .to_numpy()"
            )
        array = np.asarray(value)
        if array.dtype.kind not in NUMERIC_KINDS:
            raise TypeError(f"only numbers and numeric arrays can be reduced, not {type(value).__name__}")
        if array.ndim:
            if logical:
                return op, array.astype(bool)
            if array.dtype.kind in "biu" and op in ("sum", "prod"):  # widened, as numpy.sum does
                return op, array.astype(np.uint64 if array.dtype.kind == "u" else np.int64)
            return op, buffers.copy(array)
        value = array.item()
    return op, bool(value) if logical else value


def combine(first: tuple[str, Any], second: tuple[str, Any]) -> tuple[str, Any] | None:
    """Two terms folded, or None if their operators or shapes differ."""
    op, a = first
    other, b = second
    if op != other:
        return None
    if type(a) is not np.ndarray and type(b) is not np.ndarray:
        return op, OPERATORS[op][0](a, b)
    return (op, OPERATORS[op][1](a, b)) if np.shape(a) == np.shape(b) else None


def fold(low: Partial | None, high: Partial | None, superstep: int) -> Partial | None:
    """Folds two disjoint groups of ranks. None stands for a group that has finished."""
    if low is None or high is None:
        return low or high
    ours, theirs = low[2], high[2]
    terms = {}
    for name, first in ours.items():
        if name in theirs and (folded := combine(first, theirs[name])):
            terms[name] = folded
    if not len(terms) == len(ours) == len(theirs):
        raise ProgramError(f"mismatched reductions in superstep {superstep}: {_describe(low)}, but {_describe(high)}")
    return low[0], low[1], terms


def _describe(partial: Partial) -> str:
    rank, label, terms = partial
    listed = ", ".join(f"{name!r} ({op}, shape {np.shape(value)})" for name, (op, value) in terms.items())
    return f"rank {rank} at label {label!r} reduced {listed or 'nothing'}"
