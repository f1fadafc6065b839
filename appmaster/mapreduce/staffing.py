"""How many containers a MapReduce job holds, and on which hosts.

Replicas count only from distinct hosts, and YARN cannot be told to spread containers. So a container
can be requested away from given hosts, and up to a few are held beyond the cap to reach a new one.
"""

from collections.abc import Collection

from newt_yarn.errors import ClusterError, NewtError
from newt_yarn.units import show_size

from ..membership import FAILED_LAUNCHES, REPLACEMENT_PATIENCE, Membership

_NEW_HOST_S = 15.0


class Staffing:
    def __init__(self, membership: Membership, cap: int, spread: int, patience_s: float, memory: int) -> None:
        """`spread` is the number of hosts that this cloud's replicas need."""
        self.cap = max(cap, spread)
        self._membership = membership
        self._spread = spread
        self._patience_s = patience_s
        self._memory = memory
        self._wanted = 0
        self._short_since: float | None = None
        self._seeking_since: float | None = None
        self._has_worked = False

    def maintain(
        self, demand: int, usable: Collection[str], shunned: Collection[str], seeking: bool, now: float
    ) -> None:
        """`demand` is how many workers could be busy. `seeking` says that a replica waits for a host not yet used."""
        membership = self._membership
        self._wanted = max(self._wanted, min(self.cap, max(demand, self._spread))) if demand else self._wanted
        short = bool(demand) and len(usable) < self._spread
        self._short_since = (self._short_since or now) if short else None
        self._seeking_since = (self._seeking_since or now) if seeking else None
        self._has_worked |= bool(demand) and not short
        if not demand:
            return
        on_shunned = sum(member.host in shunned for member in membership.members.values()) if shunned else 0
        wanted = self._wanted + min(on_shunned, self.cap)
        if (short or seeking) and membership.members and not membership.pending:
            wanted = min(max(wanted, len(membership.members) + 1), 2 * self.cap + 2 * self._spread)
        if wanted > len(membership.members) + len(membership.pending):
            spreading = seeking or (short and self._spread > 1)
            membership.maintain(wanted, now, frozenset([*shunned, *(usable if spreading else ())]))

    def no_new_host(self, now: float) -> bool:
        """Whether it is time to let a host vote again instead."""
        return self._seeking_since is not None and now - self._seeking_since > _NEW_HOST_S

    def failure(self, usable: Collection[str], shunned: Collection[str], now: float) -> NewtError | None:
        membership = self._membership
        if self._short_since is None:
            return None
        if membership.failed_launches >= FAILED_LAUNCHES:
            return membership.launch_error()
        patience_s = self._patience_s * (REPLACEMENT_PATIENCE if self._has_worked else 1)
        if membership.members:  # containers come, but not on new hosts
            patience_s = min(patience_s, 2 * _NEW_HOST_S)
        if now - self._short_since <= patience_s:
            return None
        lost = f", not counting {', '.join(sorted(shunned))}, which lost a vote" if shunned else ""
        return ClusterError(
            f"the job needs containers of {show_size(self._memory)} on {self._spread} distinct hosts, "
            f"but after {patience_s:g} s it has them on {len(usable)}{lost}"
        )
