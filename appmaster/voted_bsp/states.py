"""Which certified states this cloud has, for its replicas to start from.

Invariants:

- A state is known here only if a replica of this cloud made it, or its files have been checked.
- Obtaining and deleting never overlap, since a search may fall back on a state that is no longer kept.
- Nothing is deleted that a kept state or a running replica needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from newt_yarn.protocol.control_pb2 import Manifest
from newt_yarn.protocol.voting_pb2 import File
from newt_yarn.voting import stretches

from ..events import Command, Event
from ..voting.voter import Voter
from .replica import AHEAD, Replica

_KEPT = AHEAD + 2
"""For replicas and peers that lag."""


@dataclass(frozen=True)
class ObtainState(Command):
    """Makes the first of these that it can whole in the job directory. The answer is a StateObtained."""

    candidates: Sequence[tuple[int, File, Sequence[int]]]
    """A stretch, its manifest's file, and the other clouds that may have its files."""


@dataclass(frozen=True)
class StateObtained(Event):
    stretch: int = -1
    checkpoint: Manifest | None = None


@dataclass(frozen=True)
class DeleteStates(Command):
    """Deletes the shards that were written before a superstep and are not kept. The answer is a StatesDeleted."""

    kept: frozenset[str]
    before: int


@dataclass(frozen=True)
class StatesDeleted(Event):
    pass


class States:
    def __init__(self, voter: Voter, repair: bool, out: list[Command]) -> None:
        self.here: dict[int, Manifest] = {}
        """By the stretch that led to each."""
        self.obtaining = False
        self._voter = voter
        self._certified = voter.course.certified
        self._repair = repair
        self._out = out
        self._deleting = False
        self._sought = -1
        """The newest stretch whose state has been asked for."""
        self._collected = -1

    def react(self, event: Event) -> None:
        match event:
            case StatesDeleted():
                self._deleting = False
            case StateObtained(stretch, checkpoint):
                self.obtaining = False
                self.here |= {stretch: checkpoint} if checkpoint else {}

    def newest(self) -> int | None:
        """The stretch after which a replica should start, -1 for the beginning; or None while a state is sought."""
        last = len(self._certified) - 1
        # The state that was last obtained will do, though others have gone on while it came.
        fresh = self._sought in self.here and self._sought > last - AHEAD
        if last not in self.here and last > self._sought and not self.obtaining and not fresh:
            if self._deleting:
                return None
            self._obtain(last)
        return None if self.obtaining else max(self.here, default=-1)

    def distrust(self) -> None:
        """Some file is damaged, and another look will find which."""
        self.here, self._sought = {}, -1

    def collect(self, running: Sequence[Replica]) -> None:
        """Deletes what is no longer needed, once for each new certificate."""
        if self.obtaining or self._deleting or self._collected == len(self._certified) or not self.here:
            return
        self._collected, self._deleting = len(self._certified), True
        self.here = dict(sorted(self.here.items())[-_KEPT:])
        kept = [*self.here.values(), *(one for replica in running for one in replica.recent)]
        kept += [made.checkpoint for replica in running for made in replica.made.values() if made.checkpoint]
        names = {file.name for one in kept for file in stretches.files_of(one)}
        before = min([*(one.superstep for one in self.here.values()), *(replica.superstep for replica in running)])
        self._out.append(DeleteStates(frozenset(names), before))

    def _obtain(self, last: int) -> None:
        voter, candidates = self._voter, []
        for stretch in range(last, max(last - _KEPT, *self.here, -1), -1):
            certifiers = {ballot.signed.cloud for ballot in self._certified[stretch].ballots}
            clouds = sorted(certifiers - voter.silent - {voter.seat.cloud}) if self._repair else []
            candidates.append((stretch, voter.course.outcome(stretch).files[0], clouds))
        self.obtaining, self._sought = True, last
        self._out.append(ObtainState(candidates))
