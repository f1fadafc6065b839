"""The states of a voted BSP job in one cloud's job directory. Files are named by their content."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from newt_yarn.bsp import manifests
from newt_yarn.errors import IntegrityError
from newt_yarn.mapreduce import parts
from newt_yarn.protocol.control_pb2 import Manifest
from newt_yarn.protocol.voting_pb2 import File, Outcome
from newt_yarn.storage import blobs
from newt_yarn.storage.jobdir import Generation
from newt_yarn.voting import stretches

from ..bsp.recovery import RecordAttempts
from ..events import Event
from .replica import ManifestStored, StoreManifest
from .states import DeleteStates, ObtainState, StateObtained

_CONTENT_NAME = re.compile(r"(shards|records)/\d{1,20}-[0-9a-f]{64}")
_PARALLEL_CHECKS = 8


class Wanted(NamedTuple):
    """Files to fetch and `keep`, each from the first of these clouds that has it."""

    files: list[File]
    clouds: Sequence[int]


Search = Generator[Wanted | StateObtained, bool | None, None]
"""Each Wanted is answered with whether all of its files came. The last item is a StateObtained."""


class StateStore:
    def __init__(self, generation: Generation, pool: Callable[[int], Executor] = ThreadPoolExecutor) -> None:
        self._generation = generation
        self._pool = pool

    def execute(self, command: StoreManifest | RecordAttempts | DeleteStates) -> Event | None:
        """These run one at a time, in order."""
        if isinstance(command, StoreManifest):
            return ManifestStored(command.serial, self._store(command))
        with suppress(OSError):  # a later command makes up for it
            if isinstance(command, RecordAttempts):
                self._generation.set_attempts(command.count)
            else:
                self._delete(command)
        return None

    def search(self, command: ObtainState) -> Search:
        for stretch, file, clouds in command.candidates:
            with suppress(OSError, IntegrityError):
                if self._lacking([file]) and not (yield Wanted([file], clouds)):
                    continue
                checkpoint = self._read_manifest(file)
                lacking = self._lacking(stretches.files_of(checkpoint))
                if not lacking or (yield Wanted(lacking, clouds)):
                    yield StateObtained(stretch, checkpoint)
                    return
        yield StateObtained()

    def keep(self, file: File, chunks: Iterator[bytes]) -> None:
        with suppress(FileExistsError):  # a replica has made it meanwhile
            (self._generation / file.name).publish(parts.checked(chunks, file, "what was fetched"))

    def open(self, name: str) -> BinaryIO:
        """For another cloud, which may ask for anything."""
        if not _CONTENT_NAME.fullmatch(name):
            raise FileNotFoundError(name)
        return (self._generation / name).open()

    def drop_all_but(self, final: Outcome) -> None:
        """A finished rank's value is all that the final manifest needs, and may have been stored long before."""
        with suppress(OSError, IntegrityError):
            kept = frozenset(file.name for file in stretches.files_of(self._read_manifest(final.files[0])))
            self._delete(DeleteStates(kept, stretches.superstep_of(final)))

    def _store(self, command: StoreManifest) -> str:
        try:
            blobs.publish_once(self._generation / command.name, [command.data])
        except OSError as error:
            return str(error)
        return ""

    def _delete(self, command: DeleteStates) -> None:
        for name in (f"shards/{name}" for name in (self._generation / "shards").list()):
            if (
                _CONTENT_NAME.fullmatch(name)
                and name not in command.kept
                and manifests.written_at(name)[0] < command.before
            ):
                (self._generation / name).delete()

    def _read_manifest(self, file: File) -> Manifest:
        place = self._generation / file.name
        return Manifest.FromString(b"".join(parts.checked(place.chunks(), file, place)))

    def _lacking(self, files: Iterable[File]) -> list[File]:
        distinct = list({file.name: file for file in files}.values())
        with self._pool(_PARALLEL_CHECKS) as pool:
            return [file for file, here in zip(distinct, pool.map(self._has, distinct), strict=True) if not here]

    def _has(self, file: File) -> bool:
        """A damaged copy makes way for a fetched one. An absent one may be about to appear, so it is left alone."""
        place = self._generation / file.name
        if not place.exists():
            return False
        if not (whole := parts.matches(place, file)):
            place.delete()
        return whole
