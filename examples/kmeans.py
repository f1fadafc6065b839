"""Lloyd's k-means on points that each rank makes for itself: a constant, and reductions of arrays.

python examples/kmeans.py
newt run examples/kmeans.py:KMeans --arg k=5 --arg points_per_rank=1000000 --ranks 4
"""

import numpy as np
from numpy.typing import NDArray

import newt_yarn as newt


class KMeans(newt.Program):
    points: newt.Constant[NDArray[np.float64]]  # checkpointed once, not every time

    def __init__(self, k: int = 4, points_per_rank: int = 50_000, max_iterations: int = 100) -> None:
        self.k = k
        self.points_per_rank = points_per_rank
        self.max_iterations = max_iterations
        self.iterations = 0

    def load(self, rank: int) -> NDArray[np.float64]:
        """This rank's points: here k blobs around a circle. Read your own with `newt.context().open`."""
        rng = np.random.default_rng(rank)
        angles = 2 * np.pi * rng.integers(self.k, size=self.points_per_rank) / self.k
        return 10 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(size=(len(angles), 2))

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        self.points = self.load(comm.rank)
        if comm.rank == 0:  # each first centre is the point farthest from those before it
            centres = self.points[:1]
            while len(centres) < self.k:
                centres = np.vstack([centres, self.points[self.squared_distances(centres).min(axis=1).argmax()]])
            comm.send_all(centres)
        return self.begin

    @newt.step
    def begin(self, comm: newt.Comm) -> object:
        (self.centres,) = comm.received()
        return self.assign(comm)

    def assign(self, comm: newt.Comm) -> object:
        distances = self.squared_distances(self.centres)
        nearest = distances.argmin(axis=1)
        comm.reduce("counts", np.bincount(nearest, minlength=self.k))
        comm.reduce("sums", np.column_stack([np.bincount(nearest, column, self.k) for column in self.points.T]))
        comm.reduce("inertia", distances.min(axis=1).sum())
        return self.move

    @newt.step
    def move(self, comm: newt.Comm) -> object:
        counts = comm.reduced("counts")[:, None]
        moved = np.where(counts > 0, comm.reduced("sums") / np.maximum(counts, 1), self.centres)
        self.iterations += 1
        newt.context().progress(inertia=comm.reduced("inertia"))
        # A reduction has the same bits on every rank, so all ranks stop together.
        if np.array_equal(moved, self.centres) or self.iterations >= self.max_iterations:
            return newt.done(moved, summary={"centres": moved, "iterations": self.iterations})
        self.centres = moved
        return self.assign(comm)

    def squared_distances(self, centres: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.column_stack([((self.points - centre) ** 2).sum(axis=1) for centre in centres])


if __name__ == "__main__":
    print(newt.run(KMeans(), ranks=2).values[0].round(2))
