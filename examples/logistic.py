"""Logistic regression by Newton's method, each rank reading its own Parquet files from disk or HDFS.

python examples/logistic.py
python examples/logistic.py data    # keeps the files that it makes
newt run examples/logistic.py:Logistic --arg folder=data --input data --ranks 4
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.special import expit

import newt_yarn as newt


class Logistic(newt.Program):
    """The column `label` holds 0 or 1, and all others are features. `penalty` weighs an L2 term."""

    x: newt.Constant[NDArray[np.float64]]
    y: newt.Constant[NDArray[np.float64]]

    def __init__(self, folder: str, label: str = "label", penalty: float = 1.0, max_iterations: int = 50) -> None:
        self.folder = folder
        self.label = label
        self.penalty = penalty
        self.max_iterations = max_iterations

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        context = newt.context()
        if not (files := context.files(self.folder)):
            raise newt.InputError(f"{self.folder} holds no files")
        with context.open(files[0]) as file:
            schema = pq.read_schema(file)
        if self.label not in schema.names:
            raise newt.InputError(f"{files[0]} has no column {self.label!r}, only {', '.join(schema.names)}")
        tables = [schema.empty_table()]  # a rank without files still joins the reductions
        for path in files[comm.rank :: comm.size]:
            with context.open(path) as file:
                tables.append(pq.read_table(file))
        table = pa.concat_tables(tables)
        context.count("rows", len(table))

        self.features = [name for name in schema.names if name != self.label]
        self.x = np.column_stack([np.ones(len(table)), *(table[name].to_numpy() for name in self.features)])
        self.y = table[self.label].to_numpy().astype(float)
        if not (np.isfinite(self.x).all() and np.isin(self.y, (0, 1)).all()):
            raise newt.InputError(f"{self.folder} has a missing value, or a label other than 0 and 1")
        self.weights = np.zeros(self.x.shape[1])
        return self.differentiate(comm)

    def differentiate(self, comm: newt.Comm) -> object:
        chance = expit(self.x @ self.weights)
        comm.reduce("gradient", self.x.T @ (chance - self.y))
        comm.reduce("hessian", (self.x.T * (chance * (1 - chance))) @ self.x)
        return self.improve

    @newt.step
    def improve(self, comm: newt.Comm) -> object:
        ridge = np.diag([0.0] + [self.penalty] * len(self.features))  # the intercept is free
        move = np.linalg.solve(comm.reduced("hessian") + ridge, comm.reduced("gradient") + ridge @ self.weights)
        self.weights -= move
        if np.abs(move).max() < 1e-10:
            return newt.done(self.weights, summary=dict(zip(["intercept", *self.features], self.weights, strict=True)))
        if comm.superstep >= self.max_iterations:
            raise newt.InputError(f"no convergence in {self.max_iterations} iterations; raise the penalty")
        return self.differentiate(comm)


def make_data(folder: Path, files: int = 4, rows: int = 25_000) -> None:
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    for number in range(files):
        dose, age = rng.normal(size=(2, rows))
        label = rng.random(rows) < expit(0.5 + 2 * dose - age)
        pq.write_table(pa.table({"dose": dose, "age": age, "label": label}), folder / f"part-{number}.parquet")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        data = sys.argv[1] if len(sys.argv) > 1 else scratch
        make_data(Path(data))
        for name, weight in newt.run(Logistic(data), input=data, ranks=2).report["result"].items():
            print(f"{name} {weight:.3f}")
