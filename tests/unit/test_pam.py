from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import newt_yarn as newt
from newt_yarn.algorithms.medoid_estimates import Estimator
from newt_yarn.algorithms.medoids import Assignment
from newt_yarn.algorithms.pam import METRICS, pam

DATA = Path(__file__).parents[3] / "shared" / "data" / "points"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the public data is not here")


def matrix(points, metric="euclidean"):
    return cdist(points, points, {"manhattan": "cityblock"}.get(metric, metric))


def best_swap(distances, medoids):
    return min(
        np.minimum(distances, distances[[m for m in medoids if m != out]].min(axis=0, initial=np.inf)).sum(axis=1).min()
        for out in medoids
    )


@needs_data
@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_gives_the_answers_of_r(ranks):
    for k, mean in ((3, 21.59293), (5, 10.39579), (4, 11.48637)):
        found = pam(DATA / "ruspini.tab", k, inline=True, ranks=ranks)
        assert found.loss / 75 == pytest.approx(mean, abs=1e-5)
    assert found.medoids == [9, 31, 51, 69]
    iris = pam(DATA / "iris.csv", 3, inline=True, ranks=ranks)
    assert (iris.medoids, iris.loss) == ([7, 78, 112], pytest.approx(98.13115, abs=1e-5))
    assert iris.report["result"]["ignored_columns"] == ["species"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("count", "k"), [(60, 1), (60, 5), (1300, 6)])
def test_no_swap_is_left_that_lowers_the_loss(metric, count, k):
    points = np.random.default_rng(count).normal(size=(count, 3))
    found, distances = pam(points, k, metric, inline=True, ranks=3), matrix(points, metric)
    assert found.loss == pytest.approx(distances[found.medoids].min(axis=0).sum())
    assert best_swap(distances, found.medoids) >= found.loss * (1 - 1e-9)
    assert found.labels.tolist() == distances[found.medoids].argmin(axis=0).tolist()


@pytest.mark.parametrize(("metric", "compiled"), [*((metric, False) for metric in METRICS), ("manhattan", True)])
def test_estimates_and_prices_equal_the_losses_after_each_swap(metric, compiled):
    points = np.random.default_rng(1).normal(size=(2500, 2))
    points /= np.linalg.norm(points, axis=1, keepdims=True) if metric == "cosine" else 1
    assignment, medoids = Assignment(points, metric), [0, 1, 2]
    for slot, row in [*enumerate([0, 9, 2]), (1, 1)]:
        assignment.put(points, slot, points[row])
    distances = cdist(points[:40], points, {"manhattan": "cityblock"}.get(metric, metric))
    losses = [[distances[[c, *set(medoids) - {m}]].min(axis=0).sum() for m in medoids] for c in range(40)]
    np.testing.assert_allclose(assignment.price(points, points[:40], False), losses, rtol=1e-10)
    np.testing.assert_allclose(Estimator(points, assignment, compiled).price(points[:40], False), losses, rtol=1e-5)


@pytest.mark.parametrize("count", [200, 1500])
def test_ties_fall_the_same_way_for_any_rank_count(count):
    points = np.random.default_rng(2).integers(0, 6, (count, 2))
    first, *others = (pam(points, 7, inline=True, ranks=ranks) for ranks in (1, 2, 5))
    assert all((other.medoids, other.labels.tolist()) == (first.medoids, first.labels.tolist()) for other in others)
    assert np.bincount(first.labels, minlength=7).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_units_and_origin_do_not_matter(scale, offset):
    points = np.random.default_rng(3).normal(size=(150, 2))
    assert pam(points * scale + offset, 4, inline=True).medoids == pam(points, 4, inline=True).medoids


def test_more_ranks_than_rows():
    found = pam([0.0, 1, 3, 20], 2, inline=True, ranks=7)
    assert (found.medoids, found.labels.tolist(), found.loss) == ([1, 3], [0, 0, 0, 1], 3)


def test_rare_distinct_points_are_found_among_duplicates():
    points = np.zeros((3000, 2))
    points[[17, 2900]] = [[1, 0], [0, 1]]
    found = pam(points, 3, inline=True)
    assert found.loss == 0
    assert {17, 2900} < set(found.medoids)


@pytest.mark.parametrize(
    ("points", "k", "metric", "message"),
    [
        ([1, 2], 3, "euclidean", "k=3 is more than the number of points, 2"),
        ([1, 2, 1, 2], 3, "euclidean", "distinct points, 2"),
        ([[1, 3], [0.1, 0.3], [7, 21]], 2, "cosine", "distinct directions, 1"),
        ([[1, 1], [2, 1], [3, 1], [0, 0]], 2, "cosine", "row 3 .* all zeros"),
        ([[1, 1], [2, 1], [3, 1], [1, np.nan]], 2, "euclidean", "row 3 .* column 1 holds nan"),
        ([[1, 1], [2]], 1, "euclidean", "all of one length"),
        ([1j, 2], 1, "euclidean", "real numbers"),
        ([], 1, "euclidean", "shape"),
        ([1, 2], 0, "euclidean", "at least 1"),
        ([1, 2], 1, "hamming", "no metric 'hamming'"),
    ],
)
def test_bad_input_is_named(points, k, metric, message):
    with pytest.raises(newt.InputError, match=message):
        pam(points, k, metric, inline=True)


@pytest.mark.parametrize(("name", "load"), [("labels.txt", np.loadtxt), ("labels.npy", np.load)])
def test_labels_file(tmp_path, name, load):
    pam([0, 10, 1, 11, 12], 2, inline=True, ranks=3, output=tmp_path / name)
    assert load(tmp_path / name).tolist() == [0, 1, 0, 1, 1]
