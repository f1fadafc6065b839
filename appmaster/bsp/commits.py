"""Which checkpoints exist.

Invariants:

- A manifest is committed only when every rank has reported its shard of the same epoch and cut durable.
- One cut is in flight. Ranks cut again only after it is settled.
- The two newest commits are kept. After a commit, the files that no kept manifest lists are deleted,
  unless a later cut wrote them.
"""

from dataclasses import dataclass, field

from newt_yarn.bsp import manifests
from newt_yarn.protocol.control_pb2 import Manifest, Shard, ShardHashed, ShardWritten

from ..events import Command, Event

KEPT = 2


@dataclass(frozen=True)
class DraftManifest(Command):
    manifest: Manifest


@dataclass(frozen=True)
class CommitManifest(Command):
    """Renames the draft into place. The answer is a CommitEnded."""

    manifest: Manifest


@dataclass(frozen=True)
class CommitEnded(Event):
    error: str = ""


@dataclass(frozen=True)
class DeleteUnlisted(Command):
    kept: tuple[Manifest, ...]
    up_to: tuple[int, ...]
    """Generation, epoch counter and cut."""


@dataclass(frozen=True)
class DeleteCut(Command):
    """Frees the room taken by a cut that will never be committed."""

    position: tuple[int, ...]


@dataclass
class _Cut:
    epoch: str
    number: int
    shards: dict[int, Shard] = field(default_factory=dict)
    written: set[int] = field(default_factory=set)
    error: str = ""
    manifest: Manifest | None = None


@dataclass(frozen=True)
class Settled:
    epoch: str
    final: bool
    error: str


class Commits:
    def __init__(self, ranks: int, kept: list[Manifest], last_number: int, out: list[Command]) -> None:
        self.kept = kept
        """Oldest first."""
        self._set_aside: list[Manifest] = []
        self._ranks = ranks
        self._last_number = last_number
        self._out = out
        self._gathering: _Cut | None = None
        self._committing: _Cut | None = None

    @property
    def newest(self) -> Manifest | None:
        return self.kept[-1] if self.kept else None

    @property
    def busy(self) -> bool:
        """Whether `newest` may be about to change."""
        return self._committing is not None

    def hashed(self, epoch: str, rank: int, report: ShardHashed, template: Manifest) -> None:
        cut = self._gathering = self._gathering or _Cut(epoch, report.cut)
        if report.cut != cut.number or rank in cut.shards:
            return
        cut.shards[rank] = report.shard
        if len(cut.shards) == self._ranks:
            self._last_number += 1
            cut.manifest = manifest = Manifest(number=self._last_number, superstep=report.superstep)
            manifest.MergeFrom(template)
            manifest.shards.extend(cut.shards[rank] for rank in range(self._ranks))
            manifest.checkpoints = (self.newest.checkpoints if self.newest else 0) + (not manifests.is_final(manifest))
            self._out.append(DraftManifest(manifest))

    def written(self, rank: int, report: ShardWritten) -> Settled | None:
        cut = self._gathering
        if cut is None or report.cut != cut.number or rank not in cut.shards:
            return None
        cut.written.add(rank)
        cut.error = cut.error or report.error
        if len(cut.written) < self._ranks:
            return None
        assert cut.manifest
        self._gathering = None
        if cut.error:
            self._out.append(DeleteCut(_position(cut)))
            return Settled(cut.epoch, manifests.is_final(cut.manifest), cut.error)
        self._committing = cut
        self._out.append(CommitManifest(cut.manifest))
        return None

    def ended(self, error: str) -> Settled:
        cut, self._committing = self._committing, None
        assert cut and cut.manifest  # noqa: PT018
        final = manifests.is_final(cut.manifest)
        if not error:
            self.kept = [cut.manifest] if final else [*self.kept, cut.manifest][-KEPT:]
            self._set_aside = []
            self._out.append(DeleteUnlisted(tuple(self.kept), _position(cut)))
        return Settled(cut.epoch, final, error)

    def abandon(self) -> None:
        """The epoch is over. A commit that has begun goes on, since all of its shards are durable."""
        self._gathering = None

    def reject_newest(self, damaged: bool) -> None:
        """Its files stay until the next commit, so that a job with no readable checkpoint never starts afresh.

        One that storage only failed to give gets another chance if all the older ones turn out to be damaged.
        """
        rejected = self.kept.pop()
        if not damaged:
            self._set_aside.insert(0, rejected)
        if not self.kept:
            self.kept, self._set_aside = self._set_aside, []


def _position(cut: _Cut) -> tuple[int, ...]:
    return (*map(int, cut.epoch.split(".")), cut.number)
