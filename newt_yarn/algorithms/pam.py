"""k-medoids, with no distance matrix.

Row i belongs to rank i mod p. Candidates come in batches, in one random order that all ranks share.
Every rank estimates a batch's prices on its own points. The few candidates that look best by the
summed estimates are priced exactly, and all ranks take the best move. First k medoids are added, then
swaps are made as soon as they are found, as in FasterPAM, until no point in the whole set gives a
better one. Where one batch holds all the points,
this is Kaufman and Rousseeuw's PAM: BUILD, then the best swap each time.
"""

import math
import numbers
import os
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import newt_yarn as newt
from newt_yarn.algorithms import points as reading
from newt_yarn.algorithms.medoid_estimates import Estimator
from newt_yarn.algorithms.medoids import Assignment, Floats, Indexes, distances

METRICS = ("euclidean", "manhattan", "cosine")

_BATCH = 256
_PAIRS_IN_SMALL_BATCH = 1000 * 1000
# Losses this close, relatively, are equal, so that rounding, which varies with the rank count, breaks no ties.
_TIE = 1e-10
# How far an estimate may be off. The worst case is the root of single precision, between points that
# coincide. In a large set those are a small part of the sum.
_ERROR_IN_SMALL_SET, _ERROR_IN_LARGE_SET = 2e-3, 1e-5
_WORK_THAT_REPAYS_NUMBA = 1e9  # a rank's pairs of coordinates in one pass


class Clustering(NamedTuple):
    medoids: list[int]
    """Rows of the data, from 0, in order."""
    labels: Indexes
    """For each row, the place of its medoid in `medoids`."""
    loss: float
    report: dict[str, Any]


