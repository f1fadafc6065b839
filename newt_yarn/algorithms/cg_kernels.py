"""The three passes of a conjugate gradient iteration, in NumPy. `cg_fused` has the same three, compiled."""

import numpy as np

from newt_yarn.algorithms.matrix_entries import Vector
from newt_yarn.algorithms.matrix_rows import Rows


def dot(a: Vector, b: Vector) -> float:
    """Not by BLAS, whose rounding depends on its number of threads."""
    return float(np.einsum("i,i", a, b))


def turn(x: Vector, p: Vector, r: Vector, inverse_diagonal: Vector, alpha: float, beta: float) -> None:
    """Moves x along p, then turns p to the next direction."""
    x += alpha * p
    p *= beta
    p += inverse_diagonal * r


def multiply(rows: Rows, p: Vector, q: Vector) -> float:
    """Sets q to A p, for a padded p. Gives this rank's part of p . q."""
    q[:] = rows.times(p)
    return dot(p[rows.own], q)


def descend(r: Vector, q: Vector, inverse_diagonal: Vector, alpha: float) -> tuple[float, float]:
    """Updates the residual. Gives this rank's parts of r . z, where z is r preconditioned, and of r . r."""
    r -= alpha * q
    return dot(r, inverse_diagonal * r), dot(r, r)
