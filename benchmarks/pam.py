"""`newt pam` beside the kmedoids package's FasterPAM. With --table, the k-medoids half of the NEWT paper's Table I."""

import argparse
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import mini_cluster, newt_command, row, scratch, timed
from newt_yarn.clusters import config
from newt_yarn.storage import locate

K = 32

# Single precision halves the matrix, and is the package's fastest form.
FASTERPAM = """
import sys, kmedoids, numpy as np
from sklearn.metrics import pairwise_distances
points = np.load(sys.argv[1]).astype(np.float32)
print(kmedoids.fasterpam(pairwise_distances(points), int(sys.argv[2]), random_state=0).loss)
"""

# The same steps and kernels, with no master, barrier logic or checkpoints.
BARE_MPI = """
import sys, types, numpy as np
from mpi4py import MPI
import newt_yarn as newt
from newt_yarn.algorithms.pam import Pam

class Comm:
    rank, size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    rng = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(rank,)))
    sent, terms = None, {}
    def send_all(self, value): self.sent = value
    def reduce(self, name, value): self.terms[name] = np.array(value, order="C")
    def reduced(self, name): return self.sums[name][()]
    def messages(self): return [pair for pair in enumerate(self.inbox) if pair[1] is not None]
    def received(self): return [value for _, value in self.messages()]
    def exchange(self):
        self.inbox, self.sums, self.sent, self.terms = MPI.COMM_WORLD.allgather(self.sent), self.terms, None, {}
        for term in self.sums.values():
            MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, term)

newt.context = lambda: types.SimpleNamespace(progress=dict)
comm, step = Comm(), Pam(np.load(sys.argv[1]), int(sys.argv[2])).start
while callable(step := step(comm)):
    comm.exchange()
if comm.rank == 0:
    print(step.summary["loss"])
"""


def write_points(path: Path, count: int, dimensions: int) -> Path:
    """Overlapping Gaussian clusters, more of them than k, so that the search has real choices to make."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(-10, 10, (50, dimensions))
    spread = np.sqrt(dimensions / 2)
    np.save(path, centres[rng.integers(len(centres), size=count)] + rng.normal(0, spread, (count, dimensions)))
    return path


def beside_fasterpam(folder: Path, count: int) -> None:
    for dimensions in (2, 64):
        points = write_points(folder / f"{dimensions}.npy", count, dimensions)
        ours, report = newt_command("pam", points, "-k", K, "--ranks", 2, "--job-dir", folder / f"job{dimensions}")
        theirs, loss = timed([sys.executable, "-c", FASTERPAM, points, K])
        work = f"k-medoids, {count:,} points, {dimensions}-d"
        row(f"{work}, whole command", ours, "FasterPAM with its matrix", theirs, target="0.5")
        print(f"| {work}, loss | {report['result']['loss']:.1f} | FasterPAM | {float(loss):.1f} | ", end="")
        print(f"{report['result']['loss'] / float(loss):.4f} | 1.005 |", flush=True)


class PeakMemory(threading.Thread):
    """The highest resident size of a job's rank processes, which run on this machine."""

    def __init__(self, job_dir: str) -> None:
        super().__init__(daemon=True)
        self.job_dir, self.bytes, self.stopped = job_dir, 0, threading.Event()

    def run(self) -> None:
        while not self.stopped.wait(0.5):
            for process in psutil.process_iter(["cmdline"]):
                command = process.info["cmdline"] or []
                with suppress(OSError, IndexError, ValueError):
                    launch = command[command.index("newt_yarn.container.rank") + 1]
                    if self.job_dir in Path(f"/proc/{process.pid}/cwd", launch).read_text():
                        status = Path(f"/proc/{process.pid}/status").read_text()
                        self.bytes = max(self.bytes, int(status.split("VmHWM:")[1].split()[0]) * 1024)


def table_one(folder: Path, count: int, on: Path | None) -> None:
    points = write_points(folder / "points.npy", count, 2)
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-genv", "OPENBLAS_NUM_THREADS", 1]
    mpiexec += ["-genv", "MPIR_CVAR_ENABLE_HEAVY_YIELD", 1]
    print("| ranks | bare mpi4py | on YARN, whole | start-up | compute | peak memory a rank | loss |")
    print("|---|---|---|---|---|---|---|")
    with ExitStack() as stack:
        on = on or stack.enter_context(mini_cluster(folder))
        for ranks in (1, 2, 4):
            bare, _ = timed([*mpiexec, "-n", ranks, sys.executable, "-c", BARE_MPI, points, K])
            memory = PeakMemory(f"/tmp/{folder.name}-{ranks}")
            memory.start()
            flags = ["--on", on, "--job-dir", memory.job_dir, "--memory", "512MiB", "--spares", 0]
            whole, report = newt_command("pam", points, "-k", K, "--ranks", ranks, *flags)
            memory.stopped.set()
            locate(report["job_dir"], config.load(str(on))[0].hadoop_conf).delete()
            seconds = report["seconds"]
            print(
                f"| {ranks} | {bare:.1f} s | {whole:.1f} s | {seconds['startup']:.1f} s | {seconds['compute']:.1f} s "
                f"| {memory.bytes / 1e6:.0f} MB | {report['result']['loss']:.1f} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", action="store_true")
    parser.add_argument("--points", type=int, help="default: 20,000, or 80,000 with --table")
    parser.add_argument("--on", type=Path, help="a mini-cluster that is already up, for --table")
    arguments = parser.parse_args()
    with scratch() as folder:
        if arguments.table:
            table_one(folder, arguments.points or 80_000, arguments.on)
        else:
            beside_fasterpam(folder, arguments.points or 20_000)


if __name__ == "__main__":
    main()
