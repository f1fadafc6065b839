"""When a cloud whose tasks are all certified puts the output in place.

Invariants:

- One Publish is in flight, and nothing is computed meanwhile, so the certificates cannot change under it.
- It comes to an end: each missing part is being fetched or made again, and the tries are limited.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from newt_yarn.errors import ClusterError, NewtError, ProgramError
from newt_yarn.mapreduce import parts
from newt_yarn.mapreduce.records import check_parts
from newt_yarn.protocol.voting_pb2 import File

from ..events import Command, Event, Note
from ..patience import RETRIES, back_off_s
from ..voting.voter import Voter
from .supply import Supply


@dataclass(frozen=True)
class Publish(Command):
    """Checks the last phase's files and puts the output in place. The answer is a PublishEnded."""

    files: Mapping[int, Sequence[File]]


@dataclass(frozen=True)
class PublishEnded(Event):
    missing: Sequence[int] = ()
    error: NewtError | None = None
    """A ClusterError is worth another try."""


class Publisher:
    def __init__(
        self, voter: Voter, supply: Supply, settle: Callable[[NewtError | None], None], out: list[Command]
    ) -> None:
        """`settle` is called when this cloud has no more to do, with the job's error if it has one."""
        self.published = False
        self._voter = voter
        self._supply = supply
        self._settle = settle
        self._out = out
        self._last = voter.course.phases[-1].tasks
        self._in_flight = False
        self._tries = 0
        self._not_before = 0.0
        self._awaited: list[int] = []

    def advance(self, now: float) -> None:
        if self._in_flight or now < self._not_before or not (self._tries or self._begin()):
            return
        supply, awaited = self._supply, self._awaited
        while awaited and supply.has_part(awaited[-1]):
            awaited.pop()
        if not awaited:
            supply.want_nothing()
            self._in_flight, self._tries = True, self._tries + 1
            self._out.append(Publish({task: list(self._voter.course.outcome(task).files) for task in self._last}))
        elif not supply.wants(awaited[-1]):  # it forgets its wants when this cloud retires, or an outcome changes
            for task in awaited:
                supply.want(task)

    def ended(self, event: PublishEnded, now: float) -> None:
        self._in_flight, self._awaited = False, list(event.missing)
        if not event.missing and event.error is None:
            self.published = True
            self._settle(None)
        elif self._tries > RETRIES or not isinstance(event.error, ClusterError | None):
            self.abandon(event.error or ClusterError("the output's files keep going missing"))
        elif event.error:
            self._out.append(Note(f"{event.error}; trying again"))
            self._not_before = now + back_off_s(self._tries)
        else:
            for task in event.missing:
                self._supply.part_unavailable(task)

    def abandon(self, error: NewtError) -> None:
        """Among several clouds this is not the job's failure: the client turns to another."""
        if self._voter.quorum.t:
            self._out.append(Note(f"the output was not published in this cloud: {error}"))
        self._settle(None if self._voter.quorum.t else error)

    def _begin(self) -> bool:
        """An active cloud gathers the whole output. A standby does so only in place of one that is out."""
        voter = self._voter
        try:
            check_parts([parts.from_outcome(voter.course.outcome(task)) for task in self._last])
        except ProgramError as error:
            self._settle(error)
            return False
        out = sum(map(voter.quorum.is_active, voter.out))
        stands_in = out > voter.quorum.t or (out and any(map(self._supply.has_part, self._last)))
        if voter.quorum.is_active(voter.seat.cloud) or stands_in:
            return True
        self._settle(None)
        return False
