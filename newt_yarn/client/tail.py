"""Shows each entry of one cloud's log once, whether it comes from storage or from a master."""

from itertools import islice

from newt_yarn.client.terminal import Audience
from newt_yarn.protocol.control_pb2 import Update
from newt_yarn.storage import log
from newt_yarn.storage.jobdir import JobDir

_BATCH = 1000


class Tail:
    def __init__(self, place: JobDir) -> None:
        self._place = place
        self.generation = 0
        self.seen = 0
        """How many of that generation's entries have been shown."""

    def move_to(self, generation: int) -> None:
        if generation > self.generation:
            self.generation, self.seen = generation, 0

    def show_stored(self, audience: Audience) -> None:
        unseen = log.read(self._place, self.generation, self.seen)
        while batch := list(islice(unseen, _BATCH)):
            audience.entries([entry for _, _, entry in batch])
            self.generation, self.seen = batch[-1][0], batch[-1][1] + 1

    def show_update(self, audience: Audience, generation: int, update: Update) -> None:
        if update.first > self.seen:
            audience.note(f"{update.first - self.seen} lines are not shown here; `newt logs` has them")
        audience.entries(map(log.decode, update.entries))
        self.generation, self.seen = generation, update.first + len(update.entries)
