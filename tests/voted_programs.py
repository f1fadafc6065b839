"""Programs in which a processor flips a bit."""

import os
from pathlib import Path

import newt_yarn as newt
from newt_yarn.algorithms.cg import ConjugateGradient
from newt_yarn.algorithms.pam import Pam
from tests.programs import Walk, die


def flip(array, bit=30):
    """Behind NumPy's back, as hardware would."""
    address = array.ctypes.data + bit // 8
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), bytes([os.pread(memory.fileno(), 1, address)[0] ^ 1 << bit % 8]), address)


def strikes(comm, superstep, mark):
    """Whether this is the one place that is hit: rank 1 in the first cloud, or in its first replica to get there."""
    if (newt.context().cloud, comm.rank) != (0, 1) or comm.superstep < superstep:
        return False
    try:
        with open(mark, "x") as file:
            file.write(newt.context().host)
    except FileExistsError:
        return False
    return True


class Flipped(Walk):
    def __init__(self, folder, what="state", at=7, **walk):
        super().__init__(**walk)
        self.folder, self.what, self.at = str(folder), what, at

    def disturb(self, comm):
        super().disturb(comm)
        if strikes(comm, self.at, Path(self.folder, "flipped")):
            flip({"constant": self.weights, "message": comm.received("ring")[0]}.get(self.what, self.inner))
        place = (newt.context().cloud, newt.context().attempt, comm.rank, comm.superstep)
        if self.what == "state and rank" and place == (1, 0, 0, 8):
            die()


class FlippedSolve(ConjugateGradient):
    mark = ""

    @newt.step
    def descend(self, comm):
        if strikes(comm, 40, self.mark):
            flip(self.x, bit=10)
        return super().descend(comm)


class FlippedMedoids(Pam):
    mark = ""

    @newt.step
    def estimate(self, comm):
        if self.medoids and strikes(comm, 0, self.mark):
            flip(self.points, bit=40)
        return super().estimate(comm)
