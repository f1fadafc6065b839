"""Conjugate gradient on the Laplacian of a cube, beside bare mpi4py with SciPy.

python -m benchmarks.cg            the time of an iteration on 2 ranks
python -m benchmarks.cg --table    the NEWT paper's Table I, on a mini-cluster
"""

import argparse
import json
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import scipy.sparse

import newt_yarn as newt
from benchmarks.harness import mini_cluster, newt_command, row, scratch, timed
from newt_yarn.algorithms.cg import ConjugateGradient


class Timed(ConjugateGradient):
    """Times what the peer times: from the loaded system to the verified answer. Loading numba is inside that."""

    def begin(self, comm: newt.Comm) -> object:
        self.began = time.perf_counter()
        return super().begin(comm)

    def finish(self, residual: float) -> object:
        return newt.done(summary={"iterations": self.iterations, "seconds": time.perf_counter() - self.began})


def write_laplacian(path: Path, side: int) -> Path:
    offsets = [-side * side, -side, -1, 0, 1, side, side * side]
    stencil = scipy.sparse.diags_array([-1.0] * 3 + [6.0] + [-1.0] * 3, offsets=offsets, shape=(side**3, side**3))
    for offset, diagonal in zip(stencil.offsets, stencil.data, strict=True):
        if offset:  # a point on a face has no neighbour beyond it
            diagonal.reshape(-1, side, abs(offset))[:, 0 if offset > 0 else -1] = 0
    scipy.sparse.save_npz(path, stencil.tocsr(), compressed=False)
    return path


def bare_mpi(matrix: Path, tol: float, ranks: int) -> tuple[float, dict[str, Any]]:
    """The wall time of the peer's whole command, and its report."""
    settings = {"OPENBLAS_NUM_THREADS": "1", "UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}
    if ranks > (os.cpu_count() or 1):  # spinning ranks would starve the others
        settings |= {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1", "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-iface", "lo", "-n", ranks]
    peer = [sys.executable, Path(__file__).with_name("cg_peer.py"), matrix, tol]
    seconds, printed = timed([*mpiexec, *peer], env=os.environ | settings | {"PYTHONSAFEPATH": "1"})
    return seconds, json.loads(printed)


def iteration_ms(result: dict[str, Any]) -> float:
    return float(1000 * result["seconds"] / result["iterations"])


def iterations(folder: Path, matrix: Path, tol: float) -> None:
    _, bare = bare_mpi(matrix, tol, 2)
    # A solve this short ends before the default schedule's first checkpoint, so one is also forced, after
    # about 60% of its supersteps. As the first, it holds the matrix too.
    for every in (None, round(1.2 * bare["iterations"]) + 8):
        for transport in ("mpi", "grpc"):
            job_dir = folder / f"{transport}-{every}"
            report = newt.run(
                Timed(matrix, tol=tol), input=matrix, transport=transport, checkpoint_every=every, job_dir=job_dir
            ).report
            schedule = f"checkpoints {'by default' if every is None else 'forced'} ({report['checkpoints']} taken)"
            row(
                f"CG iteration (mean of {report['result']['iterations']}), {transport}, {schedule}",
                iteration_ms(report["result"]),
                "mpi4py and SciPy, no checkpoints",
                iteration_ms(bare),
                "ms",
                "0.85",
            )


def table_one(folder: Path, matrix: Path, tol: float, on: Path | None, all_ranks: list[int]) -> None:
    print("| ranks | iterations | bare MPI, whole | on YARN, whole | start-up | compute | ours over bare |")
    print("|---|---|---|---|---|---|---|")
    with ExitStack() as stack:
        on = on or stack.enter_context(mini_cluster(folder))
        for ranks in all_ranks:
            bare, _ = bare_mpi(matrix, tol, ranks)
            memory = f"{512 + 2560 // ranks}MiB"
            flags = ["--on", on, "--job-dir", f"/tmp/{folder.name}-{ranks}", "--memory", memory, "--spares", 0]
            whole, report = newt_command("cg", matrix, "--tol", tol, "--ranks", ranks, *flags)
            seconds = report["seconds"]
            print(
                f"| {ranks} | {report['result']['iterations']} | {bare:.1f} s | {whole:.1f} s "
                f"| {seconds['startup']:.1f} s | {seconds['compute']:.1f} s | {whole / bare:.2f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--table", action="store_true")
    parser.add_argument("--side", type=int, default=200, help="of the cube; the default gives 8,000,000 unknowns")
    parser.add_argument("--tol", type=float, default=1e-8)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4], help="for --table")
    parser.add_argument("--on", type=Path, help="for --table: a running cluster's file, in place of a new mini-cluster")
    arguments = parser.parse_args()
    with scratch() as folder:
        matrix = write_laplacian(folder / "laplacian.npz", arguments.side)
        if arguments.table:
            table_one(folder, matrix, arguments.tol, arguments.on, arguments.ranks)
        else:
            iterations(folder, matrix, arguments.tol)


if __name__ == "__main__":
    main()
