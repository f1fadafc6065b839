"""Runs all ranks of a program in the calling thread, in turn, so that a debugger can follow them."""

import socket
from collections.abc import Callable, Sequence
from typing import Any

from newt_yarn import running
from newt_yarn.bsp.comm import Comm
from newt_yarn.bsp.forms import form_for
from newt_yarn.options import Options
from newt_yarn.protocol.control_pb2 import Shard
from newt_yarn.shipping import snapshot
from newt_yarn.shipping.codec import Codec
from newt_yarn.storage import StoredPath

from . import blame
from .barrier import Barrier
from .checkpoints import outcome_shard
from .generators import Generators
from .inline_files import beside_the_code
from .machine import Machine, StepRaised
from .supersteps import UNFINISHED
from .transports.memory import MemoryTransport, new_links

Ran = tuple[list[Any], list[bytes], list[Shard], int]
"""The ranks' values, their stored records, their shards, and the number of supersteps."""


Observer = Callable[[list[Machine]], bool]
"""Sees the ranks after each barrier, and says whether to go on."""


def run(state: Sequence[Any], codec: Codec, options: Options, observe: Observer = lambda _: True) -> Ran:
    with beside_the_code(options.files) as locate:
        return _run(state, codec, options, locate, observe)


def _run(
    state: Sequence[Any], codec: Codec, options: Options, locate: Callable[[str], StoredPath], observe: Observer
) -> Ran:
    ranks, links, host = range(options.ranks), new_links(), socket.gethostname()
    transports = [MemoryTransport(rank, links) for rank in ranks]
    contexts = [running.Context(locate, host, rank=rank) for rank in ranks]
    programs = [snapshot.restore([bytearray(part) for part in state], codec) for _ in ranks]
    machines, form, generators = [], form_for(options, codec), Generators(type(programs[0]))
    for rank, program in enumerate(programs):
        machines.append(Machine(program, Comm(rank, options.ranks, options.seed, form), form, generators))
        machines[-1].freeze_constants()
    barriers = [Barrier(machine.comm, transport) for machine, transport in zip(machines, transports, strict=True)]
    callers, drawn = generators.get(), []
    try:
        for rank in ranks:
            generators.seed(options.seed, rank)
            drawn.append(generators.get())
        while True:
            labels = [machine.label for machine in machines]
            for rank, label in enumerate(labels):
                if label:
                    generators.put(drawn[rank])
                    _compute(machines[rank], contexts[rank], label)
                    drawn[rank] = generators.get()
            cross_all(barriers, transports, labels, [machine.label is None for machine in machines])
            if not observe(machines) or not barriers[0].flags & UNFINISHED:
                break
    finally:
        generators.put(callers)
    values = [form.restore([bytearray(p) for p in m.snapshot_state().parts]) for m in machines]
    emitted = sorted((record for machine in machines for record in machine.comm._emitted), key=lambda r: r[0])
    shards = [outcome_shard(machine, context.counters) for machine, context in zip(machines, contexts, strict=True)]
    return values, [data for _, data in emitted], shards, machines[0].comm.superstep


def cross_all(
    barriers: Sequence[Barrier],
    transports: Sequence[MemoryTransport],
    labels: Sequence[str | None],
    finished: Sequence[bool],
) -> None:
    """Advances each rank through its barrier for as long as what it waits for has arrived."""
    crossings = {
        rank: barrier.cross(0 if finished[rank] else UNFINISHED, labels[rank], finished[rank])
        for rank, barrier in enumerate(barriers)
    }
    awaited: dict[int, int | None] = {}
    while crossings:
        for rank, crossing in list(crossings.items()):
            while (peer := awaited.get(rank)) is None or transports[rank].has_arrived(peer):
                awaited[rank] = next(crossing, None)
                if awaited[rank] is None:
                    del crossings[rank]
                    break


def _compute(machine: Machine, context: running.Context, label: str) -> None:
    running.current, context.comm = context, machine.comm
    try:
        machine.compute(label)
    except StepRaised as wrapper:
        blame.reraise(wrapper)
    finally:
        running.current = None
