"""What to make of an execution that gave no output.

An exception is retried once. The same one again is the task's outcome, and is voted on like any other.
A lost process or container, or a lack of resources, is this cloud's own trouble: it is retried here,
a limited number of times. Preemption is free.
"""

from collections import Counter
from collections.abc import Mapping

from newt_yarn.errors import ClusterError, InputError, IntegrityError, NewtError, ProgramError
from newt_yarn.protocol.control_pb2 import Failed
from newt_yarn.protocol.voting_pb2 import Outcome

from ..patience import RETRIES, back_off_s

EXECUTIONS = 40

_NO_TASK = -1


class Retries:
    def __init__(self, earlier: Mapping[int, int]) -> None:
        """`earlier` is each task's number of executions under earlier masters."""
        self.executions = Counter(earlier)
        self._excused = Counter(earlier)
        self._failures = Counter[int]()
        self._places: set[tuple[int, str]] = set()
        self._lost_with: dict[str, int] = {}
        """The task that each lost container was running."""

    def failed(self, task: int | None, failure: Failed) -> Outcome | NewtError | None:
        """An outcome to vote for, a reason to give up, or None to try again. Without a task, loading the job failed."""
        key = _NO_TASK if task is None else task
        outcome = None
        if failure.cause == Failed.BAD_INPUT:
            outcome = Outcome(error=InputError.__name__)
        elif failure.cause == Failed.BAD_JOB:
            return IntegrityError(failure.message)
        elif failure.cause == Failed.UNSUPPORTED:
            return ClusterError(failure.message)
        elif failure.cause == Failed.RAISED:
            if (key, failure.place) in self._places:
                outcome = Outcome(error=ProgramError.__name__, place=failure.place[:1000])
            self._places.add((key, failure.place))
        if outcome is None:
            by_program = failure.cause in (Failed.RAISED, Failed.DIED)
            return self._charge(key, failure.message, ProgramError if by_program else ClusterError)
        if task is None:
            return (InputError if failure.cause == Failed.BAD_INPUT else ProgramError)(failure.message)
        return outcome

    def lost(self, task: int, container: str, message: str, preempted: bool) -> NewtError | None:
        if preempted:
            self.excuse(task)
            return None
        self._lost_with[container] = task
        return self._charge(task, message, ClusterError)

    def refund(self, container: str) -> None:
        """YARN may say that it preempted a container only some time after its loss was noticed."""
        if (task := self._lost_with.pop(container, None)) is not None:
            self._failures[task] -= 1
            self.excuse(task)

    def excuse(self, task: int) -> None:
        """Leaves an execution out of the task's limit."""
        self._excused[task] += 1

    def is_spent(self, task: int) -> bool:
        return self.executions[task] - self._excused[task] >= EXECUTIONS

    def loaded(self) -> None:
        self._failures.pop(_NO_TASK, None)

    def delay_s(self, task: int | None) -> float:
        return back_off_s(self._failures[_NO_TASK if task is None else task])

    def _charge(self, task: int, message: str, kind: type[NewtError]) -> NewtError | None:
        self._failures[task] += 1
        if self._failures[task] <= RETRIES:
            return None
        return kind(f"{message}\nThis happened {self._failures[task]} times.")
