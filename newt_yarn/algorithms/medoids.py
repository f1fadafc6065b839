"""One rank's share of the points in k-medoids, and what a change of medoids would do to its loss.

Each point knows its two nearest medoids. That is enough to price all k swaps of a candidate in one
pass over the points (Schubert and Rousseeuw's FastPAM1), so distances are never kept.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

TILE = 1 << 16  # distances that are held at once
_SAME_DIRECTION = 1e-30  # what rounding leaves of the cosine distance between parallel vectors


def distances(a: Floats, b: Floats, metric: str) -> Floats:
    """From each row of `a` to each row of `b`, exactly 0 between equal points. Cosine takes unit vectors."""
    from scipy.spatial.distance import cdist

    if metric != "cosine":
        return cdist(a, b, "cityblock") if metric == "manhattan" else cdist(a, b, "euclidean")
    found = cdist(a, b, "sqeuclidean") / 2
    found[found < _SAME_DIRECTION] = 0
    return found


class Assignment:
    """The nearest and second nearest medoid of each point of a share."""

    def __init__(self, points: Floats, metric: str) -> None:
        self.metric = metric
        self.medoids = np.empty((0, points.shape[1]))
        self.nearest = np.zeros(len(points), np.intp)
        self.second = np.zeros(len(points), np.intp)
        self.to_nearest = np.full(len(points), np.inf)
        self.to_second = np.full(len(points), np.inf)

    def put(self, points: Floats, slot: int, medoid: Floats) -> None:
        """Replaces the medoid in a slot, or adds one if the slot is the next."""
        if slot == len(self.medoids):
            self.medoids = np.vstack([self.medoids, medoid])
            orphans = np.empty(0, np.intp)
        else:
            self.medoids[slot] = medoid
            orphans = np.flatnonzero((self.nearest == slot) | (self.second == slot))
        to_new = distances(medoid[None], points, self.metric)[0]
        closer = to_new < self.to_nearest
        self.second[to_new < self.to_second] = slot
        self.second[closer] = self.nearest[closer]
        self.nearest[closer] = slot
        self.to_second = np.minimum(self.to_second, np.maximum(to_new, self.to_nearest))
        self.to_nearest = np.minimum(self.to_nearest, to_new)
        self._assign(points, orphans)

    def labels(self, points: Floats, order: Indexes) -> Indexes:
        """Puts the medoids in this order, and gives each point's nearest: the first, in a tie."""
        self.medoids = self.medoids[order]
        self._assign(points, np.arange(len(points)))
        return self.nearest

    def price(self, points: Floats, candidates: Floats, adding: bool) -> Floats:
        """The share's loss with each candidate added, or else swapped for each medoid in turn."""
        prices = np.empty((len(candidates), 1 if adding else len(self.medoids)))
        for its_prices, candidate in zip(prices, candidates, strict=True):
            to_candidate = distances(candidate[None], points, self.metric)[0]
            with_all = np.minimum(to_candidate, self.to_nearest)
            its_prices[:] = with_all.sum()
            if not adding:
                orphaned = np.minimum(to_candidate, self.to_second) - with_all
                its_prices += np.bincount(self.nearest, orphaned, len(self.medoids))
        return prices

    def _assign(self, points: Floats, which: Indexes) -> None:
        height = max(1, TILE // len(self.medoids))
        for first in range(0, len(which), height):
            block = which[first : first + height]
            tile, rows = distances(points[block], self.medoids, self.metric), np.arange(len(block))
            for slots, found in ((self.nearest, self.to_nearest), (self.second, self.to_second)):
                slots[block] = best = tile.argmin(axis=1)
                found[block] = tile[rows, best]
                tile[rows, best] = np.inf
