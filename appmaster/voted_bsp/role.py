"""Joins the core of a voted BSP job to its storage and its gateway."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from newt_yarn.protocol.control_pb2 import Chunk, FetchRequest
from newt_yarn.protocol.voting_pb2 import File
from newt_yarn.report import Report

from ..bsp.recovery import RecordAttempts
from ..events import Command, Event
from ..roles import Setting
from ..voting.station import Station, file_chunks
from .conductor import Conductor
from .replica import StoreManifest
from .states import DeleteStates, ObtainState, StatesDeleted
from .storage import StateStore, Wanted


class VotedBspRole:
    def __init__(self, setting: Setting, now: float) -> None:
        generation = setting.generation
        self._store = StateStore(generation)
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
            return asyncio.wrap_future(self._in_order.submit(self._store.execute, command))
        return None

    def report(self, now: float) -> Report:
        return self.core.report(now) | self._station.report()

    async def save(self) -> None:
        await self._station.archive.save()

    async def close(self, finished: bool) -> None:
        if await self._station.archive.save() is None and finished:
            course = self.core.voter.course
            await asyncio.to_thread(self._store.drop_all_but, course.outcome(len(course.certified) - 1))

    async def _collect(self, command: DeleteStates) -> Event:
        """The certificates are stored first: a new master must not look for a state that has gone."""
        if await self._station.archive.save() is None:
            await asyncio.wrap_future(self._in_order.submit(self._store.execute, command))
        return StatesDeleted()

    async def _obtain(self, command: ObtainState) -> Event:
        search, came = self._store.search(command), None
        while isinstance(step := await asyncio.to_thread(search.send, came), Wanted):
            came = all(await asyncio.gather(*(self._download(file, step.clouds) for file in step.files)))
        return step

    async def _download(self, file: File, clouds: Sequence[int]) -> bool:
        for cloud in clouds:
            if await self._station.download(cloud, file.name, file, partial(self._store.keep, file)):
                return True
        return False

    def _fetch_here(self, request: FetchRequest) -> AsyncIterator[Chunk]:
        return file_chunks(partial(self._store.open, request.file))
