"""The communicator that a step is given."""

import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from newt_yarn import running
from newt_yarn.bsp import buffers, reductions
from newt_yarn.bsp.values import IMMUTABLE, capture, release
from newt_yarn.shipping.snapshot import Form

Batch = tuple[int, int, Hashable, list[Any]]
"""Sender, turn, tag and captured values. Sorting by sender and turn gives the order of delivery."""


class Comm:
    """One rank's view of the others. What a step sends or reduces is visible in the next superstep only."""

    def __init__(self, rank: int, size: int, seed: int, form: Form) -> None:
        self.rank = rank
        self.size = size
        self.superstep = 0
        self.rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(rank,)))
        self._codec = form.codec
        self._record = form.record
        self._allocate: buffers.Allocator = buffers.allocate  # for values that have one receiver
        # Filled by the step and emptied by the barrier.
        self._open: dict[tuple[int, Hashable], list[Any]] = {}
        self._addressed: dict[int, list[Batch]] = {}
        self._broadcast: list[Batch] = []
        self._terms: reductions.Terms = {}
        # Filled by the barrier.
        self._inbox: list[Batch] = []
        self._reduced: reductions.Terms = {}
        self._opened: dict[Hashable, list[tuple[int, list[Any]]]] | None = None
        # Kept until a checkpoint that holds them is committed.
        self._emitted: list[tuple[int, bytes]] = []
        self._emitted_bytes = 0

    def __reduce__(self) -> tuple[object, ...]:
        """Kept in a program's state, it is the live one again after a restore."""
        return _live, ()

    def send(self, to: int, value: Any, tag: Hashable = None) -> None:
        """Sends the value, as it is now, to one rank."""
        try:
            batch = self._open[to, tag]
        except (KeyError, TypeError):
            batch = self._open_batch(to, tag)
        batch.append(value if type(value) in IMMUTABLE else capture(value, self._codec, self._allocate))

    def send_all(self, value: Any, tag: Hashable = None) -> None:
        """Sends the value, as it is now, to every unfinished rank, this one included."""
        captured = value if type(value) in IMMUTABLE else capture(value, self._codec)
        self._broadcast.append((self.rank, 2 * len(self._broadcast) + 1, _checked(tag), [captured]))
        self._open.clear()  # later sends take a later turn

    def received(self, tag: Hashable = None) -> list[Any]:
        """The values sent here with this tag in the last superstep, by sender and then in send order."""
        return [value for _, values in self._batches(tag) for value in values]

    def messages(self, tag: Hashable = None) -> list[tuple[int, Any]]:
        """The same as `received`, as pairs of sender and value."""
        return [(sender, value) for sender, values in self._batches(tag) for value in values]

    def reduce(self, name: str, value: Any, op: str = "sum") -> None:
        """Contributes a number or array to a reduction: sum, prod, min, max, any or all.

        Every unfinished rank must contribute to the same names. A rank may contribute many times.
        """
        term = reductions.term(value, op)
        if name in self._terms:
            folded = reductions.combine(self._terms[name], term)
            if folded is None:
                raise ValueError(f"{name!r} was already reduced with another operator or shape")
            term = folded
        self._terms[name] = term

    def reduced(self, name: str) -> Any:
        """The result of a reduction of the last superstep. It has the same bits on every rank."""
        try:
            return self._reduced[name][1]
        except KeyError:
            if name in self._terms:
                raise LookupError(f"{name!r} is being reduced in this superstep; the next step can read it") from None
            known = ", ".join(map(repr, self._reduced)) or "nothing"
            raise LookupError(f"{name!r} was not reduced in the last superstep, which reduced {known}") from None

    def emit(self, record: Any) -> None:
        """Adds a record to `result.records()`, once, however often the superstep is repeated."""
        data = self._record(record)
        self._emitted.append((self.superstep, data))
        self._emitted_bytes += len(data) + 100  # with what the list entry itself takes

    def _open_batch(self, to: int, tag: Hashable) -> list[Any]:
        try:
            to = operator.index(to)
        except TypeError:
            raise TypeError(f"send(to, value) takes the receiver's rank first, not a {type(to).__name__}") from None
        if not 0 <= to < self.size:
            raise ValueError(f"cannot send to rank {to}: ranks go from 0 to {self.size - 1}") from None
        values: list[Any] = []
        batch = (self.rank, 2 * len(self._broadcast), _checked(tag), values)
        self._addressed.setdefault(to, []).append(batch)
        self._open[to, tag] = values
        return values

    def _batches(self, tag: Hashable) -> list[tuple[int, list[Any]]]:
        if self._opened is None:
            codec = self._codec
            self._opened = {}
            for sender, _, its_tag, captured in self._inbox:
                values = [release(one, codec) if type(one) is tuple else one for one in captured]
                self._opened.setdefault(its_tag, []).append((sender, values))
        return self._opened.get(tag, [])


def _live() -> Comm | None:
    return running.context().comm


def _checked(tag: Hashable) -> Hashable:
    """Tags travel by plain pickle and are matched by equality."""
    if type(tag) in IMMUTABLE:
        return tag
    if isinstance(tag, tuple):
        return tuple(map(_checked, tag))
    if isinstance(tag, np.generic):
        return _checked(tag.item())
    raise TypeError(f"a tag must be a string, a number or a tuple of them, not {type(tag).__name__}") from None
