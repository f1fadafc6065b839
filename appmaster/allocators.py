"""Where containers come from."""

import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from newt_yarn import processes
from newt_yarn.storage import StoredPath

from .events import ContainerGranted, ContainerLost, Event

if TYPE_CHECKING:
    from newt_yarn.monitor.snapshot import Snapshot

Post = Callable[[Event], None]
"""Hands an event to the core, from any thread."""


@dataclass(frozen=True)
class NeverJoined(Event):
    """For the log, not the core: a container failed before its agent could say why."""

    container: str
    yarn_container: str

    def __str__(self) -> str:
        return f"container {self.container} failed before it joined the job; `newt logs` shows what it wrote"


class Allocator(Protocol):
    nodes: Sequence[str]

    def request(self, container: str, away_from: frozenset[str]) -> None: ...

    def kill(self, container: str) -> None: ...

    def identify(self, own_name: str) -> str | None:
        """The core's name for the container that calls itself this."""

    def poll(self) -> None:
        """Called often, to notice exits."""

    def show(self, take_snapshot: "Callable[[], Snapshot]", note: Callable[[str], object]) -> None:
        """Offers the job's page where the scheduler has a place for one. Both are called on other threads."""

    def close(self, failure: str | None) -> None:
        """Ends all containers, and tells the scheduler how the job went."""


class LocalAllocator:
    """A container is a process group on this machine."""

    def __init__(self, scratch: StoredPath, launch_file: str, post: Post) -> None:
        self._scratch = scratch
        self._launch_file = launch_file
        self.nodes: Sequence[str] = ()
        self._post = post
        self._agents: dict[str, subprocess.Popen[bytes]] = {}

    def request(self, container: str, away_from: frozenset[str]) -> None:
        scratch = self._scratch / container
        command = processes.command("newt_yarn.container", self._launch_file, container, scratch.path)
        try:
            self._agents[container] = subprocess.Popen(
                command, env=processes.child_environment(), start_new_session=True
            )
        except OSError as error:
            self._post(ContainerLost(container, f"it could not be started: {error}"))
        else:
            self._post(ContainerGranted(container))

    def kill(self, container: str) -> None:
        if agent := self._agents.get(container):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(agent.pid, signal.SIGKILL)

    def identify(self, own_name: str) -> str | None:
        return own_name

    def poll(self) -> None:
        for container, agent in list(self._agents.items()):
            if (status := agent.poll()) is not None:
                self.kill(container)
                del self._agents[container]
                (self._scratch / container).delete()
                self._post(ContainerLost(container, f"its agent {processes.describe_exit(status)}"))

    def show(self, take_snapshot: "Callable[[], Snapshot]", note: Callable[[str], object]) -> None:
        """A local job has no one to say who a visitor is, so its page is only ever a file."""

    def close(self, failure: str | None) -> None:
        for container in self._agents:
            self.kill(container)
