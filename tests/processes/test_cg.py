"""`newt cg` on real processes."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import newt_yarn as newt
from newt_yarn.algorithms.cg import ConjugateGradient, solve

LINE = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(30, 30))
PLATE = scipy.sparse.kronsum(LINE, LINE).tocsr()


def newt_cg(folder, *arguments):
    command = [sys.executable, "-m", "newt_yarn", "cg", *arguments, "--job-dir", "job", "--spares", "0", "--json"]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return ended, json.loads(ended.stdout)


@pytest.mark.parametrize("transport", ["grpc", "mpi"])
def test_the_command_writes_the_bits_of_an_inline_run(tmp_path, transport):
    b = np.random.default_rng(0).normal(size=900)
    scipy.io.mmwrite(tmp_path / "my plate.mtx", PLATE)
    np.savetxt(tmp_path / "b.txt", b)
    ended, report = newt_cg(tmp_path, "my plate.mtx", "--rhs", "b.txt", "--output", "x.txt", "--transport", transport)
    assert ended.returncode == 0, ended.stderr
    x, inline = np.loadtxt(tmp_path / "x.txt"), solve(PLATE, b, inline=True)
    assert np.array_equal(x, inline.x)
    assert report["result"]["iterations"] == inline.iterations
    assert report["result"]["residual"] == pytest.approx(np.linalg.norm(b - PLATE @ x) / np.linalg.norm(b), rel=1e-3)
    assert report["result"]["residual"] <= 1e-8


def test_no_convergence_fails_and_writes_nothing(tmp_path):
    scipy.sparse.save_npz(tmp_path / "A.npz", PLATE)
    ended, report = newt_cg(tmp_path, "A.npz", "--max-iterations", "3", "--output", "x.txt")
    assert ended.returncode == 1
    assert report["error"].startswith("InputError: no convergence in 3 iterations")
    assert "Traceback" not in ended.stderr
    assert not (tmp_path / "x.txt").exists()


class Killed(ConjugateGradient):
    def descend(self, comm):
        if (comm.rank, self.iterations, newt.context().attempt) == (1, 40, 0):
            os.kill(os.getpid(), signal.SIGKILL)
        if newt.context().attempt:
            newt.context().count("iterations after the loss")
        return super().descend(comm)


@pytest.mark.parametrize("fused_from", [0, ConjugateGradient.fused_from], ids=["fused", "numpy"])
def test_a_killed_rank_changes_no_bit(tmp_path, fused_from):
    scipy.sparse.save_npz(tmp_path / "A.npz", PLATE)
    calm, killed = ConjugateGradient(tmp_path / "A.npz"), Killed(tmp_path / "A.npz")
    calm.fused_from = killed.fused_from = fused_from
    expected = newt.run(calm, inline=True)
    result = newt.run(killed, input=killed.inputs, job_dir=tmp_path / "job", checkpoint_every=15, spares=0)
    assert result.report["recoveries"] == 1
    assert result.report["counters"]["iterations after the loss"] < 2 * result.report["result"]["iterations"]
    assert np.array_equal(np.concatenate(result.values), np.concatenate(expected.values))
