"""What one cloud's master has seen of a job.

Its size is bounded however long the job runs: curves are thinned, and lists keep their newest entries.
The types state the bounds, so a history from a lying cloud is refused as it is read. Times are seconds
since submission, without the pauses before resumptions.
"""

from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from newt_yarn.errors import IntegrityError
from newt_yarn.options import MAX_CLOUDS, MAX_RANKS
from newt_yarn.storage import StoredPath, documents
from newt_yarn.storage.jobdir import Generation, numbers_in

POINTS = 400
FIGURES = 12
ENTRIES = 200
NAME_CHARACTERS = 100
NOTE_CHARACTERS = 400
LARGEST = 1e300

_LIMIT_BYTES = 8 << 20

Amount = Annotated[float, Meta(ge=0, le=1e18)]
Name = Annotated[str, Meta(max_length=NAME_CHARACTERS)]
Point = tuple[Amount, Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]]
Changes = Annotated[list[tuple[Amount, Name]], Meta(max_length=ENTRIES)]
"""Each state, after the time at which it began."""


class Curve(msgspec.Struct):
    """Every `stride`th point so far, and the newest."""

    points: Annotated[list[Point], Meta(max_length=POINTS)] = field(default_factory=list)
    stride: Annotated[int, Meta(ge=1)] = 1
    skipped: int = 0

    def add(self, x: float, y: float) -> None:
        if self.skipped:  # the last point was kept only for being the newest
            self.points.pop()
        elif len(self.points) == POINTS:
            self.points, self.stride = self.points[::2], 2 * self.stride
        self.skipped = (self.skipped + 1) % self.stride if self.points else 0
        self.points.append((x, y))

    def rewind(self, x: float) -> None:
        """Forgets the points from `x` on, which a recovery has undone."""
        while self.points and self.points[-1][0] >= x:
            self.points.pop()
            self.skipped = 0


class Rank(msgspec.Struct, array_like=True):
    host: Name = ""
    watched_s: Amount = 0.0
    busy_s: Amount = 0.0

    @property
    def share(self) -> float:
        """Of its time, how much it spent in user code."""
        return min(1.0, self.busy_s / self.watched_s) if self.watched_s else 0.0


class History(msgspec.Struct):
    launch: int = 0
    recorded: Amount = 0.0
    """The wall clock's time at `elapsed_s`."""
    elapsed_s: Amount = 0.0
    progress: Curve = field(default_factory=Curve)
    """Supersteps or tasks done, by time."""
    checkpoints: Curve = field(default_factory=Curve)
    """Their supersteps, by time."""
    phases: Changes = field(default_factory=list)
    marks: Annotated[list[tuple[Amount, Literal["recovery", "master"]]], Meta(max_length=ENTRIES)] = field(
        default_factory=list
    )
    notes: Annotated[
        list[tuple[Amount, Annotated[str, Meta(max_length=NOTE_CHARACTERS)]]], Meta(max_length=ENTRIES)
    ] = field(default_factory=list)
    figures: Annotated[dict[Name, Curve], Meta(max_length=FIGURES)] = field(default_factory=dict)
    """From `context().progress`: by superstep, or in MapReduce by time."""
    ranks: Annotated[list[Rank], Meta(max_length=MAX_RANKS)] = field(default_factory=list)
    links: Annotated[dict[Name, Changes], Meta(max_length=MAX_CLOUDS)] = field(default_factory=dict)


def load(now: Generation) -> History:
    """The newest stored history, or an empty one."""
    for _ in range(3):  # the master may replace it between the listing and the reading
        with suppress(FileNotFoundError):
            if not (numbers := _numbers(now)):
                return History()
            if (place := _file(now, numbers[-1])).size() > _LIMIT_BYTES:
                raise IntegrityError(f"{place} is damaged: it is larger than {_LIMIT_BYTES >> 20} MiB")
            return documents.read(place, History)
    raise FileNotFoundError(f"{now.folder} has no history")


def store(now: Generation, encoded: bytes) -> None:
    """The old file goes only once the new one is whole."""
    earlier = _numbers(now)
    _file(now, max(earlier, default=0) + 1).publish([encoded])
    for number in earlier:
        _file(now, number).delete()


def _numbers(now: Generation) -> list[int]:
    return numbers_in(now.folder.list(), "history", ".json")


def _file(now: Generation, number: int) -> StoredPath:
    return now / f"history-{number}.json"
