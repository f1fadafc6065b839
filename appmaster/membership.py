"""Which containers belong to the job.

Invariants:

- A container that was given up never comes back, whatever it says later: it may still be running.
- Only the agent's own messages show that a container is alive. YARN takes ten minutes to miss a node.
"""

from dataclasses import dataclass

from newt_yarn.errors import ClusterError

from .events import Command, ReleaseContainer, RequestContainer

SILENCE_S = 10.0
LAUNCH_S = 120.0
FAILED_LAUNCHES = 5
REPLACEMENT_PATIENCE = 30
"""A job that has been running waits this many times `allocation_timeout` for a replacement."""

_MAX_BACKOFF_S = 60.0


@dataclass
class Member:
    host: str
    pid: int
    heard_at: float


class Membership:
    def __init__(self, generation: int, out: list[Command]) -> None:
        self.members: dict[str, Member] = {}
        self.failed_launches = 0
        """Containers in a row that ended without joining."""
        self.last_loss = ""
        self._out = out
        self._generation = generation
        self.requested = 0
        self.pending: dict[str, float | None] = {}
        """Requested containers, each with the time at which it was granted."""
        self._quiet_until = 0.0

    def maintain(self, wanted: int, now: float, away_from: frozenset[str] = frozenset()) -> None:
        """Requests containers until this many are there or on their way."""
        while now >= self._quiet_until and len(self.members) + len(self.pending) < wanted:
            name = f"{self._generation}-{self.requested}"
            self.requested += 1
            self.pending[name] = None
            self._out.append(RequestContainer(name, away_from))

    def granted(self, container: str, now: float) -> None:
        if container in self.pending and self.pending[container] is None:
            self.pending[container] = now

    def joined(self, container: str, host: str, pid: int, now: float) -> bool:
        if container not in self.pending:
            self._out.append(ReleaseContainer(container))
            return False
        del self.pending[container]
        self.members[container] = Member(host, pid, now)
        self.failed_launches = 0
        return True

    def heard(self, container: str, now: float) -> bool:
        if member := self.members.get(container):
            member.heard_at = now
        return member is not None

    def give_up(self, container: str, reason: str, now: float) -> None:
        if container in self.pending:
            del self.pending[container]
            self.failed_launches += 1
            self._quiet_until = now + min(0.25 * self.failed_launches**2, _MAX_BACKOFF_S)
        elif self.members.pop(container, None) is None:
            return
        self.last_loss = reason
        self._out.append(ReleaseContainer(container))

    def launch_error(self) -> ClusterError:
        return ClusterError(f"{self.failed_launches} containers in a row failed to start: {self.last_loss}")

    def overdue(self, now: float) -> list[tuple[str, str]]:
        """The containers that have been silent for too long, each with the reason."""
        silent = [name for name, member in self.members.items() if now - member.heard_at > SILENCE_S]
        late = [name for name, granted in self.pending.items() if granted is not None and now - granted > LAUNCH_S]
        return [(name, f"it was silent for {SILENCE_S:.0f} s") for name in silent] + [
            (name, f"it did not start within {LAUNCH_S:.0f} s") for name in late
        ]
