"""Jobs that last long enough to be hit many times. Their pauses change no bit of their results."""

import time

import numpy as np
import scipy.sparse

import newt_yarn as newt
from newt_yarn.algorithms.cg import ConjugateGradient
from tests.jobs import Count


def laplacian(path, side):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    scipy.sparse.save_npz(path, scipy.sparse.csr_array(scipy.sparse.kronsum(line, line)), compressed=False)
    return path


class PacedSolve(ConjugateGradient):
    pause_s = 0.04

    @newt.step
    def descend(self, comm):
        time.sleep(self.pause_s)
        comm.emit((comm.superstep, comm.rank))
        return super().descend(comm)


class PacedCount(Count):
    pause_s = 0.3

    def setup(self):
        super().setup()
        time.sleep(self.pause_s)


def answer(result):
    """All that must be the same as in an undisturbed run."""
    values = np.concatenate(result.values).tobytes() if result.values else b""
    return values, list(result.records()), result.report["counters"]
