"""One run, from its seed."""

import traceback
from typing import NamedTuple

from tests.simulation.bsp import BspJob
from tests.simulation.mapreduce import MapReduceJob
from tests.simulation.voted_bsp import VotedBspJob
from tests.simulation.world import Violation, World

BSP = None
KINDS = (BSP,) * 7 + ((0, 0),) * 3 + ((0, 1), (0, 2)) + ((1, 1),) * 5 + ((1, 2), (1, 3), (2, 3))
"""Seed n runs kind n modulo their number: a BSP job, or a MapReduce job with this t and f."""
VOTED_BSP_KINDS = ((0, 1),) * 3 + ((1, 1),) * 6 + ((2, 3),)
"""The same for voted BSP jobs, whose seeds are a series of their own."""

_SHOWN_LINES = 150


class Run(NamedTuple):
    seed: int
    world: World
    failure: str
    voted_bsp: bool

    def story(self, lines=_SHOWN_LINES):
        history = self.world.history()
        shown = history if len(history) <= lines else [history[0], "...", *history[-lines:]]
        again = f"python -m tests.simulation --first {self.seed} --seeds 1 --history" + " --voted-bsp" * self.voted_bsp
        return "\n".join([*shown, f"seed {self.seed}: {self.failure or 'passed'}", f"To replay it: {again}"])


def kind_of(seed, voted_bsp=False):
    kinds = VOTED_BSP_KINDS if voted_bsp else KINDS
    return kinds[seed % len(kinds)]


def simulate(seed, voted_bsp=False):
    world, kind, failure = World(seed), kind_of(seed, voted_bsp), ""
    try:
        (BspJob(world) if kind is BSP else (VotedBspJob if voted_bsp else MapReduceJob)(world, *kind)).run()
    except Violation as violation:
        failure = str(violation)
    except Exception:
        failure = f"a crash\n{traceback.format_exc()}"
    return Run(seed, world, failure, voted_bsp)
