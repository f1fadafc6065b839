"""Simulated time, chance and history. All that happens in a run follows from its seed."""

import hashlib
import heapq
import itertools
import random
from collections import Counter
from dataclasses import fields, is_dataclass

from google.protobuf import text_format
from google.protobuf.message import Message

BEGINNING = 1000.0


class Violation(Exception):
    """A guarantee was broken."""


class Killed(BaseException):
    """Unwinds a process that has died in the middle of a storage call."""


def require(holds, otherwise):
    if not holds:
        raise Violation(otherwise)


class World:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.now = BEGINNING
        self.fired = Counter()
        """The faults that took effect, by kind."""
        self._history = []
        self._queue = []
        self._order = itertools.count()

    def chance(self, probability):
        return self.rng.random() < probability

    def latency(self):
        """Mostly short, and now and then long enough to be overtaken by a whole exchange."""
        return 0.001 + 0.5 * self.rng.random() ** 8

    def after(self, delay_s, action, *arguments):
        self.at(self.now + delay_s, action, *arguments)

    def at(self, time, action, *arguments):
        heapq.heappush(self._queue, (time, next(self._order), action, arguments))

    def run(self, until, deadline):
        """Whether `until` came true in time."""
        while not until():
            if not self._queue or self._queue[0][0] > deadline:
                return False
            self.now, _, action, arguments = heapq.heappop(self._queue)
            try:  # noqa: SIM105 (this is the inner loop)
                action(*arguments)
            except Killed:
                pass
        return True

    def record(self, who, *what):
        self._history.append((self.now, who, what))

    def fault(self, kind, who, *details):
        self.fired[kind] += 1
        self.record(who, f"FAULT {kind}", *details)

    def history(self):
        return [
            f"{time - BEGINNING:8.3f}  {who!s:14} {' '.join(map(_shown, what))}"[:260]
            for time, who, what in self._history
        ]


class Process:
    """Something that can be paused and killed. What reaches it during a pause waits, in order."""

    def __init__(self, world, name):
        self.world = world
        self.name = name
        self.alive = True
        self.paused = False
        self.slept_s = 0.0
        self._held = []

    def __str__(self):
        return self.name

    @property
    def awake(self):
        return self.alive and not self.paused

    def after(self, delay_s, action, *arguments):
        self.world.after(delay_s, self.do, action, *arguments)

    def do(self, action, *arguments):
        if self.paused:
            self._held.append((action, arguments))
        elif self.alive:
            action(*arguments)

    def pause(self, seconds):
        if self.awake:
            self.paused = True
            self.world.after(seconds, self._wake, seconds)

    def _wake(self, seconds):
        self.paused, self.slept_s = False, self.slept_s + seconds
        held, self._held = self._held, []
        for action, arguments in held:
            self.do(action, *arguments)


class Stream:
    """One direction of a connection. It keeps order, and may stall, but never skips."""

    def __init__(self, receiver):
        self.stalled_until = 0.0
        self._receiver = receiver
        self._last = 0.0

    def send(self, action, *arguments):
        world = self._receiver.world
        self._last = max(self._last, self.stalled_until, world.now + world.latency())
        world.at(self._last, self._receiver.do, action, *arguments)


def short(data):
    return hashlib.sha256(data).hexdigest()[:6]


def _shown(thing):
    if isinstance(thing, Message):
        return "{" + text_format.MessageToString(thing, as_one_line=True, message_formatter=_brief) + "}"
    if is_dataclass(thing):
        return f"{type(thing).__name__}({', '.join(_shown(getattr(thing, one.name)) for one in fields(thing))})"
    if isinstance(thing, dict):
        return _shown(list(thing))
    if isinstance(thing, set | frozenset):
        return _shown(sorted(thing))
    if isinstance(thing, list | tuple):
        return f"[{', '.join(map(_shown, thing))}]"
    if isinstance(thing, bytes):
        return short(thing)
    return str(thing).replace("\n", " / ")


def _brief(message, indent, as_one_line):
    """Digests and nested files would bury the story."""
    match message.DESCRIPTOR.name:
        case "Shard":
            return message.state.name
        case "MapSource":
            return f"{message.task} at {message.address or f'cloud {message.cloud}'}"
        case "TaskEnded":
            return _shown(message.outcome) if message.outcome else f"lacks {list(message.unavailable)}"
        case "RunTask":
            return f"task {message.task} ({message.name}) attempt {message.attempt}"
    return None
