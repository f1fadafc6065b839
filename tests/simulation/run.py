"""One run, from its seed."""

import traceback
from typing import NamedTuple

from tests.simulation.bsp import BspJob
from tests.simulation.mapreduce import MapReduceJob
from tests.simulation.world import Violation, World

BSP = None
KINDS = (BSP,) * 7 + ((0, 0),) * 3 + ((0, 1), (0, 2)) + ((1, 1),) * 5 + ((1, 2), (1, 3), (2, 3))
"""Seed n runs kind n modulo their number: a BSP job, or a MapReduce job with this t and f."""

_SHOWN_LINES = 150


class Run(NamedTuple):
    seed: int
    world: World
    failure: str

    def story(self, lines=_SHOWN_LINES):
        history = self.world.history()
        shown = history if len(history) <= lines else [history[0], "...", *history[-lines:]]
        again = f"python -m tests.simulation --first {self.seed} --seeds 1 --history"
        return "\n".join([*shown, f"seed {self.seed}: {self.failure or 'passed'}", f"To replay it: {again}"])


def kind_of(seed):
    return KINDS[seed % len(KINDS)]


def simulate(seed):
    world, kind = World(seed), kind_of(seed)
    try:
        (BspJob(world) if kind is BSP else MapReduceJob(world, *kind)).run()
    except Violation as violation:
        return Run(seed, world, str(violation))
    except Exception:
        return Run(seed, world, f"a crash\n{traceback.format_exc()}")
    return Run(seed, world, "")
