"""MapReduce jobs for the fault tests, and the steps that those tests share."""

import os
import random
import time
from collections import Counter
from pathlib import Path

import newt_yarn as newt
from tests.support import until

MAPS, REDUCERS = 6, 3
TASKS = MAPS + REDUCERS


class Count(newt.MapReduce):
    """A word count that can be made to wait, or to lie, by cloud and task.

    A task in `hold` waits until the gate is opened. `lie` maps a cloud to the tasks that it gets wrong, the
    same way each time, or with `once` only at its first attempt. A name such as "map" stands for all maps.
    """

    def __init__(self, gate="", hold=(), lie=None, once=False):
        self.gate, self.hold, self.lie, self.once = str(gate), hold, lie or {}, once

    def setup(self):
        context = newt.context()
        self.lies = self.is_among(self.lie.get(context.cloud, ())) and not (self.once and context.attempt)
        if self.gate:
            Path(self.gate, f"{context.cloud} {context.task} {context.attempt}").write_text(str(os.getpid()))
            while self.is_among(self.hold) and not Path(self.gate, "open").exists():
                time.sleep(0.01)

    @staticmethod
    def is_among(tasks):
        task = newt.context().task
        return task in tasks or task.rpartition(" ")[0] in tasks

    def map(self, line):
        newt.context().count("lines")
        for word in line.split():
            yield word, 1 + self.lies

    def reduce(self, word, counts):
        yield word, sum(counts) + self.lies


def write_books(folder):
    """The options of a job of MAPS maps and REDUCERS reduces, and its right answer."""
    rng, counts = random.Random(1), Counter()
    (folder / "in").mkdir()
    for number in range(MAPS):
        words = [f"w{rng.randrange(200):03}" for _ in range(1000)]
        counts.update(words)
        (folder / "in" / f"{number}.txt").write_text(
            "".join(f"{a} {b}\n" for a, b in zip(words[::2], words[1::2], strict=True))
        )
    return {"input": folder / "in", "output": folder / "out", "split_size": 5000, "reducers": REDUCERS}, dict(counts)


def started(gate, task, cloud=0, attempt=0):
    """Waits until an execution has begun, and gives its process's id."""
    mark = gate / f"{cloud} {task} {attempt}"
    return int(until(lambda: mark.exists() and mark.read_text(), f"{mark.name} to start", seconds=120))


def executions(gate):
    """How often each cloud has started each task, by the tasks' own account."""
    return Counter(tuple(path.name.rpartition(" ")[0].split(" ", 1)) for path in gate.glob("[0-9] *"))


def read_text(folder):
    assert (folder / "_SUCCESS").exists()
    lines = (line.split("\t") for part in sorted(folder.glob("part-*")) for line in part.read_text().splitlines())
    return {word: int(count) for word, count in lines}


def assert_right(result, expected, output):
    assert dict(result.records()) == read_text(output) == expected
    assert (result.report["state"], result.report["counters"]) == ("finished", {"lines": 500 * MAPS})
