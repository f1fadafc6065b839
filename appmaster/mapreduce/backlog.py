"""The tasks that wait for a worker, by phase, and by the hosts that hold their input."""

from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping, Sequence

from newt_yarn.voting.course import Phase, phase_number


class Backlog:
    def __init__(self, phases: Sequence[Phase]) -> None:
        self.waiting: list[OrderedDict[int, None]] = [OrderedDict() for _ in phases]
        self._phases = phases
        self._near: dict[str, deque[int]] = {}
        self._hosts_of: Mapping[int, Sequence[str]] = {}

    def __len__(self) -> int:
        return sum(map(len, self.waiting))

    def put(self, task: int, *, first: bool = False) -> None:
        waiting = self.waiting[phase_number(self._phases, task)]
        if task not in waiting:
            waiting[task] = None
            if first:
                waiting.move_to_end(task, last=False)
            for host in self._hosts_of.get(task, ()):
                self._near[host].append(task)

    def discard(self, task: int) -> None:
        self.waiting[phase_number(self._phases, task)].pop(task, None)

    def locate(self, hosts_of: Mapping[int, Sequence[str]]) -> None:
        """Learns which machines hold the input of the first phase's tasks."""
        self._hosts_of = hosts_of
        self._near = {host: deque() for hosts in hosts_of.values() for host in hosts}
        for task in self.waiting[0]:
            for host in hosts_of.get(task, ()):
                self._near[host].append(task)

    def is_near(self, task: int, machine: str) -> bool:
        return machine in self._hosts_of.get(task, ())

    def candidates(self, phase: int, machine: str) -> Iterator[int]:
        """A phase's tasks, those whose input is on this machine first."""
        waiting = self.waiting[phase]
        if phase == 0 and (near := self._near.get(machine)):
            while near and near[0] not in waiting:
                near.popleft()
            yield from (task for task in near if task in waiting)
        yield from waiting
