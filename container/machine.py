"""The abstract machine of one rank: a state, a label-to-function map and the next label."""

import reprlib
import time
from collections.abc import Callable
from types import GeneratorType, MethodType
from typing import Any

from newt_yarn.bsp.comm import Batch, Comm
from newt_yarn.bsp.program import FIRST_LABEL, Done, Program, done, steps_of
from newt_yarn.bsp.values import IMMUTABLE, capture, release
from newt_yarn.errors import ProgramError
from newt_yarn.shipping import snapshot
from newt_yarn.shipping.codec import Codec

from .class_attributes import ClassAttributes
from .constants import freeze
from .generators import Generators

_FREE_LOOKS_S = 0.1
_LOOKS_SHARE = 0.02


class StepRaised(Exception):
    """User code raised. The original is the cause."""


class Machine:
    def __init__(self, program: Program, comm: Comm, form: snapshot.Form, generators: Generators) -> None:
        self.program = program
        self.comm = comm
        self.label: str | None = FIRST_LABEL
        self.outcome = Done(None, None)
        self.constants: list[tuple[str, ...]] = []
        """The names of the constants, grouped by the step that set them."""
        self.form = form
        self._steps = steps_of(type(program))
        self._labels = {function: label for label, function in self._steps.items()}
        self._generators = generators
        self._class_attributes = ClassAttributes(type(program), form.codec)
        self._looked_after: set[tuple[str, int]] = set()
        self._next_look = 0
        self._looks_paid_at = time.monotonic() - _FREE_LOOKS_S / _LOOKS_SHARE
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
        attributes = program.__dict__
        if self._unset and not self._unset.isdisjoint(attributes):
            self.freeze_constants()
        # Ever further apart, it looks again: an attribute may have changed its type.
        if (label, len(attributes)) not in self._looked_after or self.comm.superstep >= self._next_look:
            self._look(label)

    def freeze_constants(self) -> None:
        """Makes those that have been set since the last call read-only."""
        attributes = vars(self.program)
        fresh, self._unset = self._unset & attributes.keys(), self._unset - attributes.keys()
        if fresh := fresh & self.attributes().keys():  # not those that __getstate__ leaves out
            self.constants.append(tuple(sorted(fresh)))
            self.snapshot_constants(self.constants[-1])
            freeze([attributes[name] for name in fresh], self._snapshot_program(None).arrays, self.form.codec)

    def _look(self, label: str) -> None:
        """Finds state that cannot be checkpointed before that matters, within a small share of the rank's time."""
        if time.monotonic() < self._looks_paid_at:
            return
        began = time.thread_time()
        self._snapshot_program(None)
        self._looks_paid_at += (time.thread_time() - began) / _LOOKS_SHARE
        self._looked_after.add((label, len(vars(self.program))))
        self._next_look = 2 * self.comm.superstep + 1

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
        return self._snapshot_program((self.label, comm.rng, self.inbox(), comm._reduced, self._generators.get()))

    def attributes(self) -> dict[str, Any]:
        state = self.program.__getstate__()
        return state if isinstance(state, dict) else {"state": state}

    def inbox(self) -> list[Batch]:
        """A captured value may be a pickle, which a voted state must not hold."""
        return _converted(self.comm._inbox, release, self.form.codec) if self.form.voted else self.comm._inbox

    @classmethod
    def restore(
        cls, state: list[Any], constants: list[list[Any]], comm: Comm, form: snapshot.Form, generators: Generators
    ) -> "Machine":
        groups: list[dict[str, Any]] = [form.restore(parts) for parts in constants]
        merged = {name: value for group in groups for name, value in group.items()}
        program, (label, comm.rng, inbox, comm._reduced, drawn) = form.restore(state, merged)
        comm._inbox = _converted(inbox, capture, form.codec) if form.voted else inbox
        generators.put(drawn)
        machine = cls(program, comm, form, generators)
        if label not in machine._steps:
            raise ProgramError(f"the checkpoint is at label {label!r}, which {type(program).__name__} does not have")
        machine.label, machine.constants = label, [tuple(group) for group in groups]
        machine._unset -= merged.keys()
        return machine

    def _snapshot_program(self, rest: object) -> snapshot.Snapshot:
        self._class_attributes.check()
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
        if type(returned) is GeneratorType:
            return "yields; a step must return the next step, and can give out values with comm.emit()"
        known = f"the methods marked @newt.step are {', '.join(self._steps)}"
        if isinstance(name := getattr(returned, "__name__", returned), str) and returned is not done:
            return f"returned {name!r}, an unknown label; {known}"
        if hidden := sorted(self._steps.keys() & vars(self.program).keys()):
            known += f", but the attribute self.{hidden[0]} hides the step of that name"
        return f"returned {reprlib.repr(returned)}, which is no step; to finish, return newt.done(value); {known}"


def _converted(inbox: list[Batch], convert: Callable[[Any, Codec], Any], codec: Codec) -> list[Batch]:
    return [
        (sender, turn, tag, [one if type(one) in IMMUTABLE else convert(one, codec) for one in values])
        for sender, turn, tag, values in inbox
    ]
