"""Containers from YARN, through the Skein application master that started this process.

Skein's calls have no deadline, so they all run on a thread of their own.
"""

import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

from newt_yarn.clusters.skein_support import OPEN_JAVA_UTIL, SERVICE, skein, without_proxies
from newt_yarn.storage.log import PAGE_NOTE

from .allocators import NeverJoined, Post
from .events import ContainerGranted, ContainerLost

if TYPE_CHECKING:
    from newt_yarn.monitor.snapshot import Snapshot

_POLL_S = 1.0
_PAGE_AFTER_S = 1.0  # its imports would compete with the job's start
_SKEIN_MASTER = "com.anaconda.skein.ApplicationMaster"
_PAGES = {"job": "Job page", "metrics": "Prometheus metrics"}
_ALL_STATES = ("WAITING", "REQUESTED", "RUNNING", "SUCCEEDED", "FAILED", "KILLED")
_ACTIVE_STATES = _ALL_STATES[:3]


class YarnAllocator:
    def __init__(self, post: Post, restarted: bool) -> None:
        """The spec's own containers are used first. After a restart, those that run belong to the master before."""
        with without_proxies():
            self._application = skein.ApplicationClient.from_current()
        self._post = post
        specification = self._application.get_specification()
        services, self._has_access_list = specification.services, specification.acls.enable
        self._joined: set[str] = set()
        self._pinned = {name: service.nodes[0] for name, service in services.items() if service.nodes}
        self.nodes: Sequence[str] = sorted(self._pinned.values())
        self._names: dict[str, str] = {}
        self._ids: dict[str, str] = {}
        self._unclaimed: list[str] = []
        for found in self._application.get_containers(None, _ACTIVE_STATES):
            if restarted and found.state == "RUNNING":
                self._application.kill_container(found.id)
            else:
                self._unclaimed.append(found.id)
        self._work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._polled_at = 0.0
        threading.Thread(target=self._serve, daemon=True).start()

    def request(self, container: str, away_from: frozenset[str]) -> None:
        def add() -> None:
            others = [service for service, node in self._pinned.items() if node not in away_from]
            if away_from and others:
                self._pinned[others[0]] = self._pinned.pop(others[0])  # the next request tries another node
                found = self._application.add_container(others[0]).id
            else:
                found = self._unclaimed.pop(0) if self._unclaimed else self._application.add_container(SERVICE).id
            self._names[found], self._ids[container] = container, found

        self._work.put(add)

    def kill(self, container: str) -> None:
        def kill() -> None:
            self._look()  # afterwards Skein would say "killed", and the real cause would be lost
            if found := self._ids.pop(container, None):
                del self._names[found]
                self._application.kill_container(found)

        self._work.put(kill)

    def identify(self, own_name: str) -> str | None:
        self._joined.add(own_name)
        return self._names.get(own_name)

    def poll(self) -> None:
        if time.monotonic() - self._polled_at > _POLL_S and self._work.empty():
            self._polled_at = time.monotonic()
            self._work.put(self._look)

    def show(self, take_snapshot: "Callable[[], Snapshot]", note: Callable[[str], object]) -> None:
        def publish() -> None:
            from .web import PageServer

            try:
                jvm = next((one for one in psutil.Process().parents() if _SKEIN_MASTER in one.cmdline()), None)
                if jvm is None or not self._has_access_list:
                    why = "the spec does not enable `acls`" if jvm else "Skein's process was not found"
                    note(f"there is no live job page, because {why}; `newt status --html` gives it as a file")
                    return
                server, ui = PageServer(jvm, take_snapshot), self._application.ui
                for route in ui.get_pages().keys() & _PAGES.keys():  # an earlier master's
                    ui.remove_page(route)
                linked = OPEN_JAVA_UTIL in os.environ.get("JAVA_TOOL_OPTIONS", "")
                for route, name in _PAGES.items():
                    ui.add_page(route, f"{server.url}/{route}", name if linked else None)
                note(f"{PAGE_NOTE}{ui.address.rstrip('/')}{ui.proxy_prefix}/job")
            except (OSError, psutil.Error, skein.SkeinError) as error:
                note(f"there is no live job page: {error}")

        timer = threading.Timer(_PAGE_AFTER_S, publish)
        timer.daemon = True
        timer.start()

    def close(self, failure: str | None) -> None:
        if failure:  # success is told by the exit status
            with suppress(skein.SkeinError):
                self._application.shutdown("FAILED", failure[-2000:])

    def _look(self) -> None:
        for found in self._application.get_containers(None, _ALL_STATES[2:]):
            if (container := self._names.get(found.id)) is None:
                continue
            if found.state == "RUNNING":
                self._post(ContainerGranted(container))
                continue
            del self._names[found.id], self._ids[container]
            if found.state == "FAILED" and found.id not in self._joined:
                self._post(NeverJoined(container, f"{found.yarn_container_id}@{found.yarn_node_http_address}"))
            self._post(explain_exit(container, found.exit_message))

    def _serve(self) -> None:
        while True:
            try:
                self._work.get()()
            except skein.SkeinError as error:
                print(f"the Skein application master is gone: {error}", file=sys.stderr, flush=True)
                os._exit(1)


def explain_exit(container: str, message: str) -> ContainerLost:
    """Skein passes on no exit code, and of a kill for memory only the words '… physical memory used'."""
    lowered = message.lower()
    return ContainerLost(
        container,
        " ".join(message.partition("Dump of the process-tree")[0].split())[:1500] or "it exited",
        preempted="preempt" in lowered,
        out_of_memory="memory used" in lowered or "memory limit" in lowered,
    )
