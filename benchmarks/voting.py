"""What voting costs, and the BFT MapReduce paper's Figures 3 to 5 from real runs.

python -m benchmarks.voting [PLOT.png]. The voted word count is beside Spark's in benchmarks.mapreduce.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import newt_yarn as newt
from benchmarks.harness import row, scratch
from newt_yarn.algorithms.wordcount import WordCount
from newt_yarn.voting.cost import PhaseCost, predict, startup_seconds
from newt_yarn.voting.quorum import Quorum
from tests.links import rerouted

MAP_S, REDUCE_S = 0.8, 0.6
"""The paper's task times, divided by 20."""
REDUCERS = 8


class Sleeps(newt.MapReduce):
    """Its tasks take time but no CPU, so each cloud has its slots to itself, as on separate machines."""

    def __init__(self, scale: float = 1.0, wrong: bool = False) -> None:
        self.scale, self.wrong = scale, wrong

    def setup(self) -> None:
        time.sleep(self.scale * (MAP_S if "map" in str(newt.context().task) else REDUCE_S))

    def map(self, line: str) -> Iterator[tuple[str, int]]:
        yield line, 1 + (self.wrong and (newt.context().cloud, newt.context().task) == (0, "map 0"))

    def reduce(self, line: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield line, sum(counts)


def run(
    job: newt.MapReduce, text: bytes, maps: int, delay_s: float = 0, **options: Any
) -> tuple[float, dict[str, Any]]:
    with scratch() as folder:
        (folder / "in").write_bytes(text)
        paths = {"input": folder / "in", "output": folder / "out", "job_dir": folder / "job"}
        began = time.perf_counter()
        handle = newt.submit(job, **paths, split_size=-(-len(text) // maps), reducers=REDUCERS, **options)
        with rerouted(handle, [(0, 1), (0, 2), (1, 2)], delay_s) if delay_s else nullcontext():
            report = handle.result(quiet=True).report
        return time.perf_counter() - began, report


def sleeping(
    maps: int, workers: int, scale: float = 1.0, wrong: bool = False, **options: Any
) -> tuple[float, dict[str, Any]]:
    return run(Sleeps(scale, wrong), b"".join(b"%07d\n" % n for n in range(maps)), maps, workers=workers, **options)


def traffic() -> None:
    found = []
    for size in (10**7, 10**9):
        _, report = run(WordCount(), (b"a" * 499 + b" " + b"b" * 499 + b"\n") * (size // 1000), 32, clouds=3)
        assert (report["executions"], report["repair_bytes"]) == (2 * report["tasks"], 0)
        found.append((report["digest_bytes"] + report["beacon_bytes"]) / report["tasks"] / 1000)
    row("between clouds for each task, 1 GB of input", found[1], "10 MB of input", found[0], "KB", "under 8 KB")


def own_slots() -> None:
    plain, _ = sleeping(16, 2, scale=2)
    row("voted, tasks that sleep", sleeping(16, 2, scale=2, clouds=3)[0], "plain", plain, target="1.1")
    slow, _ = sleeping(16, 2, scale=2, clouds=3, delay_s=0.1)
    row("voted, with 100 ms each way between clouds", slow, "plain", plain, target="1.1")


def figures(plot: Path | None) -> None:
    """Each prediction is made from the report of one other run: 16 maps on 2 workers, plain or voted."""
    shapes = [(16, 2), (16, 4), (16, 8), (8, 4), (32, 4)]
    measured = {clouds: {shape: sleeping(*shape, clouds=clouds) for shape in shapes} for clouds in (1, 3)}
    predicted: dict[int, dict[tuple[int, int], float]] = {1: {}, 3: {}}
    for clouds, runs in measured.items():
        past = runs[shapes[0]][1]
        map_s, reduce_s = (phase["task_seconds"] for phase in past["phases"])
        for (maps, workers), (seconds, report) in runs.items():
            phases = [PhaseCost(maps, map_s), PhaseCost(REDUCERS, reduce_s)]
            cost = predict(phases, workers, Quorum(1, 1), startup_seconds(past, workers))[clouds > 1]
            assert cost.executions == report["executions"]
            predicted[clouds][maps, workers] = cost.seconds
            if (maps, workers) != shapes[0]:
                row(
                    f"plan: {cost.scheme}, {maps} maps, {workers} workers",
                    cost.seconds,
                    "measured",
                    seconds,
                    target="0.85 to 1.15",
                )
    _, faulty = sleeping(16, 4, scale=0, wrong=True, clouds=3)
    row("executions with one corrupt map", faulty["executions"], "with none", 2 * faulty["tasks"], "", "one more")
    if plot:
        draw(plot, measured, predicted)


def draw(plot: Path, measured: dict[int, Any], predicted: dict[int, Any]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.2), layout="constrained")
    counts, by_workers, by_maps = figure.subplots(1, 3)
    maps, workers = [8, 16, 32], [2, 4, 8]
    for clouds, name, colour in ((1, "plain", "tab:blue"), (3, "voted, t = f = 1", "tab:orange")):
        ran = [measured[clouds][n, 4][1] for n in maps]
        counts.plot(
            maps, [one["executions"] - REDUCERS * (1 + clouds // 2) for one in ran], "o-", color=colour, label=name
        )
        for axes, xs, shapes in (
            (by_workers, workers, [(16, n) for n in workers]),
            (by_maps, maps, [(n, 4) for n in maps]),
        ):
            axes.plot(
                xs, [measured[clouds][shape][0] for shape in shapes], "o", color=colour, label=f"{name}: measured"
            )
            axes.plot(xs, [predicted[clouds][shape] for shape in shapes], "--", color=colour, label="newt plan")
    counts.plot(maps, [3 * n for n in maps], ":", color="grey", label="state-machine replication (computed)")
    counts.set(title="Map executions", xlabel="splits")
    by_workers.set(title="Makespan, 16 maps", xlabel="workers in each cloud", ylabel="seconds")
    by_maps.set(title="Makespan, 4 workers", xlabel="splits", ylabel="seconds")
    for axes in (counts, by_workers, by_maps):
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False, fontsize=8)
    figure.savefig(plot, dpi=90)


if __name__ == "__main__":
    traffic()
    own_slots()
    figures(Path(sys.argv[1]) if sys.argv[1:] else None)
