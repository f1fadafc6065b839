"""Fast estimates of the prices in `Assignment.price`, which are nearly all the work of k-medoids.

Distances are computed a cluster at a time, in single precision, in tiles that stay in a core's cache.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from newt_yarn.algorithms.medoids import TILE, Assignment, Floats, distances

_Tile = NDArray[np.floating[Any]]
_TILE_WIDTH = 1024


class Estimator:
    """Valid until the medoids change."""

    def __init__(self, points: Floats, assignment: Assignment, compiled: bool) -> None:
        self._metric = metric = assignment.metric
        self._centres = assignment.medoids if len(assignment.medoids) else points[:1]
        order = np.argsort(assignment.nearest.astype(np.min_scalar_type(len(self._centres))), kind="stable")
        groups = np.split(order, np.bincount(assignment.nearest).cumsum()[:-1])
        self._slots = max(1, len(assignment.medoids))
        self._clusters = {
            slot: _Cluster(
                points[rows],
                self._centres[slot],
                assignment.to_nearest[rows],
                assignment.to_second[rows],
                metric,
                compiled,
            )
            for slot, rows in enumerate(groups)
            if len(rows)
        }

    def price(self, candidates: Floats, adding: bool) -> Floats:
        to_centres = _as_length(distances(self._centres, candidates, self._metric), self._metric)
        kept, removed = np.zeros((2, self._slots, len(candidates)))  # a cluster's loss, with its medoid and without
        for slot, cluster in self._clusters.items():
            # By the triangle inequality, the other candidates are no member's nearest or second nearest.
            near = np.flatnonzero(to_centres[slot] < cluster.reach)
            kept[slot], removed[slot] = cluster.losses
            if len(near):
                kept[slot, near], removed[slot, near] = cluster.capped_sums(candidates[near])
        added: Floats = kept.sum(axis=0)
        return added[:, None] if adding else (added + (removed - kept)).T


class _Cluster:
    """|a - b|^2 = |a|^2 - 2ab + |b|^2 is one matrix product. It cancels badly far from the origin,
    so the origin is moved to the cluster's medoid.
    """

    def __init__(
        self, members: Floats, centre: Floats, to_nearest: Floats, to_second: Floats, metric: str, compiled: bool
    ) -> None:
        self.reach = (_as_length(to_nearest, metric) + _as_length(to_second, metric)).max()
        self.losses = to_nearest.sum(), to_second.sum()
        self._centre, self._metric, self._compiled = centre, metric, compiled
        self._dtype = np.float32 if 1e-12 < self.reach < 1e12 else np.float64  # squares must stay in range
        self._caps = np.array([to_nearest, to_second], self._dtype)
        lifted = self._lifted(members)
        if metric != "manhattan":
            lifted[:, :-2] *= -2
            lifted[:, -2:] = lifted[:, :-3:-1].copy()
            lifted *= 0.5 if metric == "cosine" else 1
        self._members = [lifted[left : left + _TILE_WIDTH].T.copy() for left in range(0, len(lifted), _TILE_WIDTH)]

    def capped_sums(self, candidates: Floats) -> Floats:
        """For each candidate, the sum of its distances to the members, capped at their nearest and at their second."""
        lifted, sums = self._lifted(candidates), np.zeros((2, len(candidates)))
        for number, members in enumerate(self._members):
            low, high = self._caps[:, number * _TILE_WIDTH :][:, :_TILE_WIDTH]
            ones, height = np.ones_like(low), 2 * TILE // len(low)
            for top in range(0, len(lifted), height):
                rows = slice(top, top + height)
                tile = self._tile(lifted[rows], members)
                sums[1, rows] += np.minimum(tile, high, out=tile) @ ones
                sums[0, rows] += np.minimum(tile, low, out=tile) @ ones
        return sums

    def _lifted(self, points: Floats) -> _Tile:
        """About the medoid. For a matrix product there are two more columns: the squared norm, and ones."""
        moved: _Tile = (points - self._centre).astype(self._dtype)
        if self._metric == "manhattan":
            return moved
        lifted: _Tile = np.empty((len(points), points.shape[1] + 2), self._dtype)
        lifted[:, :-2], lifted[:, -2], lifted[:, -1] = moved, np.einsum("ij,ij->i", moved, moved), 1
        return lifted

    def _tile(self, candidates: _Tile, members: _Tile) -> _Tile:
        if self._metric != "manhattan":
            squares: _Tile = candidates @ members
            return squares if self._metric == "cosine" else np.sqrt(np.abs(squares, out=squares), out=squares)
        if self._compiled and self._dtype is np.float32:
            from newt_yarn.algorithms.manhattan import manhattan_distances

            tile = np.zeros((len(candidates), members.shape[1]), np.float32)
            manhattan_distances(candidates, members, tile)
            return tile
        return distances(candidates.astype(np.float64), members.T.astype(np.float64, order="C"), self._metric)


def _as_length(distance: Floats, metric: str) -> Floats:
    """A form of the distance that obeys the triangle inequality."""
    return np.sqrt(distance) if metric == "cosine" else distance
