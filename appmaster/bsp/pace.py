"""How fast the supersteps go, and which ranks hold one up."""

from collections import deque
from dataclasses import dataclass

from newt_yarn.protocol.control_pb2 import Heartbeat

STALL_S = 30.0

_STALL_FACTOR = 5
_RATE_WINDOW_S = 5.0


@dataclass(frozen=True)
class Stall:
    superstep: int
    ranks: list[int]
    seconds: float
    timed_out: bool

    def __str__(self) -> str:
        shown = ", ".join(map(str, self.ranks[:10])) + (" and more" if len(self.ranks) > 10 else "")
        ranks = f"ranks {shown} are" if len(self.ranks) > 1 else f"rank {shown} is"
        return f"{ranks} still computing superstep {self.superstep} after {self.seconds:.1f} s"


class Pace:
    def __init__(self, step_timeout: float | None) -> None:
        self.superstep = 0
        self._timeout = step_timeout
        self._computing: dict[int, Heartbeat] = {}
        self._marks: deque[tuple[float, int]] = deque()
        self._longest_s = 0.0
        self._announced: set[tuple[int, bool]] = set()

    def restart(self, superstep: int) -> None:
        self.superstep = superstep
        self._computing.clear()
        self._marks.clear()
        self._announced.clear()

    def beat(self, rank: int, heartbeat: Heartbeat, now: float) -> None:
        earlier = self._computing.pop(rank, None)
        if earlier and earlier.superstep < heartbeat.superstep:
            self._longest_s = max(self._longest_s, earlier.computing_s)
        if heartbeat.computing_s:
            self._computing[rank] = heartbeat
        if heartbeat.superstep > self.superstep:
            self.superstep = heartbeat.superstep
            self._announced.clear()
            self._marks.append((now, self.superstep))
            while len(self._marks) > 2 and now - self._marks[1][0] > _RATE_WINDOW_S:
                self._marks.popleft()

    def rate(self) -> float | None:
        """Supersteps a second, of late."""
        if len(self._marks) < 2 or (seconds := self._marks[-1][0] - self._marks[0][0]) < 0.15:
            return None
        return (self._marks[-1][1] - self._marks[0][1]) / seconds

    def new_stall(self) -> Stall | None:
        """A superstep that is far longer than any before, or past the timeout. Each is given once."""
        slowest = max(self._computing.values(), key=lambda beat: beat.computing_s, default=None)
        if slowest is None:
            return None
        timed_out = self._timeout is not None and slowest.computing_s > self._timeout
        stalled = timed_out or slowest.computing_s > max(STALL_S, _STALL_FACTOR * self._longest_s)
        if not stalled or (slowest.superstep, timed_out) in self._announced:
            return None
        self._announced.add((slowest.superstep, timed_out))
        ranks = sorted(rank for rank, beat in self._computing.items() if beat.superstep == slowest.superstep)
        return Stall(slowest.superstep, ranks, slowest.computing_s, timed_out)
