"""What a job costs under each way of checking it: task counts, and Equation 1 of the BFT MapReduce paper."""

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from newt_yarn.voting.quorum import Quorum


class PhaseCost(NamedTuple):
    tasks: int
    task_seconds: float


class Cost(NamedTuple):
    scheme: str
    clouds: int
    """Those that compute when nothing goes wrong."""
    executions: int
    seconds: float


def startup_seconds(past: dict[str, Any], workers: int) -> float:
    """From a past job's report. On a cluster workers start side by side; a local job's take turns on the cores."""
    seconds = float(past["seconds"]["startup"])
    if not past["local"]:
        return seconds
    active, cores = len(Quorum(past["t"], past["f"]).active), len(os.sched_getaffinity(0))
    return seconds * max(cores, active * workers) / max(cores, active * int(past["workers"]))


def predict(
    phases: Sequence[PhaseCost], slots: int, quorum: Quorum, fixed_seconds: float = 0.0, wrong: int = 0
) -> list[Cost]:
    """`slots` is how many tasks a cloud runs at a time, and `wrong` how many executions give a wrong answer."""
    tasks, f, active = sum(phase.tasks for phase in phases), quorum.f, len(quorum.active)

    def seconds(replicas: int, clouds: int) -> float:
        # Equation 1, with the replicas inside the ceiling: they are scheduled together, not as waves one after another.
        return fixed_seconds + sum(math.ceil(replicas * n / (slots * clouds)) * each for n, each in phases)

    longest_s = max(phase.task_seconds for phase in phases)
    return [
        Cost("plain", 1, tasks, seconds(1, 1)),
        Cost("voted", active, (f + 1) * tasks + wrong, seconds(f + 1, active) + math.ceil(wrong / slots) * longest_s),
        Cost("state-machine replication", quorum.clouds, (2 * f + 1) * tasks, seconds(2 * f + 1, quorum.clouds)),
        Cost("whole-job comparison", active, (f + 1 + wrong) * tasks, seconds(f + 1, active) + wrong * seconds(1, 1)),
    ]
