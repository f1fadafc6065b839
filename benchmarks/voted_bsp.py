"""What voting costs a BSP job: python -m benchmarks.voted_bsp"""

import time
from typing import Any

import numpy as np
import psutil

import newt_yarn as newt
from benchmarks.harness import row, scratch


class Relaxes(newt.Program):
    """8 MB of state on each rank. A step computes, or with `sleep_s` only waits, as if the cores were its own."""

    def __init__(self, supersteps: int, sleep_s: float = 0.0, flip_at: int = -1) -> None:
        self.supersteps, self.sleep_s, self.flip_at = supersteps, sleep_s, flip_at

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        self.field = comm.rng.random(1_000_000)
        return self.relax

    @newt.step
    def relax(self, comm: newt.Comm) -> object:
        if comm.superstep == self.supersteps:
            return newt.done(float(self.field.sum()))
        if (comm.superstep, comm.rank, newt.context().cloud) == (self.flip_at, 0, 0):
            self.field.view(np.uint64)[0] ^= 1 << 40
        if self.sleep_s:
            time.sleep(self.sleep_s)
        else:
            for _ in range(4):
                np.sin(self.field, out=self.field)
        comm.reduce("total", self.field[0])
        return self.relax


def run(program: Relaxes, every: int, **options: Any) -> tuple[float, float, dict[str, Any]]:
    """Wall time, the machine's CPU time, and the report."""

    def busy_s() -> float:
        times = psutil.cpu_times()
        return times.user + times.nice + times.system

    with scratch() as folder:
        began, used = time.perf_counter(), busy_s()
        report = (
            newt.submit(program, checkpoint_every=every, job_dir=folder / "job", **options).result(quiet=True).report
        )
        return time.perf_counter() - began, busy_s() - used, report


def main() -> None:
    _, plain_s, _ = run(Relaxes(800), 200)
    _, voted_s, report = run(Relaxes(800), 200, clouds=3)
    assert report["repair_bytes"] == 0
    row("voted BSP: CPU time", voted_s, "plain", plain_s, target="2.1")
    plain_s, voted_s = (run(Relaxes(120, 0.25), 20, clouds=clouds)[0] for clouds in (1, 3))
    row("voted BSP: wall time, steps that sleep", voted_s, "plain", plain_s, target="1.05")
    short, long = (run(Relaxes(length, 0.1, flip_at=15), 10, clouds=3)[2] for length in (30, 90))
    for name, unit, figure in (
        ("stretches replayed", "", lambda report: report["clouds"][2]["executions"]),
        ("state moved", "MB", lambda report: report["repair_bytes"] / 1e6),
    ):
        row(f"one flipped bit in 90 supersteps: {name}", figure(long), "in 30", figure(short), unit, "the same")


if __name__ == "__main__":
    main()
