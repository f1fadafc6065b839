"""What repeated faults cost, and that nothing grows in a long job."""

import os
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import newt_yarn as newt
from tests.support import container_of, status_when

KILL_EVERY_S = 15
KILLS = 3


class Relaxes(newt.Program):
    def __init__(self, cells, supersteps=None):
        self.cells, self.supersteps = cells, supersteps

    @newt.step
    def start(self, comm):
        self.field = comm.rng.random(self.cells)
        return self.relax

    @newt.step
    def relax(self, comm):
        if comm.superstep == self.supersteps:
            return newt.done()
        for value in comm.received():
            self.field[0] = value
        np.sqrt(self.field, out=self.field)
        comm.send((comm.rank + 1) % comm.size, self.field[-1])
        comm.reduce("total", self.field.sum())
        return self.relax


def throughput():
    """Supersteps a second with a rank killed every 15 s, against an undisturbed job."""
    rates = []
    for killing in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            handle = newt.submit(Relaxes(1_000_000), checkpoint_every=500, job_dir=f"{folder}/job")
            first, began = status_when(handle, lambda status: status["supersteps"] > 1000, "a start"), time.monotonic()
            for kill in range(KILLS):
                if killing:
                    os.kill(container_of(handle, kill % 2)["rank_pid"], signal.SIGKILL)
                time.sleep(began + (kill + 1) * KILL_EVERY_S - time.monotonic())
            last = handle.status()
            handle.cancel()
        assert last["recoveries"] == KILLS * killing
        rates.append((last["supersteps"] - first["supersteps"]) / (KILLS * KILL_EVERY_S))
    print(
        f"{rates[1]:.0f} supersteps a second against {rates[0]:.0f}, a checkpoint every 500: {rates[1] / rates[0]:.1%}"
    )


def soak():
    """A million supersteps and 1,000 checkpoints."""
    with tempfile.TemporaryDirectory() as folder:
        job = Relaxes(100, supersteps=1_000_000)
        handle = newt.submit(job, checkpoint_every=1000, job_dir=f"{folder}/job", transport="mpi")
        samples = []
        for superstep in (200_000, 950_000):
            status = status_when(handle, lambda status, goal=superstep: status["supersteps"] > goal, "progress", 900)
            container = next(one for one in status["containers"] if one["rank"] == 0)
            pids = {"master": status["master"]["pid"], "agent": container["pid"], "rank": container["rank_pid"]}
            sample = {f"{role} KiB": psutil.Process(pid).memory_info().rss >> 10 for role, pid in pids.items()}
            sample |= {f"{role} descriptors": psutil.Process(pid).num_fds() for role, pid in pids.items()}
            sample["log bytes"] = len(handle.logs())
            sample["job directory KiB"] = sum(map(size_of, Path(handle.job_dir).glob("gen-*/**/*"))) >> 10
            samples.append(sample)
            print(f"superstep {status['supersteps']:,}: {sample}", flush=True)
        report = handle.result(quiet=True).report
    assert (report["checkpoints"], report["recoveries"]) == (1000, 0)
    for name, early in samples[0].items():
        assert samples[1][name] <= 1.05 * early + (64 if "KiB" in name else 4), name
    print("{supersteps:,} supersteps and {checkpoints:,} checkpoints in {seconds[total]:.0f} s".format_map(report))


def size_of(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
