"""Conjugate gradient on the public matrices, with checkpoints on HDFS."""

import os
import signal

import numpy as np
import pytest
import scipy.io

import newt_yarn as newt
from newt_yarn.algorithms.cg import ConjugateGradient
from tests.support import newt_json, shared_data


class LosesAContainer(ConjugateGradient):
    @newt.step
    def descend(self, comm):
        if comm.rank == 1 and comm.superstep > 500 and newt.context().attempt == 0:
            os.killpg(0, signal.SIGKILL)
        return super().descend(comm)


def test_a_killed_container_changes_no_bit(yarn):
    path = shared_data("matrices/bcsstk14.mtx")
    calm = newt.run(ConjugateGradient(path), input=path)
    handle = newt.submit(LosesAContainer(path), input=path, on=yarn.on, checkpoint_every=200)
    result = handle.result()
    assert result.report["recoveries"] == 1
    assert "going on from the checkpoint" in handle.logs()
    assert np.concatenate(result.values).tobytes() == np.concatenate(calm.values).tobytes()


@pytest.mark.parametrize("name", ["1138_bus", "bcsstk03", "nos4"])
def test_the_true_residual_meets_the_tolerance(yarn, tmp_path, name):
    path = shared_data(f"matrices/{name}.mtx")
    every = 1000 if name == "1138_bus" else 100
    report = newt_json("cg", path, "--on", yarn.on, "--checkpoint-every", every, "--output", tmp_path / "x.txt")
    matrix = scipy.io.mmread(path)
    b = matrix @ np.ones(matrix.shape[0])
    assert np.linalg.norm(b - matrix @ np.loadtxt(tmp_path / "x.txt")) <= 1e-8 * np.linalg.norm(b)
    assert report["checkpoints"] >= 1
