"""The tasks of a plan, numbered from 0 through all of its phases."""

from typing import NamedTuple

from newt_yarn.mapreduce.plan import Plan
from newt_yarn.voting.course import phase_number, phases_of, task_name


class Task(NamedTuple):
    stage: int
    index: int  # type: ignore[assignment]
    is_reduce: bool
    writes_part: bool
    reads: range
    """The tasks whose output it reads: all maps for a reduce, and one part for a map of a later stage."""


class Tasks:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._kinds = [
            (number, is_reduce)
            for number, stage in enumerate(plan.stages)
            for is_reduce in ((False, True) if stage.reducers else (False,))
        ]
        sizes = []
        for number, is_reduce in self._kinds:
            stage, prefix = plan.stages[number], f"stage {number + 1} " if len(plan.stages) > 1 else ""
            sizes.append((prefix + "reduce", stage.reducers) if is_reduce else (prefix + "map", stage.maps))
        self.phases = phases_of(sizes)

    def __len__(self) -> int:
        return self.phases[-1].tasks.stop

    def __getitem__(self, task: int) -> Task:
        number = phase_number(self.phases, task)
        stage, is_reduce = self._kinds[number]
        index = task - self.phases[number].tasks.start
        before = self.phases[number - 1].tasks if number else range(0)
        writes_part = is_reduce or not self._plan.stages[stage].reducers
        return Task(stage, index, is_reduce, writes_part, before if is_reduce else before[index : index + 1])

    def name(self, task: int) -> str:
        return task_name(self.phases, task)

    @property
    def widest(self) -> int:
        return max(len(phase.tasks) for phase in self.phases)
