"""The code inside the stored job directories. They hold a copy of their own."""

import numpy as np

import newt_yarn as newt


class Doubles(newt.Program):
    """It stops in superstep 3 until it has been resumed."""

    base: newt.Constant[np.ndarray]

    @newt.step
    def start(self, comm):
        self.base, self.total = np.arange(3) + comm.rank, np.zeros(3, int)
        return self.double

    @newt.step
    def double(self, comm):
        if comm.superstep == 3 and newt.context().attempt == 0:
            raise newt.InputError("stopped on purpose")
        self.total = 2 * self.total + self.base + sum(comm.received())
        comm.emit((comm.superstep, comm.rank))
        comm.send_all(comm.superstep)
        return newt.done(self.total.tolist()) if comm.superstep == 5 else self.double


class Votes(Doubles):
    @newt.step
    def double(self, comm):
        comm.emit(comm.superstep)
        return newt.done(self.base.tolist()) if comm.superstep == 3 else self.double


class Letters(newt.MapReduce):
    def map(self, line):
        yield from ((letter, 1) for letter in line)

    def reduce(self, letter, ones):
        yield letter, {sum(ones)}
