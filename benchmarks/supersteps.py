"""Supersteps and messages on 2 ranks, beside the bare transports, Dask and Spark.

python -m benchmarks.supersteps [--no-peers]
"""

import itertools
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import newt_yarn as newt
from benchmarks.bare import BULK_BYTES, seconds_each
from benchmarks.harness import row, scratch, timed
from newt_yarn.protocol import credentials

SMALL_MESSAGES = 100_000


class Timed(newt.Program):
    """Gives the median, over nine rounds, of the time of a superstep that does `work`."""

    def __init__(self, work: str, times: int) -> None:
        self.work, self.times = work, times

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        self.marks: list[float] = []
        self.array = np.ones(BULK_BYTES // 8 if self.work == "bulk" else 1)
        comm.reduce("x", 1.5)
        return self.work

    def is_over(self) -> bool:
        self.marks.append(time.perf_counter())
        return len(self.marks) > 9

    def result(self) -> object:
        return newt.done(median(after - before for before, after in itertools.pairwise(self.marks)) / self.times)

    @newt.step
    def reduction(self, comm: newt.Comm) -> object:
        if comm.superstep % self.times == 0 and self.is_over():
            return self.result()
        comm.reduce("x", comm.reduced("x") / 2)
        return self.reduction

    @newt.step
    def bulk(self, comm: newt.Comm) -> object:
        comm.received()
        if comm.superstep % self.times == 0 and self.is_over():
            return self.result()
        comm.send(1 - comm.rank, self.array)
        return self.bulk

    @newt.step
    def small(self, comm: newt.Comm) -> object:
        comm.received()
        if self.is_over():
            return self.result()
        for number in range(SMALL_MESSAGES):
            comm.send(1 - comm.rank, (number, 0.5))
        return self.small


def ours(work: str, times: int, transport: str) -> float:
    with scratch() as folder:
        handle = newt.submit(Timed(work, times), transport=transport, job_dir=folder / "job")
        return float(handle.result(quiet=True).values[0])


def bare(transport: str) -> Any:
    command = [sys.executable, "-m", "benchmarks.bare", transport]
    if transport == "mpi":
        loopback = ("-genv", "UCX_NET_DEVICES", "lo", "-genv", "FI_TCP_IFACE", "lo")
        return json.loads(timed([Path(sys.executable).with_name("mpiexec.gforker"), "-n", 2, *loopback, *command])[1])
    with scratch() as folder:
        (folder / "key.pem").write_bytes(b"".join(credentials.generate()))
        with subprocess.Popen([*command, "1", folder], stdout=subprocess.DEVNULL):
            return json.loads(timed([*command, 0, folder])[1])


class Adder:
    def add(self, value: float) -> float:
        return value / 2


def dask_actors() -> float:
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as client:
        actors = [client.submit(Adder, actor=True, workers=[name]).result() for name in client.nthreads()]
        return seconds_each(lambda: sum(future.result() for future in [actor.add(1.5) for actor in actors]), 100)


def spark_job() -> float:
    from pyspark import SparkConf, SparkContext

    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.pyspark.python": sys.executable}
    with SparkContext("local[2]", conf=SparkConf().setAll([*settings.items(), ("spark.log.level", "ERROR")])) as spark:
        numbers = spark.parallelize([1.5, 2.5], 2).cache()
        return seconds_each(numbers.sum, 5)


def main() -> None:
    for transport, times, target in (("mpi", 20_000, "3"), ("grpc", 2000, "1.5")):
        floor, step = bare(transport), ours("reduction", times, transport)
        peer = "mpi4py object alltoall" if transport == "mpi" else "bare gRPC TLS exchange"
        row(f"superstep with one reduction, {transport}", 1e6 * step, peer, 1e6 * floor["exchange"], "µs", target)
        bulk = ours("bulk", 5 if transport == "mpi" else 1, transport)
        row(f"64 MiB arrays each way, {transport}", 1e3 * bulk, "bare", 1e3 * floor["bulk"], "ms", "1.43")
        each = 1e6 * ours("small", 1, transport) / SMALL_MESSAGES
        row(f"one of 100,000 pairs sent and received, {transport}", each, "target", 2, "µs", "1")
    if "--no-peers" not in sys.argv:
        row("superstep with one reduction, grpc", 1e6 * step, "Dask actors", 1e6 * dask_actors(), "µs")
        row("superstep with one reduction, grpc", 1e6 * step, "a Spark job", 1e6 * spark_job(), "µs")


if __name__ == "__main__":
    main()
