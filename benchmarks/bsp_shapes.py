"""BSP jobs of awkward shapes, each beside the same work in a plain loop with pickle and a file.

python -m benchmarks.bsp_shapes [--scale 1] [CASE ...]

Our time is that of the whole job until its result has been read, less that of a job that does nothing.
"""

import argparse
import os
import pickle
import resource
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import newt_yarn as newt
from benchmarks.harness import row, scratch

CHECKPOINTS = 3
CROWD, CROWD_SUPERSTEPS, ROUND = 16, 500, 50

STATES: dict[str, tuple[int, Callable[[int], dict[str, Any]]]] = {
    "attributes": (100_000, lambda count: {f"x{number}": number / 2 for number in range(count)}),
    "pairs in a dict": (1_000_000, lambda count: {"table": {number: (number, 0.5) for number in range(count)}}),
    "small arrays": (100_000, lambda count: {"arrays": [np.full(3, number / 2) for number in range(count)]}),
}


class Calls(newt.Program):
    """Its value is what `work(comm)` gives."""

    def __init__(self, work: Callable[[newt.Comm], object], carried: object = None) -> None:
        self.work, self.carried = work, carried

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        return newt.done(self.work(comm))


class Holds(newt.Program):
    def __init__(self, state: str, count: int) -> None:
        self.state, self.count = state, count

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        vars(self).update(STATES[self.state][1](self.count))
        return self.hold

    @newt.step
    def hold(self, comm: newt.Comm) -> object:
        return newt.done() if comm.superstep == CHECKPOINTS else self.hold


class Emits(newt.Program):
    def __init__(self, count: int) -> None:
        self.count = count

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        for number in range(self.count):
            comm.emit((number, 0.5))
        return newt.done()


class Reduces(newt.Program):
    """Its value is the time of a superstep in the best round: in some, warm processes are starting."""

    def __init__(self) -> None:
        self.marks: list[float] = []

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        if comm.superstep % ROUND == 0:
            self.marks.append(time.perf_counter())
        if comm.superstep == CROWD_SUPERSTEPS:
            return newt.done(np.diff(self.marks).min() / ROUND)
        comm.reduce("x", 1.5)
        return self.start


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def whole(program: newt.Program, read: Callable[[Any], object] = lambda result: result.values, **options: Any) -> float:
    with scratch() as folder, open(folder / "printed", "w") as printed, redirect_stdout(printed):
        return seconds(lambda: read(newt.submit(program, job_dir=folder / "job", **options).result(quiet=True)))


@cache
def idle(clouds: int) -> float:
    return min(whole(Emits(0), ranks=1, clouds=clouds) for _ in range(2))


def ours(program: newt.Program, *read: Any, clouds: int = 1, **options: Any) -> float:
    return -idle(clouds) + whole(program, *read, ranks=1, clouds=clouds, **options)


def stored(make: Callable[[], object], writes: int = 1, read: Callable[[Path], object] | None = None) -> float:
    """The time to make a value and pickle it durably."""

    def work() -> None:
        value = make()
        for number in range(writes):
            with open(folder / str(number), "wb") as file:
                pickle.dump(value, file, 5)
                file.flush()
                os.fsync(file.fileno())
        del value
        if read:
            read(folder / "0")

    with scratch() as folder:
        return seconds(work)


def unpickled(path: Path) -> object:
    with open(path, "rb") as file:
        return pickle.load(file)


def states(scale: float) -> None:
    for name, (count, make) in STATES.items():
        count = int(count * scale)
        floor = stored(partial(make, count), CHECKPOINTS)
        for clouds, kind in ((1, "plain"), (3, "voted")):
            taken = ours(Holds(name, count), clouds=clouds, checkpoint_every=1)
            row(f"{CHECKPOINTS} checkpoints of {count:,} {name}, {kind}", taken, "pickle to a file", floor)


def arguments(scale: float) -> None:
    count, make = STATES["small arrays"]
    for name, value in (
        (f"{500 * scale:.0f} MB", np.ones(int(500e6 * scale) // 8)),
        (f"{count * scale:,.0f} small arrays", make(int(count * scale))),
    ):
        floor = stored(partial(lambda same: same, value), read=unpickled)
        row(f"an argument of {name}", ours(Calls(bool, value)), "pickle to a file and back", floor)


def result(scale: float) -> None:
    size = int(2e9 * scale)

    def make(_: object = None) -> object:
        return np.ones(size // 8)

    def run() -> float:
        return ours(Calls(make), memory="3 GiB")

    taken = min(run(), run())  # a virtual machine's first use of its memory is slow
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    row(f"a result of {size / 1e9:.2g} GB", taken, "pickle to a file and back", stored(make, read=unpickled))
    row("the client's peak memory for it", peak / 1e9, "the result", size / 1e9, "GB")


def records(scale: float) -> None:
    def floor(count: int) -> float:
        return stored(
            lambda: [pickle.dumps((number, 0.5)) for number in range(count)],
            read=lambda path: list(map(pickle.loads, unpickled(path))),  # type: ignore[call-overload]
        )

    for clouds, kind, count in ((1, "plain", int(1e6 * scale)), (3, "voted", int(1e5 * scale))):
        taken = ours(Emits(count), lambda result: list(result.records()), clouds=clouds)
        row(f"{count:,} records emitted and read, {kind}", taken, "a pickle each, to a file and back", floor(count))


def prints(scale: float) -> None:
    count = int(500_000 * scale)

    def talk(_: object = None) -> None:
        for number in range(count):
            print("line", number)

    with scratch() as folder, open(folder / "printed", "w", buffering=1) as file, redirect_stdout(file):
        floor = seconds(talk)
    row(f"{count:,} printed lines", ours(Calls(talk)), "print to a file, line by line", floor)


def crowd(_: float) -> None:
    """Each rank makes log2(ranks) exchanges in a superstep, and the ranks take turns on the cores."""

    def superstep(ranks: int, transport: str) -> float:
        with scratch() as folder:
            handle = newt.submit(Reduces(), ranks=ranks, transport=transport, spares=0, job_dir=folder / "job")
            return 1e6 * float(handle.result(quiet=True).values[0])

    turns = (CROWD.bit_length() - 1) * max(1, CROWD / len(os.sched_getaffinity(0)))
    for transport in ("grpc", "mpi"):
        floor, peer = turns * superstep(2, transport), f"{turns:.0f} supersteps of 2 ranks"
        row(f"a superstep of {CROWD} ranks, {transport}", superstep(CROWD, transport), peer, floor, "µs")


def main() -> None:
    cases = {case.__name__: case for case in (result, states, arguments, records, prints, crowd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    parser.add_argument("--scale", type=float, default=1.0)
    given = parser.parse_args()
    for name in given.cases or cases:
        cases[name](given.scale)


if __name__ == "__main__":
    main()