class Pam(newt.Program):
    """Each rank's value is the labels of its rows. Give a path in the job's `input` too."""

    points: newt.Constant[Floats]
    order: newt.Constant[Indexes]

    def __init__(
        self,
        source: str | os.PathLike[str] | ArrayLike,
        k: int,
        metric: str = "euclidean",
        *,
        columns: Sequence[str | int] | None = None,
        header: bool | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> None:
        if not isinstance(k, numbers.Integral) or k < 1:
            raise newt.InputError(f"k must be a whole number, at least 1, not {k!r}")
        if metric not in METRICS:
            raise newt.InputError(f"there is no metric {metric!r}; choose from {', '.join(METRICS)}")
        self.k: int = int(k)
        self.metric: str = metric
        self.source: reading.Source | None = reading.Source(source, columns, header, decimal, encoding)
        self.medoids: list[int] = []
        self.batch: int = 0  # the one that is priced next
        self.fruitless: int = 0  # batches since the last move
        self.swaps: int = 0
        self.estimator: Estimator | None = None

    @newt.step
    def start(self, comm: "newt.Comm") -> object:
        assert self.source is not None
        share, self.source = self.source.read(comm.rank, comm.size), None
        if self.k > share.total:
            raise newt.InputError(f"k={self.k} is more than the number of points, {share.total}")
        self.points = _unit_vectors(share.points, comm) if self.metric == "cosine" else share.points
        self.facts = {"points": share.total, "columns": share.columns, "ignored_columns": share.ignored}
        self.assignment = Assignment(self.points, self.metric)
        self.batches = math.ceil(share.total / max(_BATCH, _PAIRS_IN_SMALL_BATCH // share.total))
        if comm.rank == 0:
            comm.send_all((int(comm.rng.integers(2**63)), share.total))
        return self.shuffle

    @newt.step
    def shuffle(self, comm: "newt.Comm") -> object:
        ((seed, total),) = comm.received()
        self.order = np.random.default_rng(seed).permutation(total)
        self._offer(comm)
        return self.estimate

    @newt.step
    def estimate(self, comm: "newt.Comm") -> object:
        """Estimates the prices of the batch that was offered."""
        self.rows = self._batch_rows()
        self.candidates = np.empty((len(self.rows), self.points.shape[1]))
        for sender, offered in comm.messages():
            self.candidates[self.rows % comm.size == sender] = offered
        compiled = len(self.order) * self.points.size > _WORK_THAT_REPAYS_NUMBA
        self.estimator = self.estimator or Estimator(self.points, self.assignment, compiled)
        comm.reduce("prices", self.estimator.price(self.candidates, self._is_building))
        comm.reduce("loss", self.assignment.to_nearest.sum())
        self.batch = (self.batch + 1) % self.batches
        self._offer(comm)
        return self.shortlist

    @newt.step
    def shortlist(self, comm: "newt.Comm") -> object:
        """Prices exactly the candidates that may give the best move."""
        estimates, self.loss = comm.reduced("prices").min(axis=1), comm.reduced("loss")
        if self.medoids:
            newt.context().progress(loss=self.loss, swaps=self.swaps)
            estimates[distances(self.candidates, self.assignment.medoids, self.metric).min(axis=1) == 0] = np.inf
        bar = estimates.min() if self._is_building else min(estimates.min(), self.loss)
        error = (self.loss if self.medoids else bar) * (
            _ERROR_IN_LARGE_SET if self.batches > 1 else _ERROR_IN_SMALL_SET
        )
        listed = np.flatnonzero(np.isfinite(estimates) & (estimates <= bar + error))
        if not len(listed):
            return self._go_on(comm, moved=False)
        self.rows, self.candidates = self.rows[listed], self.candidates[listed]
        comm.reduce("prices", self.assignment.price(self.points, self.candidates, self._is_building))
        self._offer(comm)
        return self.move

    @newt.step
    def move(self, comm: "newt.Comm") -> object:
        prices, building = comm.reduced("prices"), self._is_building
        if not building and prices.min() >= self.loss * (1 - 2 * _TIE):
            return self._go_on(comm, moved=False)
        candidate, slot = map(int, np.argwhere(prices <= prices.min() * (1 + _TIE))[0])
        slot = len(self.medoids) if building else slot
        self.medoids[slot : slot + 1] = [int(self.rows[candidate])]
        self.assignment.put(self.points, slot, self.candidates[candidate])
        self.estimator = None
        self.swaps += not building
        return self._go_on(comm, moved=True)

    @property
    def _is_building(self) -> bool:
        return len(self.medoids) < self.k

    def _go_on(self, comm: "newt.Comm", moved: bool) -> object:
        """To the next batch, unless a whole round of them has given no move."""
        self.fruitless = 0 if moved else self.fruitless + 1
        if self.fruitless < self.batches:
            return self.estimate(comm)
        if self._is_building:
            kind = "directions" if self.metric == "cosine" else "points"
            raise newt.InputError(f"k={self.k} is more than the number of distinct {kind}, {len(self.medoids)}")
        labels = self.assignment.labels(self.points, np.argsort(self.medoids))
        summary = {"medoids": sorted(self.medoids), "loss": self.loss, "metric": self.metric, "swaps": self.swaps}
        return newt.done(labels, summary=summary | self.facts if comm.rank == 0 else None)

    @classmethod
    def write_output(cls, values: Sequence[Any], file: BinaryIO, name: str) -> None:
        if name.lower().endswith(".npy"):
            np.save(file, _interleaved(values))
        else:
            np.savetxt(file, _interleaved(values), "%d")

    def _batch_rows(self) -> Indexes:
        """In order, so that a tie goes to the first row."""
        return np.sort(self.order[self.batch :: self.batches])

    def _offer(self, comm: "newt.Comm") -> None:
        rows = self._batch_rows()
        if len(own := rows[rows % comm.size == comm.rank]):
            comm.send_all(self.points[own // comm.size])


def _unit_vectors(points: Floats, comm: "newt.Comm") -> Floats:
    largest = np.abs(points).max(axis=1, keepdims=True)
    if not largest.all():
        row = int(largest.argmin()) * comm.size + comm.rank
        raise newt.InputError(f"data row {row} (from 0) is all zeros, so it has no cosine distance to any point")
    scaled: Floats = points / largest
    scaled /= np.linalg.norm(scaled, axis=1, keepdims=True)
    return scaled


def _interleaved(shares: Sequence[Indexes]) -> Indexes:
    labels = np.empty(sum(map(len, shares)), np.intp)
    for rank, share in enumerate(shares):
        labels[rank :: len(shares)] = share
    return labels


def pam(
    points: str | os.PathLike[str] | ArrayLike,
    k: int,
    metric: str = "euclidean",
    *,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Clustering:
    """Clusters the rows of a file, an array or a data frame. `options` are those of `newt.run`."""
    program = Pam(points, k, metric, columns=columns, header=header, decimal=decimal, encoding=encoding)
    result = newt.run(program, input=[points] if isinstance(points, str | os.PathLike) else None, **options)
    found = result.report["result"]
    return Clustering(found["medoids"], _interleaved(result.values), found["loss"], result.report)
