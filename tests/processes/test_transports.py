"""One suite for both transports, and for ranks that take turns in one process."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import xxhash

import newt_yarn as newt
from tests.faults import assert_undisturbed
from tests.programs import Walk


@pytest.fixture(params=["grpc", "mpi", "inline"])
def how(request):
    return {"inline": True} if request.param == "inline" else {"transport": request.param}


@dataclass
class Particle:
    position: np.ndarray


def awkward(rank):
    grid = np.arange(3_000_000.0).reshape(1500, 2000) + rank
    return [
        bytes([rank]) * 9_000_000,
        grid[::3, ::2],
        grid.T,
        np.asfortranarray(grid[:4, :3]),
        np.empty((0, 3)),
        np.array(rank, ">i2"),
        np.array(["a", None], object),
        np.array([(1, 2.0)], "i4,f8"),
        np.ma.masked_less([1, 2, 3], 2),
        {"nested": [grid[0], (rank, np.float32(0.5))]},
        Particle(grid[:100]),
        np.float64(rank),
        (1, "flat", None),
    ]


class SendsAwkwardValues(newt.Program):
    @newt.step
    def start(self, comm):
        values = awkward(comm.rank)
        for value in values:
            comm.send((comm.rank + 1) % comm.size, value)
        comm.send_all(values[1], tag="all")
        values[1].base[:] = -1
        values[9]["nested"].clear()
        return self.check

    @newt.step
    def check(self, comm):
        for got, sent in zip(comm.received(), awkward((comm.rank - 1) % comm.size), strict=True):
            assert type(got) is type(sent)
            np.testing.assert_equal(getattr(got, "position", got), getattr(sent, "position", sent))
            if isinstance(got, np.ndarray):
                assert (got.dtype, got.shape, got.flags.writeable) == (sent.dtype, sent.shape, True)
        return newt.done([array[0, 1] for array in comm.received("all")])


def test_values_arrive_as_they_were_when_sent(how):
    assert newt.run(SendsAwkwardValues(), ranks=3, **how).values == [[2, 3, 4]] * 3


class SendsOverTwoGiB(newt.Program):
    @newt.step
    def start(self, comm):
        if comm.rank == 1:
            return self.check
        array = np.zeros(2**31 + 4096, np.uint8)
        array[:: 2**20 - 1] = 7
        comm.send(1, array)
        return newt.done(xxhash.xxh3_64_hexdigest(array))

    @newt.step
    def check(self, comm):
        return newt.done(xxhash.xxh3_64_hexdigest(*comm.received()))


def test_a_message_over_two_gib(transport):
    sent, received = newt.run(SendsOverTwoGiB(), transport=transport).values
    assert sent == received


class Storm(newt.Program):
    """Sizes on both sides of every threshold, in random order, between random ranks."""

    SIZES = (0, 100, 4000, 5000, 16_000, 17_000, 31_000, 33_000, 2**20, 8 * 2**20 - 20_000, 8 * 2**20 + 1)

    @newt.step
    def start(self, comm):
        self.sent, self.received = 0, 0
        return self.storm

    @newt.step
    def storm(self, comm):
        self.received += sum(len(value) + int(value[:1].sum()) for value in comm.received())
        if comm.superstep == 150:
            return newt.done((self.sent, self.received))
        for _ in range(comm.rng.integers(3)):
            value = np.full(comm.rng.choice(self.SIZES), 3, np.uint8)
            comm.send(comm.rng.integers(comm.size), value)
            self.sent += len(value) + int(value[:1].sum())
        return self.storm


def test_no_mix_of_sizes_deadlocks(transport):
    sent, received = map(sum, zip(*newt.run(Storm(), ranks=3, transport=transport).values, strict=True))
    assert sent == received > 0


class Hoards(newt.Program):
    """Keeps and changes some of the arrays that it gets, and drops the others."""

    @newt.step
    def start(self, comm):
        self.kept, self.array = [], np.zeros(200_000)
        return self.exchange

    @newt.step
    def exchange(self, comm):
        for array in comm.received()[: comm.superstep % 3]:
            array += 0.5
            self.kept.append(array)
        if comm.superstep == 41:
            shares_memory = "newt-loan" in Path("/proc/self/maps").read_text()
            return newt.done(([set(np.unique(array)) for array in self.kept], shares_memory))
        self.array[:] = comm.superstep
        comm.send(1 - comm.rank, self.array)
        return self.exchange


def test_a_received_array_is_the_receivers_own(transport):
    kept = [{superstep - 0.5} for superstep in range(2, 42) if superstep % 3]
    assert newt.run(Hoards(), transport=transport).values == [(kept, transport == "mpi")] * 2


def test_many_more_ranks_than_cores(transport):
    assert_undisturbed(newt.run(Walk(), ranks=32, transport=transport, spares=0), recoveries=0)
