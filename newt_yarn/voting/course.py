"""A job as phases of tasks, and how far the certificates have taken it.

A task's input id covers every certified outcome of the phase before. So a certificate for the last
phase vouches for the whole job, and a vote cast on other input counts for nothing.
"""

import bisect
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from newt_yarn.protocol.voting_pb2 import Outcome

if TYPE_CHECKING:  # workers number their tasks here, and need no cryptography
    from newt_yarn.voting.ledger import Certificate, Ledger


class Phase(NamedTuple):
    name: str
    """Such as "map" or "stage 2 reduce"."""
    tasks: range
    first: int = 0
    """The number by which users know its first task."""


def phases_of(sizes: Sequence[tuple[str, int]]) -> list[Phase]:
    bounds = itertools.pairwise([0, *itertools.accumulate(size for _, size in sizes)])
    return [Phase(name, range(*bound)) for (name, _), bound in zip(sizes, bounds, strict=True)]


def phase_number(phases: Sequence[Phase], task: int) -> int:
    if task < len(phases) and task in phases[task].tasks:  # as with stretches, of which there are too many to search
        return task
    return bisect.bisect_right(phases, task, key=lambda phase: phase.tasks.start) - 1


def task_name(phases: Sequence[Phase], task: int) -> str:
    phase = phases[phase_number(phases, task)]
    return f"{phase.name} {phase.first + task - phase.tasks.start}"


def input_after(outcomes: Iterable[bytes]) -> bytes:
    """The input id of the phase that follows these outcomes."""
    return hashlib.sha256(b"".join(hashlib.sha256(outcome).digest() for outcome in outcomes)).digest()


class Course:
    def __init__(self, phases: Sequence[Phase], ledger: "Ledger") -> None:
        self.phases = phases
        self.certified: dict[int, Certificate] = {}
        self.undecided: set[int] = set()
        """The tasks of the open phase that have no certificate."""
        self.failure: tuple[int, Certificate] | None = None
        """A task whose certified outcome is an error. The job goes no further."""
        self._ledger = ledger
        self._inputs: list[bytes] = []

    @property
    def complete(self) -> bool:
        return not self.undecided and not self.failure and self._is_last_phase()

    @property
    def open_phase(self) -> int:
        return len(self._inputs) - 1

    def name(self, task: int) -> str:
        return task_name(self.phases, task)

    def input_of(self, task: int) -> bytes | None:
        """None until the task's phase is open."""
        number = phase_number(self.phases, task)
        return self._inputs[number] if number < len(self._inputs) else None

    def outcome(self, task: int) -> Outcome:
        return Outcome.FromString(self.certified[task].outcome)

    def begin(self) -> list[int]:
        """Takes in the ledger as it stands, and gives the tasks that this touched."""
        return list(self._open_phases())

    def update(self, task: int) -> list[int]:
        """Takes in what the ledger has learnt about a task, and gives the tasks that this touched."""
        input_id = self.input_of(task)
        if input_id is None:
            return []
        certificate = self._ledger.certificate(task, input_id)
        if certificate is None or certificate is self.certified.get(task):
            return [task]
        touched = [task]
        if task in self.certified:  # only with f = 0: all that was built on the old outcome is void
            number = phase_number(self.phases, task)
            for phase in self.phases[number + 1 : len(self._inputs)]:
                touched += phase.tasks
                for later in phase.tasks:
                    self.certified.pop(later, None)
                    self.undecided.discard(later)
            del self._inputs[number + 1 :]
        self._certify(task, certificate)
        return [*touched, *self._open_phases()]

    def _certify(self, task: int, certificate: "Certificate") -> None:
        self.certified[task] = certificate
        self.undecided.discard(task)
        if not self.failure and self.outcome(task).error:
            self.failure = task, certificate

    def _is_last_phase(self) -> bool:
        """Of an open phase that is all certified."""
        if not self._inputs:
            return False
        return len(self._inputs) == len(self.phases) or self.outcome(self.phases[self.open_phase].tasks[0]).final

    def _open_phases(self) -> Iterator[int]:
        while not self.undecided and not self.failure and not self._is_last_phase():
            before = self.phases[self.open_phase].tasks if self._inputs else ()
            self._inputs.append(input_after(self.certified[task].outcome for task in before) if before else b"")
            tasks = self.phases[self.open_phase].tasks
            self.undecided.update(tasks)
            for task in tasks:
                if certificate := self._ledger.certificate(task, self._inputs[-1]):
                    self._certify(task, certificate)
            yield from tasks
