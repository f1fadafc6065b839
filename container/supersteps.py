"""A rank's main loop: a step, a barrier, and a cut when all ranks agree on one."""

import time
from typing import Any

from .barrier import Barrier
from .checkpoints import Checkpointer
from .machine import Machine

# Flags, of which the barrier gives every rank the union.
UNFINISHED = 1
_WRITING = 2
_NOT_DUE = 4
_OUTPUT_FULL = 8

_OUTPUT_BYTES = 64 << 20
_SHORTEST_STRETCH, _LONGEST_STRETCH = 16, 1024


def ends_a_stretch(superstep: int) -> bool:
    """Replicas must cut at the same supersteps, so time has no say. The short ones are for long steps."""
    return superstep % _LONGEST_STRETCH == 0 or (superstep >= _SHORTEST_STRETCH and superstep.bit_count() == 1)


def run(
    machine: Machine,
    barrier: Barrier,
    checkpointer: Checkpointer,
    every: int | None,
    counters: dict[str, int],
    board: Any,
) -> None:
    """Returns when all ranks have finished."""
    comm, clock, voted = machine.comm, time.monotonic, machine.form.voted
    while True:
        if label := machine.label:
            board[0] = 2 * comm.superstep + 1
            machine.compute(label)
        board[0] = 2 * comm.superstep
        finishing = machine.label is None
        flags = 0 if finishing else UNFINISHED
        if checkpointer.busy:
            flags |= _WRITING
        if clock() < checkpointer.due_at:
            flags |= _NOT_DUE
        if comm._emitted_bytes > _OUTPUT_BYTES:
            flags |= _OUTPUT_FULL
        for _ in barrier.cross(flags, label, finishing):
            pass
        flags = barrier.flags
        if not flags & UNFINISHED:
            board[0] = 2 * comm.superstep
            return
        if every:
            due = comm.superstep % every == 0
        elif voted:
            due = ends_a_stretch(comm.superstep)
        else:
            due = not flags & (_WRITING | _NOT_DUE)
        if due or (flags & _OUTPUT_FULL and not voted):
            checkpointer.cut(machine, counters)
