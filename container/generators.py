"""The global generators of `random` and `numpy.random`, which belong to a rank's state as `comm.rng` does."""

import random
from typing import Any

import numpy as np

State = tuple[Any, Any]


def seed(job_seed: int, rank: int) -> None:
    words = np.random.SeedSequence(job_seed, spawn_key=(rank, 1)).generate_state(8)
    random.seed(words[:4].tobytes())
    np.random.seed(words[4:])


def get() -> State:
    return random.getstate(), np.random.get_state(legacy=False)


def put(state: State) -> None:
    random.setstate(state[0])
    np.random.set_state(state[1])
