"""Jacobi-preconditioned conjugate gradient.

An iteration takes two supersteps, not three: the halo of the preconditioned residual travels with
the reduction that gives beta, and every rank then turns its own copy of the direction's halo.
"""

import math
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import scipy.sparse

import newt_yarn as newt
from newt_yarn.algorithms import cg_kernels
from newt_yarn.algorithms.cg_system import LinearSystem, PathLike
from newt_yarn.algorithms.matrix_entries import Vector, real_values

_LINES_AT_ONCE = 1 << 16


class ConjugateGradient(LinearSystem):
    """Solves A x = b from files, which the job needs as `input=program.inputs`. Each rank gives its part of x."""

    fused_from = 2_000_000
    """Nonzeros a rank, below which compiled kernels do not earn back the import of numba."""

    def __init__(
        self, matrix: PathLike, rhs: PathLike | None = None, tol: float = 1e-8, max_iterations: int | None = None
    ) -> None:
        if not 0 < tol < 1:
            raise newt.InputError(f"tol={tol} must be above 0 and below 1")
        if max_iterations is not None and max_iterations < 1:
            raise newt.InputError(f"max_iterations={max_iterations} must be at least 1")
        super().__init__(matrix, rhs)
        self.tol = tol
        self.max_iterations = max_iterations

    @newt.step
    def begin(self, comm: "newt.Comm") -> object:
        # Both kinds of kernel round in their own way, so the choice rests on nothing that a recovery changes.
        self.fused = self.nonzeros >= self.fused_from * comm.size
        self.max_iterations = self.max_iterations or max(1000, 10 * self.order)
        self.iterations = 0
        self.checked_residual = math.inf
        self.x, self.q, self.r = np.zeros(len(self.b)), np.zeros(len(self.b)), self.b.copy()
        self.p = self.rows.padded(self.x)
        return self.restart(comm)

    def restart(self, comm: "newt.Comm") -> object:
        """Starts a descent from a true residual."""
        self.alpha = 0.0
        self.share_residual(comm)
        return self.judge

    @newt.step
    def judge(self, comm: "newt.Comm") -> object:
        """Ends the job or goes on, by the true residual. The one that the iteration updates drifts from it."""
        norm = math.sqrt(comm.reduced("rr"))
        if not self.iterations:
            self.b_norm = norm
        residual = norm and norm / self.b_norm
        newt.context().progress(residual=residual)
        if residual <= self.tol:
            return self.finish(residual)
        if self.iterations == self.max_iterations:
            raise newt.InputError(
                f"no convergence in {self.iterations:,} iterations: the relative residual is {residual:.3g}, "
                f"above the tolerance {self.tol:g}; allow more iterations, or check that the matrix is not singular"
            )
        if self.iterations and not residual < self.checked_residual:
            raise newt.InputError(
                f"no convergence: after {self.iterations:,} iterations the relative residual stalls at "
                f"{self.checked_residual:.3g}, above the tolerance {self.tol:g}; the matrix is singular, "
                "or too ill-conditioned to reach that tolerance in double precision"
            )
        self.aim = max(self.tol, sys.float_info.epsilon)
        if self.iterations:  # far enough to tell progress from rounding
            self.checked_residual, self.aim = residual, min(self.aim, residual / 10)
        return self.turn_and_multiply(comm, beta=0.0)

    @newt.step
    def multiply(self, comm: "newt.Comm") -> object:
        residual = math.sqrt(comm.reduced("rr")) / self.b_norm
        newt.context().progress(residual=residual)
        if residual > self.aim and self.iterations != self.max_iterations:
            return self.turn_and_multiply(comm, beta=comm.reduced("rz") / self.rz)
        self.x += self.alpha * self.p[self.rows.own]
        self.send_halo(self.x, comm)
        return self.verify

    def turn_and_multiply(self, comm: "newt.Comm", beta: float) -> object:
        """x lags one move behind, so that this pass over p can make it."""
        rows, p, kernels = self.rows, self.p, self.kernels()
        self.rz: float = comm.reduced("rz")
        kernels.turn(self.x, p[rows.own], self.r, self.inverse_diagonal, self.alpha, beta)
        for sender, z in comm.messages("z"):
            place = rows.sources[sender]
            p[place] = beta * p[place] + z
        comm.reduce("pq", kernels.multiply(rows, p, self.q))
        return self.descend

    @newt.step
    def descend(self, comm: "newt.Comm") -> object:
        curvature = comm.reduced("pq")
        self.iterations += 1
        if not math.isfinite(curvature):
            raise self.unfit(f"is singular or too badly scaled: iteration {self.iterations:,} overflowed")
        if curvature <= 0:
            raise self.unfit(
                f"is not positive definite, but indefinite or singular: iteration {self.iterations:,} "
                f"found a direction p with p'Ap = {curvature:.3g}"
            )
        self.alpha = self.rz / curvature
        self.share_residual(comm)
        return self.multiply

    def share_residual(self, comm: "newt.Comm") -> None:
        rz, rr = self.kernels().descend(self.r, self.q, self.inverse_diagonal, self.alpha)
        comm.reduce("rz", rz)
        comm.reduce("rr", rr)
        for rank, indices in self.wanted.items():
            comm.send(rank, self.inverse_diagonal[indices] * self.r[indices], "z")

    @newt.step
    def verify(self, comm: "newt.Comm") -> object:
        x = self.rows.padded(self.x)
        self.rows.fill_halo(x, comm)
        self.r = self.b - self.rows.times(x)
        return self.restart(comm)

    def finish(self, residual: float) -> object:
        if not math.isfinite(float(np.abs(self.x).max(initial=0)) * self.unit):
            raise newt.InputError("the solution is too large for double precision; scale the right-hand side down")
        summary = {"iterations": self.iterations, "residual": residual, "rows": self.order, "nonzeros": self.nonzeros}
        return newt.done(self.x * self.unit, summary=summary)

    def kernels(self) -> ModuleType:
        if not self.fused:
            return cg_kernels
        from newt_yarn.algorithms import cg_fused

        return cg_fused

    @classmethod
    def write_output(cls, values: Sequence[Any], file: BinaryIO, name: str) -> None:
        x = np.concatenate(values)
        if name.lower().endswith(".npy"):
            np.save(file, x)
            return
        for start in range(0, len(x), _LINES_AT_ONCE):
            file.write("\n".join(map(repr, x[start : start + _LINES_AT_ONCE].tolist())).encode() + b"\n")


