"""Which of a cloud's replicas should run.

Invariants:

- Replicas never share a host. A host whose vote still counts from an earlier launch stays with that vote's replica.
- A standby runs a replica only for its turn, or while an active cloud is not voting.
- With one cloud there is no peer to take a late turn, so a late replica gets a backup here. Whichever of the two
  votes first goes on, and a backup that cannot run costs the job nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from newt_yarn.voting import stretches

from ..events import Command, Note
from ..voting.turns import patience_s
from ..voting.voter import Voter
from .replica import AHEAD, Replica, name_of


class Duty(NamedTuple):
    wanted: list[Replica]
    voters: list[Replica]
    """Those of the wanted that are to vote on the open stretch, even if they must go back for it."""


def share_out(nodes: Sequence[str], slots: int, held_by: Mapping[str, str]) -> dict[int, frozenset[str]]:
    """For each slot that gets any of the nodes, those that it must keep away from."""
    shares = [{node for node in nodes if held_by.get(node) == name_of(slot)} for slot in range(slots)]
    for node in nodes:
        if node not in held_by:
            min(shares, key=len).add(node)
    return {slot: frozenset(nodes) - share for slot, share in enumerate(shares) if share or not nodes}


class Roster:
    def __init__(self, voter: Voter, nodes: Sequence[str], new_name: Callable[[], str], out: list[Command]) -> None:
        """Without `nodes`, every container is a host of its own."""
        self._voter = voter
        self._out = out
        self._nodes = nodes
        self._new_name = new_name
        self.slots: list[Replica] = []
        self._backups = 0
        self._unfit: list[Replica] = []
        """Those that have failed while there was a backup. They sit out the open stretch."""
        self._waiting = (-1, 0)
        """The open stretch, and the number of votes on it."""
        self._waiting_since = 0.0

    @property
    def open(self) -> int:
        """The first stretch without a certificate."""
        return len(self._voter.course.certified)

    @property
    def running(self) -> list[Replica]:
        return [replica for replica in self.slots if replica.core]

    def begin(self) -> None:
        quorum = self._voter.quorum
        slots, held_by = 1, {}
        if quorum.cap > 1:
            votes = self._voter.own_votes(self.open)
            slots = quorum.attempts
            held_by = {host: vote.host for vote in votes for host in stretches.hosts_in(vote.detail).values()}
        shares = share_out(self._nodes, slots, held_by)
        self.slots = [Replica(slot, away_from, self._new_name, self._out) for slot, away_from in shares.items()]

    def duty(self, now: float) -> Duty:
        k, voter = self.open, self._voter
        if voter.retired:
            return Duty([], [])
        if not voter.quorum.t:
            self._time_votes(now)
        voted = [vote.host for vote in voter.own_votes(k)]

        def can_vote(replica: Replica) -> bool:
            return replica.core is not None and not replica.astray and k - AHEAD <= replica.next <= k

        # The most useful first: those on their way to a vote, those on the right path, then those that never lost.
        def rank(replica: Replica) -> tuple[bool, ...]:
            idle = replica.core is None
            return not can_vote(replica), idle or replica.astray, replica.name in voter.bad_hosts, idle

        ranked = sorted((replica for replica in self.slots if replica not in self._unfit), key=rank)
        voters = sorted(ranked, key=lambda one: (not can_vote(one), voted.count(one.name)))
        del voters[voter.turns.owed.get(k, 0) :]
        return Duty(ranked[: self._regulars() + self._backups] + voters, voters)

    def does_without(self, replica: Replica) -> bool:
        """Sets a failed replica aside, if it is a backup or has one."""
        if not self._backups or len(self.running) <= self._regulars():
            return False
        self._unfit.append(replica)
        replica.stop()
        return True

    def _regulars(self) -> int:
        """How many replicas run on from one stretch to the next."""
        voter, last = self._voter, self.open - 1
        if share := voter.quorum.share(voter.seat.cloud):
            return share
        heard = {ballot.signed.cloud for ballot in voter.ballots(last)} if last >= 0 else set()
        stands_in = voter.seat.cloud in heard and not heard.issuperset(voter.quorum.active)
        return len(self.running) if stands_in else 0

    def _time_votes(self, now: float) -> None:
        k, votes = self.open, self._voter.own_votes(self.open)
        if k != self._waiting[0]:
            for replica in self.running if self._backups else ():
                if replica.next < k:
                    replica.stop()
            self._backups, self._unfit = 0, []
        if (k, len(votes)) != self._waiting:
            self._waiting, self._waiting_since = (k, len(votes)), now
        if not votes or len(self.running) + len(self._unfit) == len(self.slots):
            return
        fastest_s = min(vote.seconds for vote in votes)
        if now - self._waiting_since > patience_s(self._voter.seat.timeout_s, fastest_s, self._backups):
            self._backups, self._waiting_since = self._backups + 1, now
            self._out.append(Note(f"a vote on stretch {k} is late, so another replica computes it"))
