"""Whose turn it is to run a replica. Each master works this out alone, from the votes that it has seen.

A task's turns come in the fixed order of `Quorum.turns`. A turn is taken once its cloud has cast that
many votes, and passed over while its cloud is out or late. As many of the next turns are open as the
leading outcome lacks votes. Masters that see different votes may open different turns, which costs
executions and nothing else.

A turn's deadline only ever comes closer. Only a vote earns its cloud another, so a cloud that keeps
leaving and coming back cannot hold a task up, and nor can one that claims a long run.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from newt_yarn.voting.ledger import Ballot
from newt_yarn.voting.quorum import Quorum, Voter

_SLOWER = 3  # a peer may take this many times as long as the fastest voter did


def patience_s(timeout_s: float, fastest_s: float, timeouts: int) -> float:
    """How long to wait for a vote on a task, after its first one and so many timeouts."""
    return (timeout_s + _SLOWER * fastest_s) * 2.0**timeouts


class Turns:
    def __init__(self, quorum: Quorum, me: int, launch: int, timeout_s: float, now: float) -> None:
        self.owed: dict[int, int] = {}
        """How many more votes this cloud should cast, by task."""
        self.blocked: set[int] = set()
        """Tasks with too few open turns. Only a cloud that is out or late could still decide them."""
        self.exhausted: set[int] = set()
        """Tasks on which every useful turn has been taken."""
        self._quorum = quorum
        self._me = me
        self._launch = launch
        self._timeout_s = timeout_s
        self._began = now
        self._due: dict[int, dict[tuple[int, int], float]] = {}
        """For each task, deadlines by cloud and the number of votes that it had cast when its turn came."""
        self._alarms: list[tuple[float, int]] = []

    def close(self, task: int) -> None:
        self.owed.pop(task, None)
        self._due.pop(task, None)
        self.blocked.discard(task)
        self.exhausted.discard(task)

    def review(self, task: int, ballots: list[Ballot], out: Collection[int], now: float) -> None:
        """Works out the open turns of an undecided task."""
        camps: dict[bytes, list[Voter]] = defaultdict(list)
        for ballot in ballots:
            camps[ballot.vote.outcome].append(ballot.voter)
        leading = min(camps.values(), key=self._quorum.missing, default=[])
        cast = Counter(ballot.signed.cloud for ballot in ballots if ballot.vote.launch == self._launch)
        due = self._due.get(task, {})
        late = {cloud for (cloud, votes), deadline in due.items() if deadline <= now and cast[cloud] == votes}
        # While nobody disagrees, a cloud whose votes all count already has nothing to add.
        counted = self._quorum.counted(leading) if len(camps) <= 1 else None
        needed = self._quorum.missing(leading)
        turns = self._open(needed, cast, counted, {*out, *late})
        _set_membership(self.blocked, task, len(turns) < needed)
        _set_membership(self.exhausted, task, len(turns) < needed and not self._open(needed, cast, counted, ()))
        self.owed[task] = turns.count(self._me)
        if ballots and (awaited := {(cloud, cast[cloud]) for cloud in turns if cloud != self._me}):
            # A claim is the voter's own, but no task can have run for longer than the job.
            seconds = min(now - self._began, *(max(0, ballot.vote.seconds) for ballot in ballots))
            timeouts = len({due[cloud, cast[cloud]] for cloud in late})
            deadline = now + patience_s(self._timeout_s, seconds, timeouts)
            if sooner := {turn: deadline for turn in awaited if deadline < due.get(turn, math.inf)}:
                self._due[task] = due | sooner
                heapq.heappush(self._alarms, (deadline, task))

    def overdue(self, now: float) -> Iterator[int]:
        """The tasks on which a turn may have timed out, to be reviewed."""
        while self._alarms and self._alarms[0][0] <= now:
            _, task = heapq.heappop(self._alarms)
            if task in self._due:
                yield task

    def _open(
        self, needed: int, cast: Counter[int], counted: dict[int, int] | None, passed: Collection[int]
    ) -> list[int]:
        opened: list[int] = []
        reached = Counter[int]()
        for cloud in self._quorum.turns:
            if len(opened) == needed:
                break
            reached[cloud] += 1
            useless = counted is not None and counted.get(cloud, 0) + opened.count(cloud) >= self._quorum.cap
            if reached[cloud] > cast[cloud] and cloud not in passed and not useless:
                opened.append(cloud)
        return opened


def _set_membership(tasks: set[int], task: int, member: bool) -> None:
    (tasks.add if member else tasks.discard)(task)
