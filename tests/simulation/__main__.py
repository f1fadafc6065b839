"""Runs a range of seeds, and tells the story of the first that fails."""

import argparse
import math
import sys
import time
from collections import Counter

from tests.simulation.run import simulate
from tests.simulation.world import BEGINNING

_PROGRESS_SEEDS = 5000


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--history", action="store_true", help="print the whole history of every run")
    parser.add_argument("--keep-going", action="store_true", help="go on after a failure, with one line for each")
    parser.add_argument("--voted-bsp", action="store_true", help="run voted BSP jobs instead of the other kinds")
    given = parser.parse_args()
    fired, failures, simulated_s, began = Counter(), 0, 0.0, time.process_time()
    for done, seed in enumerate(range(given.first, given.first + given.seeds), 1):
        run = simulate(seed, given.voted_bsp)
        fired += run.world.fired
        failures += bool(run.failure)
        simulated_s += run.world.now - BEGINNING
        if given.history:
            print(run.story(math.inf))
        elif run.failure:
            print(f"seed {seed}: {' / '.join(run.failure.splitlines())}" if given.keep_going else run.story())
        if run.failure and not given.keep_going:
            return 1
        if done % _PROGRESS_SEEDS == 0 or done == given.seeds:
            cost = f"{simulated_s / 3600:.1f} simulated hours in {time.process_time() - began:.0f} s of CPU"
            print(f"{done:,} seeds, {failures} failed: {fired.total():,} faults, {cost}", file=sys.stderr, flush=True)
    for kind, count in sorted(fired.items()):
        print(f"{count:10,}  {kind}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
