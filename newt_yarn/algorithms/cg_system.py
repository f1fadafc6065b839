"""The first steps of conjugate gradient: from files to a checked system A x = b, spread over the ranks."""

import math
import os

import numpy as np

import newt_yarn as newt
from newt_yarn.algorithms import matrix_files, matrix_rows
from newt_yarn.algorithms.matrix_entries import Entries, Indices, Vector

PathLike = str | os.PathLike[str]

# Lets through a matrix that was assembled in single precision. The answer's true residual is checked anyway.
_ASYMMETRY = 1e-6


class LinearSystem(newt.Program):
    """Loads a symmetric system with a positive diagonal, then goes on at a subclass's step `begin`."""

    rows: newt.Constant[matrix_rows.Rows]
    inverse_diagonal: newt.Constant[Vector]
    wanted: newt.Constant[dict[int, Indices]]
    """Which of this rank's entries are in each other rank's halo."""
    b: newt.Constant[Vector]
    """Divided by `unit`, a power of two, so that its squares neither overflow nor vanish."""

    def __init__(self, matrix: PathLike, rhs: PathLike | None = None) -> None:
        self.matrix_path = os.fspath(matrix)
        self.rhs_path = None if rhs is None else os.fspath(rhs)

    @property
    def inputs(self) -> list[str]:
        """What to give as the job's `input` option."""
        return [self.matrix_path] if self.rhs_path is None else [self.matrix_path, self.rhs_path]

    @newt.step
    def start(self, comm: "newt.Comm") -> object:
        shape, self.pieces, self.declared, mirrored = matrix_files.read_share(self.matrix_path, comm.rank, comm.size)
        self.order = shape[0]
        if shape[0] != shape[1] or not self.order:
            raise self.unfit(f"is {shape[0]:,} by {shape[1]:,}, but must be square and not empty")
        comm.reduce("stored", sum(len(piece.values) for piece in self.pieces))
        above = below = False
        for piece in tuple(self.pieces):
            if not (finite := np.isfinite(piece.values)).all():
                row, column, value = (part[finite.argmin()] for part in piece)
                raise self.unfit(f"holds {value} in row {row + 1:,}, column {column + 1:,} (counting from 1)")
            if mirrored:
                rows, columns, values = piece.select(piece.rows != piece.columns)
                above, below = above or bool((rows < columns).any()), below or bool((rows > columns).any())
                self.pieces.append(Entries(columns, rows, values))
        comm.reduce("triangles", [above, below], "any")
        comm.reduce("histogram", matrix_rows.histogram(self.pieces, self.order))
        return self.deal

    @newt.step
    def deal(self, comm: "newt.Comm") -> object:
        """Sends every entry to the rank that owns its row."""
        matrix_files.check_count(self.matrix_path, self.declared, comm.reduced("stored"))
        if comm.reduced("triangles").all():
            raise self.unfit(
                "is marked symmetric, yet has entries on both sides of the diagonal; "
                "keep one triangle, or change the first line to `general`"
            )
        self.nonzeros = int(comm.reduced("histogram").sum())
        if self.nonzeros < self.order:
            raise self.unfit(f"is singular: it has {self.order:,} rows and only {self.nonzeros:,} entries")
        self.bounds = matrix_rows.split(comm.reduced("histogram"), self.order, comm.size)
        kept = []
        while self.pieces:
            for owner, piece in matrix_rows.by_owner(self.pieces.pop(), self.bounds).items():
                if owner == comm.rank:
                    kept.append(piece)
                else:
                    comm.send(owner, piece, "entries")
        self.pieces = kept[::-1]
        return self.assemble

    @newt.step
    def assemble(self, comm: "newt.Comm") -> object:
        """Builds the rows, asks for their halo, and starts to compare A u with its transpose's, for a random u."""
        self.pieces += comm.received("entries")
        rows, needs = matrix_rows.assemble(self.pieces, self.bounds, comm.rank)
        del self.pieces, self.bounds
        diagonal = rows.matrix.diagonal(rows.own.start)
        if (unfit := np.flatnonzero(diagonal <= 0)).size:
            raise self.unfit(
                f"is not positive definite: its diagonal holds {diagonal[unfit[0]]:g} "
                f"in row {rows.first + unfit[0] + 1:,} (counting from 1)"
            )
        self.rows, self.inverse_diagonal = rows, 1 / diagonal
        probe = comm.rng.uniform(1, 2, len(diagonal)) / np.sqrt(diagonal)
        transposed = np.asarray(rows.matrix.T @ probe)
        for owner, indices in needs.items():
            comm.send(owner, (indices, transposed[rows.sources[owner]]), "needs")
        self.probe, self.transposed = rows.padded(probe), transposed[rows.own]

        if self.rhs_path is None:
            self.given = rows.times(np.ones(rows.matrix.shape[1]))
        else:
            self.given = matrix_files.read_vector(self.rhs_path, self.order, rows.first, rows.first + len(diagonal))
        if (unfit := np.flatnonzero(~np.isfinite(self.given))).size:
            raise newt.InputError(
                f"{self.rhs_path or 'A times ones'} holds {self.given[unfit[0]]} "
                f"in row {rows.first + unfit[0] + 1:,} (counting from 1)"
            )
        comm.reduce("largest", np.abs(self.given).max(initial=0), "max")
        return self.connect

    @newt.step
    def connect(self, comm: "newt.Comm") -> object:
        requests = comm.messages("needs")
        self.wanted = {sender: indices for sender, (indices, _) in requests}
        for _, (indices, terms) in requests:
            self.transposed[indices] += terms
        self.send_halo(self.probe[self.rows.own], comm)
        self.unit = math.ldexp(0.5, math.frexp(comm.reduced("largest"))[1])
        self.b = self.given / self.unit
        del self.given
        return self.check_symmetry

    @newt.step
    def check_symmetry(self, comm: "newt.Comm") -> object:
        self.rows.fill_halo(self.probe, comm)
        direct = self.rows.times(self.probe)
        scale = np.maximum(np.abs(direct), self.inverse_diagonal**-0.5)
        if (unfit := np.flatnonzero(np.abs(direct - self.transposed) > _ASYMMETRY * scale)).size:
            place = self.rows.first + unfit[0] + 1
            raise self.unfit(f"is not symmetric: row {place:,} differs from column {place:,} (counting from 1)")
        del self.probe, self.transposed
        return "begin"

    def send_halo(self, own: Vector, comm: "newt.Comm") -> None:
        for rank, indices in self.wanted.items():
            comm.send(rank, own[indices], "halo")

    def unfit(self, reason: str) -> newt.InputError:
        return newt.InputError(f"the matrix {self.matrix_path} {reason}")
