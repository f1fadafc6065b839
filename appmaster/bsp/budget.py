"""Whether a failure is worth another try.

- An exception is retried once. The same one at the same place and superstep ends the job.
- Other failures are counted, and the count starts afresh at a commit beyond every earlier one.
- Preemption is free. A second kill for memory ends the job.
- A checkpoint that cannot be stored is skipped, until none has been stored for ten minutes.
"""

from newt_yarn.errors import ClusterError, NewtError, ProgramError

from ..patience import RETRIES

_STORAGE_PATIENCE_S = 600.0


class Budget:
    def __init__(self, furthest: int) -> None:
        self._furthest = furthest
        self._places: set[str] = set()
        self._charges: list[tuple[str, bool]] = []
        """For each failure: the lost container, if any, and whether the user's code is suspect."""
        self._memory_kills = 0
        self.failed_checkpoints = 0
        self._failing: tuple[float, int] | None = None
        """Since when checkpoints have failed, and how many of them were final."""

    @property
    def storage_is_failing(self) -> bool:
        return self._failing is not None

    @property
    def spent(self) -> int:
        return len(self._charges)

    def committed(self, superstep: int) -> None:
        self._failing = None
        if superstep > self._furthest:
            self._furthest = superstep
            self._charges.clear()
            self._memory_kills = 0

    def raised(self, place: str, message: str) -> NewtError | None:
        if place in self._places:
            return ProgramError(message)
        self._places.add(place)
        return self.charge(message, by_program=True)

    def charge(self, message: str, *, container: str = "", by_program: bool = False) -> NewtError | None:
        self._charges.append((container, by_program))
        if len(self._charges) <= RETRIES:
            return None
        kind = ProgramError if all(suspect for _, suspect in self._charges) else ClusterError
        return kind(f"{message}\nThe job failed {len(self._charges)} times without reaching a new checkpoint.")

    def refund(self, container: str) -> None:
        """YARN says that it preempted a container only some time after its loss was noticed."""
        self._charges = [charge for charge in self._charges if charge[0] != container]

    def out_of_memory(self, message: str) -> NewtError | None:
        self._memory_kills += 1
        if self._memory_kills < 2:
            return None
        return ClusterError(f"{message}\nGo on with more memory: newt resume JOB_DIR --memory SIZE")

    def checkpoint_failed(self, message: str, final: bool, now: float) -> NewtError | None:
        self.failed_checkpoints += 1
        since, finals = self._failing or (now, 0)
        self._failing = since, finals + final
        if now - since <= _STORAGE_PATIENCE_S and finals + final < RETRIES:
            return None
        return ClusterError(f"{'the result' if final else 'checkpoints'} could not be stored: {message}")
