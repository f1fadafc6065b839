"""A few shared bytes on which a rank shows where it is, so that its agent can tell without asking it."""

import asyncio
import mmap
import random
import tempfile
import time
from typing import IO

_BYTES = 8
_SAMPLE_S = 0.04


def new_file() -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process that it is for)
    file.truncate(_BYTES)
    return file


def attach(descriptor: int) -> "memoryview[int]":
    """One number: twice the superstep, plus one while user code is running."""
    return memoryview(mmap.mmap(descriptor, _BYTES)).cast("Q")


class Sampler:
    """Estimates a rank's time in user code from outside, so that a superstep pays nothing for it."""

    def __init__(self, board: "memoryview[int]") -> None:
        self._board = board
        self._watched_s = self._busy_s = 0.0

    async def run(self) -> None:
        sampled_at = time.monotonic()
        while True:
            await asyncio.sleep(_SAMPLE_S * random.uniform(0.5, 1.5))  # a fixed period could lock on to the steps'
            before, sampled_at = sampled_at, time.monotonic()
            self._watched_s += sampled_at - before
            self._busy_s += (sampled_at - before) * (self._board[0] % 2)

    def take(self) -> tuple[float, float]:
        """The seconds watched since the last call, and those of them spent in user code."""
        taken, self._watched_s, self._busy_s = (self._watched_s, self._busy_s), 0.0, 0.0
        return taken
