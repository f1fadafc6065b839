"""The barrier's cost and its bits, on an in-memory transport."""

import math
import random

import numpy as np
import pytest

from newt_yarn.bsp.comm import Comm
from newt_yarn.container.barrier import Barrier
from newt_yarn.container.inline import cross_all
from newt_yarn.container.transports.memory import MemoryTransport, new_links
from newt_yarn.shipping.codec import Codec
from newt_yarn.shipping.snapshot import Pickled


class Counting(MemoryTransport):
    def __init__(self, rank, links):
        super().__init__(rank, links)
        self.frames, self.peers = 0, set()

    def send(self, peer, data):
        self.frames += 1
        self.peers.add(peer)
        super().send(peer, data)


def superstep(size, step):
    links = new_links()
    comms, transports = (
        [Comm(rank, size, 0, Pickled(Codec({}))) for rank in range(size)],
        [Counting(r, links) for r in range(size)],
    )
    for comm in comms:
        step(comm)
    cross_all(list(map(Barrier, comms, transports)), transports, ["step"] * size, [False] * size)
    assert not any(links.values())
    return comms, transports


@pytest.mark.parametrize("size", [4, 64, 1024])
@pytest.mark.parametrize(("halo", "links"), [(10, 0), (10_000, 2)])
def test_a_ranks_cost_is_log_p_plus_its_large_neighbours(size, halo, links):
    def step(comm):
        comm.reduce("sum", 1)
        for side in (-1, 1):
            comm.send((comm.rank + side) % size, np.full(halo, comm.rank), tag=side)

    comms, transports = superstep(size, step)
    assert {transport.frames for transport in transports} == {math.log2(size) + links}
    assert max(len(transport.peers) for transport in transports) <= math.log2(size) + links
    assert [(comm.reduced("sum"), comm.received(1)[0][0]) for comm in comms] == [
        (size, (r - 1) % size) for r in range(size)
    ]


@pytest.mark.parametrize("size", range(1, 20))
def test_any_traffic_arrives_in_order_and_all_ranks_get_the_same_bits(size):
    rng, expected = random.Random(size), [[] for _ in range(size)]
    terms = [rng.random() * 10 ** rng.randrange(20) for _ in range(size)]

    def step(comm):
        comm.reduce("sum", terms[comm.rank])
        for _ in range(rng.randrange(6)):
            to, value = rng.randrange(size + 1), rng.randbytes(rng.choice([3, 40_000]))
            comm.send_all(value) if to == size else comm.send(to, value)
            for receiver in range(size) if to == size else [to]:
                expected[receiver].append((comm.rank, value))

    comms, _ = superstep(size, step)
    assert [comm.messages() for comm in comms] == expected
    (total,) = {comm.reduced("sum") for comm in comms}
    assert total == pytest.approx(math.fsum(terms))
