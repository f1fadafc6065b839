"""What the cores of all kinds of job have in common: an event comes in, and commands go out.

A core touches no socket, file, clock or random source. After End it orders nothing.
"""

from abc import ABC, abstractmethod

from newt_yarn.errors import NewtError

from .events import Command, End, Event, Note


class Core(ABC):
    def __init__(self, now: float) -> None:
        self._out: list[Command] = []
        """The core's parts share this list, and add their commands to it."""
        self._now = now
        self._begun = self._ended = False

    def handle(self, event: Event, now: float) -> list[Command]:
        """`now` is in seconds, and stands still while the master itself is paused."""
        self._now = now
        if not self._begun:
            self._begun = True
            self._begin()
        if not self._ended:
            self._react(event)
        if not self._ended:
            self._proceed()
        commands = self._out[:]
        self._out.clear()
        return commands

    @abstractmethod
    def _begin(self) -> None:
        """Acts on what was found in the job directory, before the first event."""

    @abstractmethod
    def _react(self, event: Event) -> None:
        """Takes in what has happened."""

    @abstractmethod
    def _proceed(self) -> None:
        """Takes whatever step has become possible."""

    def _note(self, text: str) -> None:
        self._out.append(Note(text))

    def _end(self, error: NewtError | None) -> None:
        self._ended = True
        self._out.append(End(error))
