import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.run import KINDS, simulate

FAULTS = {
    *("container killed", "container frozen", "container preempted", "process killed", "launch failed"),
    *("master killed", "master paused", "master overtaken", "job resumed", "worker slowed"),
    *("stream stalled", "link broken", "link cut", "cloud cut off", "cloud lost"),
    *("storage error", "storage slowed", "read unanswered", "file damaged", "manifest damaged", "map output lost"),
    *("host lied", "vote withheld", "Byzantine agree", "Byzantine lie", "Byzantine claim a bug", "Byzantine flood"),
    *("Byzantine impersonate", "Byzantine forge certificate", "Byzantine vote on other input"),
    *("Byzantine relay", "Byzantine talk nonsense"),
}


def test_every_seed_is_safe_and_finishes_and_every_kind_of_fault_fires():
    fired = Counter()
    for seed in range(800):
        run = simulate(seed)
        if run.failure:
            pytest.fail(run.story(), pytrace=False)
        fired += run.world.fired
    assert fired.keys() == FAULTS


def test_a_seed_replays_exactly_under_another_hash_seed():
    def histories(hash_seed):
        command = [sys.executable, "-m", "tests.simulation", "--seeds", str(4 * len(KINDS)), "--history"]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        ended = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, check=True)
        return ended.stdout.splitlines()

    first = histories("1")
    assert sum(b"FAULT" in line for line in first) > 100
    assert first == histories("2")
