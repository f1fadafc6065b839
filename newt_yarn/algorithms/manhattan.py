"""Manhattan distances, compiled. They are no matrix product, and SciPy's loop takes one pair at a time."""

from typing import Any

from numpy.typing import NDArray

from newt_yarn.algorithms.cg_fused import compiled


@compiled
def manhattan_distances(rows: NDArray[Any], columns: NDArray[Any], sums: NDArray[Any]) -> None:
    """Adds the distance from row i of `rows` to column j of `columns` to sums[i, j]."""
    for i in range(len(rows)):
        for axis in range(len(columns)):
            coordinate = rows[i, axis]
            for j in range(columns.shape[1]):
                sums[i, j] += abs(coordinate - columns[axis, j])
