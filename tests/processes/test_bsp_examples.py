"""The BSP examples, as scripts and by `newt run`, against plain NumPy."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def python(tmp_path):
    def run(*arguments):
        home = os.environ | {"HOME": str(tmp_path)}  # where default job directories go
        return subprocess.check_output([sys.executable, *map(str, arguments)], cwd=tmp_path, env=home, text=True)

    return run


@pytest.fixture
def newt_run(python):
    return lambda target, flags: json.loads(
        python("-m", "newt_yarn", "run", EXAMPLES / target, *flags.split(), "--inline", "--json")
    )


def heated(size, steps):
    u = np.zeros((size + 2, size + 2))
    u[0] = 100
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (np.diff(u, 2, axis=0)[:, 1:-1] + np.diff(u, 2, axis=1)[1:-1])
    return u[1:-1, 1:-1]


def test_heat(python, newt_run, tmp_path):
    assert python(EXAMPLES / "heat.py") == f"mean temperature {heated(128, 1000).mean():.4f}\n"
    newt_run("heat.py:Heat", "--arg size=11 --arg steps=40 --ranks 3 --output plate.npy")
    assert np.load(tmp_path / "plate.npy") == pytest.approx(heated(11, 40), rel=1e-12)


def test_kmeans(python, newt_run):
    printed = python(EXAMPLES / "kmeans.py").replace("[", " ").replace("]", " ").split()
    found = np.array(printed, float).reshape(-1, 2).round()
    assert sorted(found.tolist()) == [[-10, 0], [0, -10], [0, 10], [10, 0]]

    report = newt_run("kmeans.py:KMeans", "--arg k=12 --arg points_per_rank=500 --ranks 3")
    program = runpy.run_path(EXAMPLES / "kmeans.py")["KMeans"](12, 500)
    points, centres = np.vstack([program.load(rank) for rank in range(3)]), np.array(report["result"]["centres"])
    nearest = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
    assert centres == pytest.approx(np.array([points[nearest == k].mean(axis=0) for k in range(12)]))


def test_logistic(python, newt_run, tmp_path):
    printed = dict(line.split() for line in python(EXAMPLES / "logistic.py", "data").splitlines())
    report = newt_run("logistic.py:Logistic", "--arg folder=data --input data --ranks 5")  # one rank has no file
    assert printed == {name: f"{weight:.3f}" for name, weight in report["result"].items()}

    table = pq.read_table(tmp_path / "data")
    x = np.column_stack([np.ones(len(table)), table["dose"], table["age"]])
    weights = np.array([report["result"][name] for name in ("intercept", "dose", "age")])
    gradient = x.T @ (1 / (1 + np.exp(-x @ weights)) - table["label"].to_numpy()) + [0, *weights[1:]]
    assert np.abs(gradient).max() < 1e-6
    assert report["counters"] == {"rows": len(table)}
