"""Does a BSP core's storage commands. They run one at a time, in order."""

from contextlib import suppress

from newt_yarn.bsp import manifests
from newt_yarn.errors import IntegrityError
from newt_yarn.protocol.control_pb2 import Manifest
from newt_yarn.storage import StoredPath
from newt_yarn.storage.jobdir import Generation

from ..events import Command, Event
from .commits import CommitEnded, CommitManifest, DeleteCut, DeleteUnlisted, DraftManifest
from .recovery import RecordAttempts, Stored


class CheckpointStore:
    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._draft_error = ""

    def load(self) -> Stored:
        generation = self._generation
        readable, damage = manifests.readable(generation)
        last_number = max(manifests.numbers(generation), default=0)
        return Stored(generation.number, generation.attempts(), last_number, readable, damage)

    def execute(self, command: Command) -> Event | None:
        match command:
            case DraftManifest(manifest):
                self._draft(manifest)
            case CommitManifest(manifest):
                return CommitEnded(self._draft_error or self._commit(manifest))
        with suppress(OSError):  # tried again after the next commit
            match command:
                case RecordAttempts(count):
                    self._generation.set_attempts(count)
                case DeleteUnlisted(kept, up_to):
                    self._delete_unlisted(kept, up_to)
                case DeleteCut(position):
                    self._delete_cut(position)
        return None

    @property
    def _draft_file(self) -> StoredPath:
        return self._generation / f"commits/draft-{self._generation.number}"

    def _draft(self, manifest: Manifest) -> None:
        try:
            self._draft_file.delete()
            self._draft_file.create([manifests.encode(manifest)])
            self._draft_error = ""
        except OSError as error:
            self._draft_error = str(error)

    def _commit(self, manifest: Manifest) -> str:
        try:
            self._draft_file.rename(manifests.file_of(self._generation, manifest.number))
        except OSError as error:
            with suppress(OSError, IntegrityError):  # a rename retried after a failover may have happened
                if manifests.read(self._generation, manifest.number) == manifest:
                    return ""
            return str(error)
        return ""

    def _delete_unlisted(self, kept: tuple[Manifest, ...], up_to: tuple[int, ...]) -> None:
        """Manifests go first, so that none is ever left without its files."""
        generation = self._generation
        wanted = {manifests.file_of(generation, manifest.number).name for manifest in kept}
        for name in sorted(set((generation / "commits").list()) - wanted):
            (generation / "commits" / name).delete()
        listed = manifests.shard_files(kept)
        for name in self._files("shards"):
            if name not in listed and manifests.written_at(name) <= up_to:
                (generation / name).delete()

    def _delete_cut(self, position: tuple[int, ...]) -> None:
        for name in (*self._files("shards"), *self._files("records")):
            if manifests.written_at(name) == position:
                (self._generation / name).delete()

    def _files(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in (self._generation / folder).list() if name[0].isdigit()]
