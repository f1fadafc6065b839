"""The abstract machine of one rank: a state, a label-to-function map and the next label."""

import math
import time
from collections.abc import Callable
from types import MethodType
from typing import Any

from newt_yarn.bsp.comm import Batch, Comm
from newt_yarn.bsp.program import FIRST_LABEL, Done, Program, steps_of
from newt_yarn.bsp.values import IMMUTABLE, capture, release
from newt_yarn.errors import ProgramError
from newt_yarn.shipping import snapshot
from newt_yarn.shipping.codec import Codec

from . import generators
from .constants import freeze

_CHEAP_S = 0.05


class StepRaised(Exception):
    """User code raised. The original is the cause."""


class Machine:
    def __init__(self, program: Program, comm: Comm, form: snapshot.Form) -> None:
        self.program = program
        self.comm = comm
        self.label: str | None = FIRST_LABEL
        self.outcome = Done(None, None)
        self.constants: list[tuple[str, ...]] = []
        """The names of the constants, grouped by the step that set them."""
        self.form = form
        self._steps = steps_of(type(program))
        self._labels = {function: label for label, function in self._steps.items()}
        self._examined: set[tuple[str, int]] = set()
        self._next_look = 0.0
        self._unset = set(program._newt_constants)

    def where(self, label: str | None) -> str:
        at = f" at label {label!r}" if label else ""
        return f"rank {self.comm.rank}{at} in superstep {self.comm.superstep}"

    def compute(self, label: str) -> None:
        """Runs one step, and takes the next label from it."""
        program = self.program
        try:
            following = self._steps[label](program, self.comm)
        except BaseException as error:
            raise StepRaised(self.where(label)) from error
        if type(following) is MethodType and following.__func__ in self._labels:
            self.label = self._labels[following.__func__]
        elif type(following) is Done:
            self.label, self.outcome = None, following
            return
        elif isinstance(following, str) and following in self._steps:
            self.label = following
        else:
            raise ProgramError(f"{self.where(label)} {self._explain(following)}")
        attributes, superstep = program.__dict__, self.comm.superstep
        if (label, len(attributes)) not in self._examined or (self._unset and not self._unset.isdisjoint(attributes)):
            self._examined.add((label, len(attributes)))
            self.examine()
        elif superstep >= self._next_look:  # an attribute may have changed its type
            self._look(superstep)

    def examine(self) -> None:
        """Makes new constants read-only, and finds state that cannot be checkpointed before that matters."""
        attributes = vars(self.program)
        fresh, self._unset = self._unset & attributes.keys(), self._unset - attributes.keys()
        if fresh := fresh & self.attributes().keys():  # not those that __getstate__ leaves out
            self.constants.append(tuple(sorted(fresh)))
            self.snapshot_constants(self.constants[-1])
            freeze([attributes[name] for name in fresh], self._snapshot_program(None).arrays, self.form.codec)
        self._look(self.comm.superstep)

    def _look(self, superstep: int) -> None:
        """Looks come ever further apart, and end if they are not cheap."""
        began = time.monotonic()
        self._snapshot_program(None)
        self._next_look = 2 * superstep + 1 if time.monotonic() - began < _CHEAP_S else math.inf

    def snapshot_constants(self, names: tuple[str, ...]) -> snapshot.Snapshot:
        attributes = vars(self.program)
        return self._take({name: attributes[name] for name in names if name in attributes})

    def snapshot_state(self) -> snapshot.Snapshot:
        """Everything but the constants that a restore needs; or the value, if the rank has finished."""
        if self.label is None:
            try:
                return self.form.take(self.outcome.value)
            except Exception as error:
                raise ProgramError(
                    f"rank {self.comm.rank} gave done() a value that cannot be {self.form.refusal}: {error}"
                ) from None
        comm = self.comm
        return self._snapshot_program((self.label, comm.rng, self.inbox(), comm._reduced, generators.get()))

    def attributes(self) -> dict[str, Any]:
        state = self.program.__getstate__()
        return state if isinstance(state, dict) else {"state": state}

    def inbox(self) -> list[Batch]:
        """A captured value may be a pickle, which a voted state must not hold."""
        return _converted(self.comm._inbox, release, self.form.codec) if self.form.voted else self.comm._inbox

    @classmethod
    def restore(cls, state: list[Any], constants: list[list[Any]], comm: Comm, form: snapshot.Form) -> "Machine":
        groups: list[dict[str, Any]] = [form.restore(parts) for parts in constants]
        merged = {name: value for group in groups for name, value in group.items()}
        program, (label, comm.rng, inbox, comm._reduced, drawn) = form.restore(state, merged)
        comm._inbox = _converted(inbox, capture, form.codec) if form.voted else inbox
        generators.put(drawn)
        machine = cls(program, comm, form)
        if label not in machine._steps:
            raise ProgramError(f"the checkpoint is at label {label!r}, which {type(program).__name__} does not have")
        machine.label, machine.constants = label, [tuple(group) for group in groups]
        machine._unset -= merged.keys()
        return machine

    def _snapshot_program(self, rest: object) -> snapshot.Snapshot:
        attributes = vars(self.program)
        held = {name: attributes[name] for group in self.constants for name in group if name in attributes}
        attributes.update({name: snapshot.Outside(name) for name in held})
        try:
            return self._take((self.program, rest), attributes)
        finally:
            attributes.update(held)

    def _take(self, value: Any, attributes: dict[str, Any] | None = None) -> snapshot.Snapshot:
        owner = type(self.program).__name__
        try:
            return snapshot.take_naming(owner, attributes or value, value, self.form)
        except ProgramError as error:
            raise ProgramError(f"rank {self.comm.rank} in superstep {self.comm.superstep}: {error}") from None

    def _explain(self, returned: object) -> str:
        if returned is None:
            return "returned None; return the next step, or newt.done()"
        name = getattr(returned, "__name__", returned)
        shown = repr(name) if isinstance(name, str) else f"a {type(returned).__name__}"
        return f"returned {shown}, an unknown label; the methods marked @newt.step are {', '.join(self._steps)}"


def _converted(inbox: list[Batch], convert: Callable[[Any, Codec], Any], codec: Codec) -> list[Batch]:
    return [
        (sender, turn, tag, [one if type(one) in IMMUTABLE else convert(one, codec) for one in values])
        for sender, turn, tag, values in inbox
    ]
