"""Joins the core of a voted BSP job to its storage and its gateway."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from newt_yarn.bsp import manifests
from newt_yarn.mapreduce import parts
from newt_yarn.protocol.control_pb2 import Chunk, FetchRequest, Manifest
from newt_yarn.protocol.voting_pb2 import File
from newt_yarn.report import Report
from newt_yarn.voting import stretches

from ..bsp.recovery import RecordAttempts
from ..events import Command, Event
from ..roles import Setting
from ..voting.gateway import Unavailable
from ..voting.station import Station, file_chunks
from .conductor import Conductor, DeleteStates, ObtainState, StateObtained
from .replica import ManifestStored, StoreManifest

_CONTENT_NAME = re.compile(r"(shards|records)/\d{1,20}-[0-9a-f]{64}")


class VotedBspRole:
    def __init__(self, setting: Setting, now: float) -> None:
        self._generation = generation = setting.generation
        self._station = station = Station(setting)
        self._in_order = ThreadPoolExecutor(1)
        attempts, nonce = generation.attempts(), secrets.token_hex(8)
        self.core = Conductor(
            setting.job.options, setting.launch, station.seat, station.ledger, attempts, setting.nodes, nonce, now
        )
        station.connect(self.core.voter, self._fetch_here)

    def handlers(self) -> list[Any]:
        return []

    async def start(self) -> bytes:
        return await self._station.start()

    def execute(self, command: Command) -> Awaitable[Event | None] | None:
        self._station.execute(command)
        if isinstance(command, ObtainState):
            return self._obtain(command)
        if isinstance(command, DeleteStates):
            return self._collect(command)
        if isinstance(command, StoreManifest | RecordAttempts):
            return asyncio.wrap_future(self._in_order.submit(self._store, command))
        return None

    def report(self, now: float) -> Report:
        return self.core.report(now) | self._station.report()

    async def save(self) -> None:
        await self._station.archive.save()

    async def close(self, finished: bool) -> None:
        if await self._station.archive.save() is None and finished:
            course = self.core.voter.course
            last = stretches.superstep_of(course.outcome(len(course.certified) - 1))
            # A finished rank's value is all that the final manifest needs, and may have been stored long before.
            with suppress(OSError):
                final = await asyncio.to_thread(self._read_manifest, course.outcome(len(course.certified) - 1).files[0])
                kept = frozenset(file.name for file in stretches.files_of(final))
                await asyncio.to_thread(self._delete, DeleteStates(kept, last))

    async def _collect(self, command: DeleteStates) -> None:
        """The certificates are stored first: a new master must not look for a state that has gone."""
        if await self._station.archive.save() is None:
            with suppress(OSError):
                await asyncio.wrap_future(self._in_order.submit(self._delete, command))

    def _delete(self, command: DeleteStates) -> None:
        for name in (f"shards/{name}" for name in (self._generation / "shards").list()):
            if (
                _CONTENT_NAME.fullmatch(name)
                and name not in command.kept
                and manifests.written_at(name)[0] < command.before
            ):
                (self._generation / name).delete()

    def _store(self, command: StoreManifest | RecordAttempts) -> Event | None:
        if isinstance(command, RecordAttempts):
            with suppress(OSError):
                self._generation.set_attempts(command.count)
            return None
        try:
            with suppress(FileExistsError):
                (self._generation / command.name).publish([command.data])
        except OSError as error:
            return ManifestStored(command.serial, str(error))
        return ManifestStored(command.serial)

    def _read_manifest(self, file: File) -> Manifest:
        return Manifest.FromString((self._generation / file.name).read())

    async def _obtain(self, command: ObtainState) -> Event:
        for stretch, file, clouds in command.candidates:
            with suppress(OSError):
                if await self._ensure(file, clouds):
                    checkpoint = await asyncio.to_thread(self._read_manifest, file)
                    files = {one.name: one for one in stretches.files_of(checkpoint)}
                    if all(await asyncio.gather(*(self._ensure(one, clouds) for one in files.values()))):
                        return StateObtained(stretch, checkpoint)
        return StateObtained()

    async def _ensure(self, file: File, clouds: Sequence[int]) -> bool:
        """Whether the file is here and right, after fetching it if need be."""
        place = self._generation / file.name
        if await asyncio.to_thread(parts.matches, place, file):
            return True
        await asyncio.to_thread(place.delete)

        def keep(chunks: Iterator[bytes]) -> None:
            place.publish(parts.checked(chunks, file, "what was fetched"))

        for cloud in clouds:
            if await self._station.download(cloud, file.name, file, keep):
                return True
        return False

    def _fetch_here(self, request: FetchRequest) -> AsyncIterator[Chunk]:
        if not _CONTENT_NAME.fullmatch(request.file):
            raise Unavailable
        return file_chunks((self._generation / request.file).open)
