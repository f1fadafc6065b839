"""Programs for the fault tests."""

import os
import signal
import time
from pathlib import Path

import numpy as np

import newt_yarn as newt


class Walk(newt.Program):
    """Uses all that a checkpoint must hold. Its result changes if any of it is lost or repeated.

    With a `gate`, rank 0 stops in superstep `hold` until the gate is opened or the job has recovered.
    """

    weights: newt.Constant[np.ndarray]

    def __init__(self, steps: int = 20, gate: str = "", hold: int = 12, held_attempts: int = 1):
        self.steps, self.gate, self.hold, self.held_attempts = steps, str(gate), hold, held_attempts

    @newt.step
    def start(self, comm):
        self.weights = comm.rng.random(64)
        self.grid = np.zeros(66)
        self.inner = self.grid[1:-1]
        return self.talk(comm)

    @newt.step
    def walk(self, comm):
        self.disturb(comm)
        (left,) = comm.received("ring")
        self.inner += self.weights * comm.rng.random() + left / 3 + np.random.random()
        self.grid /= comm.reduced("norm") ** 0.25 + sum(comm.received("all"))
        comm.emit((comm.superstep, comm.rank, self.grid.sum()))
        newt.context().count("steps")
        newt.context().progress(norm=comm.reduced("norm"))
        return newt.done(self.grid.tobytes()) if comm.superstep == self.steps else self.talk(comm)

    def talk(self, comm):
        comm.send((comm.rank + 1) % comm.size, self.inner, tag="ring")
        comm.send_all(comm.rng.random(), tag="all")
        comm.reduce("norm", self.grid @ self.grid)
        return self.walk

    def disturb(self, comm):
        attempt = newt.context().attempt
        if self.gate and (comm.rank, comm.superstep) == (0, self.hold) and attempt < self.held_attempts:
            Path(self.gate, f"held-{attempt}").touch()
            while not Path(self.gate, "open").exists():
                time.sleep(0.01)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class DiesWhileRestoring(Walk):
    def __setstate__(self, state):
        if (newt.context().rank, newt.context().attempt) == (1, 1):
            die()
        vars(self).update(state)


class DiesWhileWriting(Walk):
    """Rank 1 dies once its shard of the checkpoint at superstep 10 has been opened."""

    def __init__(self, job_dir):
        super().__init__()
        self.job_dir = str(job_dir)

    def disturb(self, comm):
        if (comm.rank, newt.context().attempt) == (1, 0):
            if comm.superstep == 9:
                self.ballast = np.ones(20_000_000)
            while comm.superstep == 10:
                if list(Path(self.job_dir).glob("gen-*/shards/*.1-rank1.state")):
                    die()
