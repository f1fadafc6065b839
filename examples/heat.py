"""Heat spreading over a square plate whose top edge is held at 100 degrees: a stencil with halos.

python examples/heat.py
newt run examples/heat.py:Heat --arg size=512 --arg steps=5000 --ranks 4 --output plate.npy
"""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

import newt_yarn as newt


class Heat(newt.Program):
    def __init__(self, size: int = 128, steps: int = 1000) -> None:
        self.size = size
        self.steps = steps

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        if self.size < comm.size:
            raise newt.InputError(f"{comm.size} ranks need a size of at least {comm.size}, not {self.size}")
        rows = (self.size + comm.rank) // comm.size
        # This rank's strip, in a frame that holds the plate's edge or the neighbour's nearest row.
        self.strip = np.zeros((rows + 2, self.size + 2))
        if comm.rank == 0:
            self.strip[0] = 100
        return self.diffuse

    @newt.step
    def diffuse(self, comm: newt.Comm) -> object:
        u, inner = self.strip, self.strip[1:-1, 1:-1]
        for sender, row in comm.messages("halo"):
            u[0 if sender < comm.rank else -1] = row
        if comm.superstep > self.steps:
            return newt.done(inner)

        inner += 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * inner)
        if comm.rank > 0:
            comm.send(comm.rank - 1, u[1], tag="halo")
        if comm.rank < comm.size - 1:
            comm.send(comm.rank + 1, u[-2], tag="halo")
        return self.diffuse

    @classmethod
    def write_output(cls, values: Sequence[Any], file: BinaryIO, name: str) -> None:
        np.save(file, np.vstack(values))


if __name__ == "__main__":
    plate = np.vstack(newt.run(Heat(), ranks=2).values)
    print(f"mean temperature {plate.mean():.4f}")
