"""Which container runs which rank, and since when.

Invariants:

- An epoch is (generation, counter), and its ranks are started once, all from the same checkpoint.
- A healthy container keeps its rank, and so its cached shard. Its process is always a fresh one.
- Reports of any other epoch are ignored.
"""

import itertools

from newt_yarn.bsp import topology
from newt_yarn.protocol import control_pb2
from newt_yarn.protocol.control_pb2 import Empty, Manifest, Offered, Prepared, Start

from ..events import Command, Send
from ..membership import Member


class Epochs:
    def __init__(self, ranks: int, generation: int, out: list[Command]) -> None:
        self.rank_of: dict[str, int] = {}
        self.prepared: dict[int, Prepared] = {}
        self.resumed: set[int] = set()
        self.started = False
        self._ranks = ranks
        self._generation = generation
        self._counter = 0
        self._out = out
        self._vacant = list(range(ranks))[::-1]
        self._offers: dict[int, Offered] = {}

    @property
    def epoch(self) -> str:
        return f"{self._generation}.{self._counter}"

    @property
    def ready(self) -> bool:
        return not self.started and len(self.prepared) == self._ranks

    @property
    def running(self) -> bool:
        return len(self.resumed) == self._ranks

    def fill(self, members: dict[str, Member]) -> None:
        """Gives vacant ranks to the members that have none, oldest first. Those are among the last to have joined."""
        if self._vacant:
            unranked = (container for container in reversed(members) if container not in self.rank_of)
            spares = list(itertools.islice(unranked, len(members) - len(self.rank_of)))
            while spares and self._vacant:
                self.rank_of[container := spares.pop()] = self._vacant.pop()
                self.send(container, control_pb2.Command(prepare=Empty()))

    def vacate(self, container: str) -> None:
        rank = self.rank_of.pop(container)
        self._vacant.append(rank)
        self.prepared.pop(rank, None)

    def advance(self) -> None:
        """Ends the epoch, whatever stage it was at."""
        self._counter += 1
        self.started = False
        self.prepared, self.resumed, self._offers = {}, set(), {}
        self.send_all(control_pb2.Command(prepare=Empty()))

    def start(self, attempt: int, checkpoint: Manifest | None, job: str) -> None:
        self.started = True
        numbers: dict[str, int] = {}
        machines = [numbers.setdefault(self.prepared[rank].machine, len(numbers)) for rank in range(self._ranks)]
        for container, rank in self.rank_of.items():
            start = Start(rank=rank, attempt=attempt)
            if self.prepared[rank].machine:
                start.machines.extend(machines)
                start.world = f"{job}-{self.epoch}"
            for peer in topology.partners(rank, self._ranks).all():
                start.partners[peer] = self.prepared[peer].address
            if checkpoint:
                start.superstep = checkpoint.superstep
                start.shard.CopyFrom(checkpoint.shards[rank])
            self.send(container, control_pb2.Command(start=start))

    def offered(self, rank: int, offer: Offered) -> None:
        self._offers[rank] = offer
        if len(self._offers) == self._ranks:
            entries = {key: value for one in self._offers.values() for key, value in one.entries.items()}
            self._offers = {}
            self.send_all(control_pb2.Command(share=Offered(entries=entries)))

    def send(self, container: str, command: control_pb2.Command) -> None:
        command.epoch = self.epoch
        self._out.append(Send(container, command))

    def send_all(self, command: control_pb2.Command) -> None:
        for container in self.rank_of:
            self.send(container, command)