class Solution(NamedTuple):
    x: Vector
    iterations: int
    residual: float
    """The norm of b - A x over that of b."""
    report: dict[str, Any]


def solve(A: Any, rhs: Any = None, tol: float = 1e-8, *, max_iterations: int | None = None, **options: Any) -> Solution:
    """Solves A x = rhs for a symmetric positive definite A. `options` are those of `newt.run`.

    A is a path, a SciPy sparse matrix or an array. `rhs` is a path or an array, by default A times ones.
    """
    # As files, so that each rank reads a share; as the program's state, every rank would get all of A.
    with tempfile.TemporaryDirectory(prefix="newt-cg-") as folder:
        if not isinstance(A, str | os.PathLike):
            given, A = A, Path(folder, "A.npz")
            scipy.sparse.save_npz(A, _sparse(given), compressed=False)
        if rhs is not None and not isinstance(rhs, str | os.PathLike):
            given, rhs = rhs, Path(folder, "rhs.npy")
            np.save(rhs, real_values(np.asarray(given), "rhs"))
        program = ConjugateGradient(A, rhs, tol, max_iterations)
        result = newt.run(program, input=program.inputs, **options)
    summary = result.report["result"]
    return Solution(np.concatenate(result.values), summary["iterations"], summary["residual"], result.report)


def _sparse(matrix: Any) -> Any:
    if not scipy.sparse.issparse(matrix):
        matrix = real_values(np.asarray(matrix), "A")
    if matrix.ndim != 2:
        raise newt.InputError(f"A has the shape {matrix.shape}, but must be a matrix")
    return scipy.sparse.csr_array(matrix)
