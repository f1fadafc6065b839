"""What the matrix readers give: one rank's share of a sparse matrix's entries."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from newt_yarn import InputError

Vector = NDArray[np.float64]
Indices = NDArray[Any]


class Entries(NamedTuple):
    """Some entries, in any order, by their 0-based place in the whole matrix. Duplicates add up."""

    rows: Indices
    columns: Indices
    values: Vector

    def select(self, which: Indices) -> "Entries":
        return Entries(self.rows[which], self.columns[which], self.values[which])


class Share(NamedTuple):
    shape: tuple[int, int]
    pieces: list[Entries]
    """Several small ones, so that no temporary is as large as the share."""
    declared: int | None = None
    """How many entries all shares should hold together, if the file says so."""
    mirrored: bool = False
    """Whether the file holds one triangle, which stands for both."""


def portion(total: int, rank: int, size: int) -> tuple[int, int]:
    """A rank's part of `range(total)`."""
    return total * rank // size, total * (rank + 1) // size


def real_values(values: NDArray[Any], name: str) -> Vector:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {values.dtype.name} values, but only real numbers are supported")
    return values.astype(np.float64, copy=False)
