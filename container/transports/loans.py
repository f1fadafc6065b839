"""Large values between ranks of one machine, with no copy but the one that captures them.

The sender captures into a block of shared memory and lends it. The receiver maps that block and uses it as its own.

- A block's first byte is set while it is lent. The borrower clears it when its last view is gone.
- The owner reuses or empties a block only when it is not lent and its own last view is gone.
- Blocks are anonymous files, so a killed process leaves none behind.
- Both ends keep at most a budget of blocks mapped. Values that do not fit travel as copies.
"""

import mmap
import os
import weakref
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from newt_yarn.bsp import buffers

LEAST_BYTES = 1 << 20

_MOST_BLOCKS = 16
_HEAD_BYTES = mmap.PAGESIZE


class Ticket(NamedTuple):
    pid: int
    descriptor: int
    inode: int


class _Block:
    def __init__(self, size: int) -> None:
        self.size = size
        descriptor = os.memfd_create("newt-loan")
        os.ftruncate(descriptor, _HEAD_BYTES + size)
        self.memory = mmap.mmap(descriptor, 0)
        self.ticket = Ticket(os.getpid(), descriptor, os.fstat(descriptor).st_ino)
        self._lease: weakref.ref[NDArray[np.uint8]] | None = None
        self.address = 0

    def lease(self, size: int) -> NDArray[np.uint8]:
        lease = np.frombuffer(self.memory, np.uint8, size, _HEAD_BYTES)
        self._lease, self.address = weakref.ref(lease), lease.ctypes.data
        return lease

    def is_free(self) -> bool:
        return not self.memory[0] and (self._lease is None or self._lease() is None)

    def empty(self) -> None:
        """Gives the pages back, although a borrower may still have the file mapped."""
        os.ftruncate(self.ticket.descriptor, 0)
        os.close(self.ticket.descriptor)


class Lender:
    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._blocks: list[_Block] = []

    def allocate(self, size: int) -> NDArray[np.uint8]:
        """Uninitialised bytes, which can be lent if there was room."""
        block = self._free_block(size) if size >= LEAST_BYTES else None
        return block.lease(size) if block else buffers.allocate(size)

    def lend(self, data: memoryview) -> Ticket | None:
        """The ticket for data that `allocate` gave. The caller must not touch it again."""
        address = np.frombuffer(data, np.uint8).ctypes.data
        for block in self._blocks:
            if block.address == address:
                block.memory[0] = 1
                return block.ticket
        return None

    def _free_block(self, size: int) -> _Block | None:
        free = [block for block in self._blocks if block.is_free()]
        for block in free:
            if size <= block.size <= 2 * size:
                return block
        # Fresh pages cost more than a copy, so a block is made only if a steady stream of such values would fit.
        size += size // 16
        if 3 * size > self._budget_bytes:
            return None
        while len(self._blocks) == _MOST_BLOCKS or size + sum(one.size for one in self._blocks) > self._budget_bytes:
            if not free:
                return None
            self._blocks.remove(free[-1])
            free.pop().empty()
        self._blocks.append(_Block(size))
        return self._blocks[-1]


class Borrower:
    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._mapped: OrderedDict[Ticket, mmap.mmap] = OrderedDict()

    def borrow(self, ticket: Ticket, size: int) -> NDArray[np.uint8]:
        """Raises OSError if the lender has gone."""
        memory = self._mapped[ticket] = self._mapped.pop(ticket) if ticket in self._mapped else _map(ticket)
        while len(self._mapped) > _MOST_BLOCKS or sum(map(len, self._mapped.values())) > self._budget_bytes:
            self._mapped.popitem(last=False)
        lease = np.frombuffer(memory, np.uint8, size, _HEAD_BYTES)
        weakref.finalize(lease, _give_back, memory, os.getpid()).atexit = False
        return lease


def _map(ticket: Ticket) -> mmap.mmap:
    with open(f"/proc/{ticket.pid}/fd/{ticket.descriptor}", "r+b") as file:
        if os.fstat(file.fileno()).st_ino != ticket.inode:
            raise ProcessLookupError(f"process {ticket.pid} has ended")
        return mmap.mmap(file.fileno(), 0)


def _give_back(memory: mmap.mmap, borrower: int) -> None:
    if os.getpid() == borrower:  # a child that user code forked shares the block, and has no say
        memory[0] = 0
