"""The solver, with all ranks in this process."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

import newt_yarn as newt
from newt_yarn.algorithms.cg import ConjugateGradient, solve

SHARED = Path(__file__).parents[3] / "shared" / "data" / "matrices"


def spd(order, seed=0):
    """Scattered entries and a diagonal that spans six orders of magnitude."""
    rng = np.random.default_rng(seed)
    half = scipy.sparse.random_array((order, order), density=min(1, 4 / order), random_state=rng)
    scale = scipy.sparse.diags_array(10 ** rng.uniform(0, 3, order))
    return (scale @ (half @ half.T + scipy.sparse.eye_array(order)) @ scale).tocsr()


def path_laplacian(order):
    return scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(order, order))


def true_residual(matrix, x, b):
    return np.linalg.norm(b - matrix @ x) / np.linalg.norm(b)


@pytest.mark.parametrize("name", ["1138_bus", "bcsstk03", "bcsstk14", "nos4"])
def test_harwell_boeing_matrices_reach_a_true_1e_8(name):
    path = SHARED / f"{name}.mtx"
    if not path.exists():
        pytest.skip("needs ../shared/data")
    matrix, solution = scipy.io.mmread(path), solve(path, ranks=3, inline=True)
    residual = true_residual(matrix, solution.x, matrix @ np.ones(matrix.shape[0]))
    assert residual <= 1e-8
    assert solution.residual == pytest.approx(residual, rel=1e-3)


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_takes_the_iterations_of_scipys_jacobi_cg(ranks):
    matrix, b, steps = spd(300), np.random.default_rng(1).normal(size=300), []
    jacobi = scipy.sparse.diags_array(1 / matrix.diagonal())
    scipy.sparse.linalg.cg(matrix, b, rtol=1e-8, M=jacobi, callback=steps.append)
    solution = solve(matrix, b, ranks=ranks, inline=True)
    assert true_residual(matrix, solution.x, b) <= 1e-8
    assert abs(solution.iterations - len(steps)) <= 1


@pytest.mark.parametrize(("matrix", "b", "x"), [([[4]], [2], [0.5]), ([[2, 1], [1, 2]], [4, 5], [1, 2])])
def test_more_ranks_than_rows(matrix, b, x):
    assert solve(matrix, b, ranks=7, inline=True).x == pytest.approx(x)


def test_zero_right_hand_side_gives_zero():
    solution = solve(spd(20), np.zeros(20), inline=True)
    assert (solution.x.tolist(), solution.iterations, solution.residual) == ([0] * 20, 0, 0)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_right_hand_side_whose_squares_are_out_of_range(scale):
    x = solve([[2, 1], [1, 2]], [4 * scale, 5 * scale], inline=True).x
    assert x / scale == pytest.approx([1, 2])


def test_asymmetry_from_rounding_is_accepted():
    assert solve([[2, 1 + 1e-12], [1, 2]], inline=True).x == pytest.approx([1, 1])


@pytest.mark.parametrize("ranks", [1, 3])
def test_one_unmatched_entry_is_found(ranks):
    matrix = path_laplacian(1000).tolil()
    matrix[4, 900] = 1e-3
    with pytest.raises(newt.InputError, match="not symmetric: row 5 differs from column 5"):
        solve(matrix, ranks=ranks, inline=True)


@pytest.mark.parametrize(
    ("matrix", "arguments", "cause"),
    [
        ([[1, 2], [2, 1]], {"rhs": [1, 0]}, "indefinite"),
        ([[1, 0], [0, -3]], {}, "not positive definite: its diagonal holds -3 in row 2"),
        ([[1, 1], [1, 0]], {}, "diagonal holds 0 in row 2"),
        ([[1, 1], [1, 1]], {"rhs": [1, 0]}, "singular"),
        (np.zeros((3, 3)), {}, "singular"),
        ([[1, np.nan], [0, 1]], {}, "nan in row 1, column 2"),
        (np.eye(2), {"rhs": [1, np.inf]}, "inf in row 2"),
        (np.eye(2), {"rhs": [1, 2, 3]}, "holds 3 numbers, but the matrix has 2 rows"),
        (np.eye(2) * 1e-200, {"rhs": [1e200, 1e200]}, "too large"),
        (np.eye(2) * 1j, {}, "complex"),
        (np.ones((2, 3)), {}, "2 by 3"),
        (np.ones(3), {}, "must be a matrix"),
        (np.eye(2), {"tol": float("nan")}, "tol=nan"),
        (np.eye(2), {"max_iterations": 0}, "at least 1"),
        (path_laplacian(100), {"max_iterations": 5}, "no convergence in 5 iterations"),
        (spd(50), {"rhs": np.arange(50), "tol": 1e-30}, "stalls at"),
        (scipy.linalg.hilbert(14), {"rhs": (-1) ** np.arange(14)}, "singular"),
    ],
)
def test_a_failure_names_its_cause(matrix, arguments, cause):
    with pytest.raises(newt.InputError, match=cause):
        solve(matrix, **arguments, inline=True)


def test_converging_on_the_last_allowed_iteration_is_a_success():
    free = solve(spd(50), inline=True)
    assert np.array_equal(solve(spd(50), max_iterations=free.iterations, inline=True).x, free.x)


class Layout(ConjugateGradient):
    def begin(self, comm):
        return newt.done((self.rows.matrix.nnz, {rank: len(indices) for rank, indices in self.wanted.items()}))


def layout(matrix, folder, ranks):
    scipy.sparse.save_npz(folder / "A.npz", matrix.tocsr())
    return newt.run(Layout(folder / "A.npz"), ranks=ranks, inline=True).values


def test_rows_are_split_by_nonzeros(tmp_path):
    matrix = scipy.sparse.block_diag([np.ones((100, 100)) + np.eye(100), scipy.sparse.eye_array(70_000)])
    assert [nonzeros for nonzeros, _ in layout(matrix, tmp_path, 4)] == pytest.approx([20_000] * 4, rel=0.01)


def test_only_the_halo_is_exchanged(tmp_path):
    assert [sent for _, sent in layout(path_laplacian(900), tmp_path, 3)] == [{1: 1}, {0: 1, 2: 1}, {1: 1}]


def test_fused_kernels_agree_with_numpy(monkeypatch):
    plain = solve(spd(200), ranks=3, inline=True)
    monkeypatch.setattr(ConjugateGradient, "fused_from", 0)
    monkeypatch.delattr("newt_yarn.algorithms.cg_kernels.multiply")
    fused = solve(spd(200), ranks=3, inline=True)
    assert fused.iterations == plain.iterations
    assert fused.x == pytest.approx(plain.x, rel=1e-9)


def test_kernels_compile_when_no_cache_folder_is_writable(monkeypatch):
    from newt_yarn.algorithms.cg_fused import compiled

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", lambda _: open("/", "w"))  # noqa: SIM115
    assert compiled(lambda a: a + 1)(1) == 2


def test_a_small_system_does_not_import_numba():
    script = "from newt_yarn.algorithms.cg import solve; import sys; solve([[2]], inline=True); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "scipy.sparse" in modules
    assert "numba" not in modules


@pytest.mark.parametrize(("name", "read"), [("x.txt", np.loadtxt), ("x.npy", np.load)])
def test_output_keeps_every_bit(tmp_path, name, read):
    solution = solve(spd(30), output=tmp_path / name, inline=True)
    assert np.array_equal(read(tmp_path / name), solution.x)
