"""The arithmetic of voting: n = 2t + 1 clouds, of which t may be faulty, and at most f equal wrong answers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from newt_yarn.errors import InputError

Voter = tuple[int, str]
"""A cloud, and a host in it."""

_SECOND_CHANCES = 2


@dataclass(frozen=True)
class Quorum:
    t: int
    f: int

    @classmethod
    def of(cls, clouds: int, faults: int | None) -> "Quorum":
        if clouds % 2 == 0:
            raise InputError(f"voting needs an odd number of clouds, 2t + 1, not {clouds}")
        t = clouds // 2
        if faults is not None and faults < t:
            raise InputError(
                f"faults={faults} is too few for {clouds} clouds: {t} of them may all give one wrong answer"
            )
        return cls(t, t if faults is None else faults)

    @property
    def clouds(self) -> int:
        return 2 * self.t + 1

    @property
    def cap(self) -> int:
        """The most votes that count from one cloud, each from a host of its own."""
        return -(-(self.f + 1) // (self.t + 1))

    @property
    def active(self) -> range:
        """The clouds that compute when nothing goes wrong. The others stand by."""
        return range(self.t + 1)

    def is_active(self, cloud: int) -> bool:
        return cloud in self.active

    def share(self, cloud: int) -> int:
        """How many replicas of each task a cloud runs when nothing goes wrong."""
        each, extra = divmod(self.f + 1, self.t + 1)
        return each + (cloud < extra) if self.is_active(cloud) else 0

    def counted(self, voters: Iterable[Voter]) -> dict[int, int]:
        """Of votes for one outcome, how many count for each cloud that cast any."""
        counted: dict[int, int] = {}
        for cloud, _ in set(voters):
            counted[cloud] = min(counted.get(cloud, 0) + 1, self.cap)
        return counted

    def missing(self, voters: Iterable[Voter]) -> int:
        """How many more votes these need. A certificate needs none: f + 1 that count, from t + 1 clouds."""
        counted = self.counted(voters)
        return max(0, self.f + 1 - sum(counted.values()), self.t + 1 - len(counted))

    @property
    def attempts(self) -> int:
        """The most votes that a cloud casts, and that others keep, on one task in one launch."""
        return self.cap + max(_SECOND_CHANCES, self.cap)

    @cached_property
    def turns(self) -> list[int]:
        """Whose turn each replica of a task is: the active clouds' shares, the standbys, and then all in rotation."""
        everyone = range(self.clouds)
        turns = [cloud for layer in range(self.cap) for cloud in everyone if layer < self.share(cloud)]
        turns += [cloud for _ in range(self.cap) for cloud in everyone if not self.is_active(cloud)]
        for layer in range(self.attempts):
            turns += [cloud for cloud in everyone if turns.count(cloud) <= layer]
        return turns
