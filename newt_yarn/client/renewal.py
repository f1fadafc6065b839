"""Keeping a job alive beyond its delegation tokens.

An application's tokens are fixed when it is submitted, and nothing in it can get more. So a client submits the next
launch in good time, with its own credentials, and that goes on from what is stored.

Masters of different launches do not hear each other, so a voted job's clouds move on together. The job's launch is
the one that most of them have: a cloud that is behind is brought to it, and one that claims to be ahead moves nobody.
"""

import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from newt_yarn.client import launching
from newt_yarn.client.cloud import CloudJob
from newt_yarn.client.parallel import in_parallel
from newt_yarn.clusters.launcher import launcher_for
from newt_yarn.errors import ClusterError, NewtError
from newt_yarn.storage.jobdir import Launch, Launched

_LOOK_S = 60.0


class Renewal:
    def __init__(self, clouds: dict[int, CloudJob]) -> None:
        self.clouds = {number: CloudJob(one.place, one.job, one.launch) for number, one in clouds.items()}
        """Its own views of them, because it may work on another thread."""
        self._known: dict[tuple[int, int], Launched | None] = {}
        """By cloud and launch: what this client has started itself, or None for what it has seen to be dead."""

    def due_at(self) -> float:
        """Infinity if the job has ended, or needs no tokens."""
        return self._plan()[0]

    def renew(self) -> dict[int, NewtError]:
        """Gives the errors of the clouds that stay behind. Unless most can move on, none does."""
        _, target, behind = self._plan()
        launchers = {number: launcher_for(self.clouds[number].launch.cluster) for number in behind}

        def prepare(number: int) -> Launch:
            cloud = self.clouds[number]
            if reason := launchers[number].ended(cloud.place, behind[number]):
                self._known[number, cloud.launch.number] = None
                raise ClusterError(reason)
            return launching.prepare_again(cloud, replace(cloud.launch, number=target), launchers[number])

        def move(number: int) -> None:
            if self.clouds[number].verdict():
                raise ClusterError("it has just ended")
            self.clouds[number] = launching.start_again(self.clouds[number], ready[number], launchers[number])
            launchers[number].stop(behind[number])
            self._known[number, target] = self.clouds[number].launched

        try:
            ready, errors = in_parallel(prepare, {number: number for number in behind})
            there = sum(cloud.launch.number == target for cloud in self.clouds.values())
            if 2 * (len(ready) + there) <= len(self.clouds):
                return dict.fromkeys(self.clouds, ClusterError("too few of the job's clouds can move on")) | errors
            return errors | in_parallel(move, {number: number for number in ready})[1]
        finally:
            for launcher in launchers.values():
                launcher.close()

    def _plan(self) -> tuple[float, int, dict[int, Launched]]:
        """When to act, the launch to move to, and the applications that it replaces."""
        looked, _ = in_parallel(self._running, {number: number for number in self.clouds})
        running = {number: launched for number, launched in looked.items() if launched}
        if not running:
            return math.inf, 0, {}
        launch_of = {number: self.clouds[number].launch.number for number in running}
        common = statistics.median_low(launch_of.values())
        due_at = min(running[number].renew_at or math.inf for number in running if launch_of[number] == common)
        if min(launch_of.values()) < common and time.time() < due_at < math.inf:
            due_at, target = 0.0, common
        else:
            target = common + 1
        return due_at, target, {number: running[number] for number in running if launch_of[number] < target}

    def _running(self, number: int) -> Launched | None:
        (cloud := self.clouds[number]).refresh()
        return None if cloud.verdict() else self._known.get((number, cloud.launch.number), cloud.launched)


@contextmanager
def meanwhile(clouds: dict[int, CloudJob], note: Callable[[str], None]) -> Iterator[None]:
    """Renews whenever it is due. A failure leaves the job running as it was, and is tried again."""
    renewal, over, renewing = Renewal(clouds), threading.Event(), threading.Lock()

    def keep_renewing() -> None:
        while not over.is_set():
            if (left_s := renewal.due_at() - time.time()) <= 0:
                with renewing:
                    if over.is_set():
                        return
                    note(outcome(errors := renewal.renew(), len(clouds)))
                left_s = _LOOK_S if errors else 1.0
            over.wait(min(left_s, _LOOK_S))

    if any(cloud.launch.cluster for cloud in clouds.values()):
        threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield
    finally:
        over.set()
        with renewing:  # a launch must not be left half made
            pass


def outcome(errors: dict[int, NewtError], clouds: int) -> str:
    if not errors:
        return "the job goes on in a new application, with new delegation tokens"
    causes = (f"cloud {number}: {error}" if clouds > 1 else str(error) for number, error in errors.items())
    return f"the job's delegation tokens could not be renewed: {'; '.join(causes)}"
