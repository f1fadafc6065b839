"""Which containers belong to the job.

Invariants:

- A container that was given up never comes back, whatever it says later: it may still be running.
- Only the agent's own messages show that a container is alive. YARN takes ten minutes to miss a node.
"""

from dataclasses import dataclass

from .events import Command, ReleaseContainer, RequestContainer

SILENCE_S = 10.0
LAUNCH_S = 120.0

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
        self._named = 0
        self._pending: dict[str, float | None] = {}
        """Requested containers, each with the time at which it was granted."""
        self._quiet_until = 0.0

    def maintain(self, wanted: int, now: float) -> None:
        """Requests containers until this many are there or on their way."""
        while now >= self._quiet_until and len(self.members) + len(self._pending) < wanted:
            name = f"{self._generation}-{self._named}"
            self._named += 1
            self._pending[name] = None
            self._out.append(RequestContainer(name))

    def granted(self, container: str, now: float) -> None:
        if container in self._pending and self._pending[container] is None:
            self._pending[container] = now

    def joined(self, container: str, host: str, pid: int, now: float) -> bool:
        if container not in self._pending:
            self._out.append(ReleaseContainer(container))
            return False
        del self._pending[container]
        self.members[container] = Member(host, pid, now)
        self.failed_launches = 0
        return True

    def heard(self, container: str, now: float) -> bool:
        if member := self.members.get(container):
            member.heard_at = now
        return member is not None

    def give_up(self, container: str, reason: str, now: float) -> None:
        if container in self._pending:
            del self._pending[container]
            self.failed_launches += 1
            self._quiet_until = now + min(0.25 * self.failed_launches**2, _MAX_BACKOFF_S)
        elif self.members.pop(container, None) is None:
            return
        self.last_loss = reason
        self._out.append(ReleaseContainer(container))

    def overdue(self, now: float) -> list[tuple[str, str]]:
        """The containers that have been silent for too long, each with the reason."""
        silent = [name for name, member in self.members.items() if now - member.heard_at > SILENCE_S]
        late = [name for name, granted in self._pending.items() if granted is not None and now - granted > LAUNCH_S]
        return [(name, f"it was silent for {SILENCE_S:.0f} s") for name in silent] + [
            (name, f"it did not start within {LAUNCH_S:.0f} s") for name in late
        ]
