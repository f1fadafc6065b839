"""Which hosts may run a replica.

A cloud's votes count once for each host, so a task goes to a host that has not voted on it. If none can be had,
the hosts take turns at voting again: one of them may have been wrong the first time.
"""

from collections import Counter
from collections.abc import Collection

from ..voting.voter import Voter
from .workers import Workers


class Placement:
    def __init__(self, voter: Voter, workers: Workers) -> None:
        self._voter = voter
        self._workers = workers

    def shunned(self) -> Collection[str]:
        """Hosts that have lost a vote. Among several clouds they are used again if no others are left."""
        bad, hosts = self._voter.bad_hosts, self._workers.hosts
        if bad and self._voter.quorum.t and len(hosts) - sum(host in hosts for host in bad) < self._voter.quorum.cap:
            return ()
        return bad

    def usable(self) -> Collection[str]:
        shunned, hosts = self.shunned(), self._workers.hosts.keys()
        return hosts - shunned if shunned else hosts

    def used_for(self, task: int) -> Counter[str]:
        """How often each host has voted on an undecided task, or is about to."""
        if task not in self._voter.course.undecided:
            return Counter()
        voted = [vote.host for vote in self._voter.own_votes(task)]
        return Counter(voted + [worker.host for worker in self._workers.on(task)])

    def may_vote_again(self, host: str, task: int, used: Counter[str]) -> bool:
        return not self._workers.on(task) and all(used[other] >= used[host] for other in self.usable())
