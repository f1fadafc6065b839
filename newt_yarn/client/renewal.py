"""Keeping a job alive beyond its delegation tokens.

An application's tokens are fixed when it is submitted, and nothing in it can get more. So a client that follows
the job submits the next launch in good time, with its own credentials, and that goes on from what is stored.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from newt_yarn.client import environments
from newt_yarn.clusters.launcher import Launcher
from newt_yarn.errors import NewtError
from newt_yarn.storage import documents
from newt_yarn.storage.jobdir import Job, JobDir, Launch, Launched

_RETRY_S = 60.0


class Renewal:
    def __init__(self, place: JobDir, job: Job) -> None:
        self._place = place
        self._job = job
        self._due_at: dict[int, float] = {}
        """By launch."""

    def is_due(self, launch: Launch) -> bool:
        if launch.cluster and launch.number not in self._due_at:
            with suppress(FileNotFoundError):  # someone is still submitting it
                self._due_at[launch.number] = self._launched(launch).renew_at or math.inf
        return time.time() > self._due_at.get(launch.number, math.inf)

    def renew(self, launch: Launch, launcher: Launcher, note: Callable[[str], None]) -> None:
        """A failure leaves the job running as it was, and is tried again later."""
        self._due_at[launch.number] = math.inf
        if self._place.clouds_file.exists():  # masters of different launches do not hear each other
            note("the job's delegation tokens will soon run out; renew them with `newt cancel` and `newt resume`")
            return
        try:
            launcher.close()  # its driver holds the ticket that it started with
            old = self._launched(launch)
            if launcher.ended(self._place, old) is None and self._start_next(launch, launcher):
                note("the job's delegation tokens were about to run out, so it goes on in a new application")
                launcher.stop(old)
        except (NewtError, OSError) as error:
            self._due_at[launch.number] = time.time() + _RETRY_S
            note(f"the job's delegation tokens will soon run out, and could not be renewed: {error}")

    def _start_next(self, launch: Launch, launcher: Launcher) -> bool:
        following = replace(launch, number=launch.number + 1, created=time.time(), staged=False)
        following = environments.provide_again(following, same_code=True)
        launcher.check(self._job, following)
        try:
            documents.write(self._place.launch_file(following.number), following)
        except FileExistsError:  # another client was quicker
            return False
        try:
            launched = launcher.start(self._place, self._job, following)
        except BaseException:
            self._place.launch_file(following.number).delete()
            raise
        documents.write(self._place.launched_file(following.number), launched)
        return True

    def _launched(self, launch: Launch) -> Launched:
        return documents.read(self._place.launched_file(launch.number), Launched)
