"""Jacobi-preconditioned conjugate gradient as one writes it by hand: mpi4py, SciPy, and no checkpoints.

    mpiexec -n 2 python -m benchmarks.cg_peer A.npz TOL

It takes only a banded matrix, whose halo is a run of entries from each neighbour.
"""

import json
import sys
import time

import numpy as np
import scipy.sparse
from mpi4py import MPI
from scipy.linalg.blas import daxpy


def main(path: str, tol: float) -> None:
    world = MPI.COMM_WORLD
    whole = scipy.sparse.load_npz(path)
    order = whole.shape[0]
    first, stop = (order * rank // world.size for rank in (world.rank, world.rank + 1))
    band = int((np.maximum.reduceat(whole.indices, whole.indptr[:-1]) - np.arange(order)).max())
    below, above = min(band, first), min(band, order - stop)
    matrix = whole[first:stop, first - below : stop + above]
    del whole
    lower, upper = world.rank - 1 if below else MPI.PROC_NULL, world.rank + 1 if above else MPI.PROC_NULL
    inverse_diagonal = 1 / matrix.diagonal(below)
    b = matrix @ np.ones(matrix.shape[1])
    padded = np.zeros(matrix.shape[1])
    p = padded[below : below + len(b)]

    def times_p() -> np.ndarray:
        world.Sendrecv(p[:below], lower, recvbuf=padded[below + len(p) :], source=upper)
        world.Sendrecv(p[len(p) - above :], upper, recvbuf=padded[:below], source=lower)
        return matrix @ padded

    def total(*terms: float) -> np.ndarray:
        sums = np.array(terms)
        world.Allreduce(MPI.IN_PLACE, sums)
        return sums

    world.Barrier()
    began = time.perf_counter()
    x, r, z = np.zeros(len(b)), b.copy(), inverse_diagonal * b
    p[:] = z
    rz, bb = total(r @ z, b @ b)
    rr, iterations = bb, 0
    while rr > tol**2 * bb:
        q = times_p()
        alpha = rz / total(p @ q)[0]
        daxpy(p, x, a=alpha)
        daxpy(q, r, a=-alpha)
        np.multiply(inverse_diagonal, r, out=z)
        previous, (rz, rr) = rz, total(r @ z, r @ r)
        p *= rz / previous
        p += z
        iterations += 1
    p[:] = x
    r = b - times_p()
    residual = np.sqrt(total(r @ r)[0] / bb)
    if world.rank == 0:
        print(json.dumps({"iterations": iterations, "residual": residual, "seconds": time.perf_counter() - began}))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
