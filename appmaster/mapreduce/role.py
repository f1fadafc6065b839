"""Joins the core of a MapReduce job to its storage, its gateway and its workers' data."""

import asyncio
import getpass
import itertools
import os
from collections import Counter
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from functools import partial
from typing import Any

from newt_yarn import report
from newt_yarn.errors import ClusterError, IntegrityError
from newt_yarn.mapreduce.parts import stored_name
from newt_yarn.mapreduce.where import default_workers, master_target
from newt_yarn.protocol import FETCH, tls
from newt_yarn.protocol.control_pb2 import Chunk, FetchRequest
from newt_yarn.protocol.tls import grpc
from newt_yarn.storage import documents, inputs

from ..events import Command, Event
from ..roles import Setting
from ..voting.gateway import Unavailable
from ..voting.station import Station, file_chunks
from . import locality
from .publishing import Publish, PublishEnded
from .scheduler import BlocksLocated, Found, Scheduler
from .storage import PartStore
from .supply import FetchPart, PartFetched


class MapReduceRole:
    def __init__(self, setting: Setting, now: float) -> None:
        job, launch = setting.job, setting.launch
        self._setting = setting
        self._station = station = Station(setting)
        manifest = station.manifest
        assert manifest.plan
        self._plan = manifest.plan
        target = master_target(manifest, launch.cluster is not None)
        self._store = PartStore(setting.generation, target, voted=manifest.f > 0)
        self._saved_executions = self._load_executions()
        found = Found(station.ledger, self._store.names(), Counter(self._saved_executions))
        self.core = Scheduler(job.options, launch, self._plan, station.seat, found, default_workers(job.options), now)
        station.connect(self.core.voter, self._fetch_here)
        self._saving_executions = asyncio.Lock()

    def handlers(self) -> list[Any]:
        method: Any = grpc.unary_stream_rpc_method_handler
        return [tls.handler(FETCH, method(self._fetch_for_worker, FetchRequest.FromString, Chunk.SerializeToString))]

    async def start(self) -> bytes:
        if self._setting.launch.cluster:
            self._locating = asyncio.create_task(self._locate_blocks())
        return await self._station.start()

    def execute(self, command: Command) -> Awaitable[Event | None] | None:
        self._station.execute(command)
        match command:
            case FetchPart():
                return self._fetch_part(command)
            case Publish():
                return self._publish(command)
        return None

    def report(self, now: float) -> report.Report:
        return self.core.report(now) | self._station.report()

    async def save(self) -> None:
        await asyncio.gather(self._station.archive.save(), self._save_executions())

    async def close(self, finished: bool) -> None:
        await self._station.archive.save()
        if not finished:
            await self._save_executions()
            return
        course, last = self.core.voter.course, self.core.tasks.phases[-1].tasks
        await asyncio.to_thread(
            self._store.drop_all_but, [file for task in last for file in course.outcome(task).files]
        )

    async def _publish(self, command: Publish) -> Event:
        """The certificates are stored first: no output is ever without them."""
        if error := await self._station.archive.save():
            return PublishEnded(error=ClusterError(f"the certificates could not be stored: {error}"))
        return await asyncio.to_thread(self._store.publish, command.files)

    def _load_executions(self) -> dict[int, int]:
        with suppress(FileNotFoundError, IntegrityError):
            return documents.read(self._setting.generation / "executions.json", dict[int, int])
        return {}

    async def _save_executions(self) -> None:
        """So that `attempt` goes on counting under the next master."""

        def replace() -> None:
            place = self._setting.generation / "executions.json"
            (draft := place.parent / "executions.draft").delete()
            draft.create([documents.encode(executions)])
            place.delete()
            draft.rename(place)

        async with self._saving_executions:
            if (executions := dict(self.core.retries.executions)) != self._saved_executions:
                with suppress(OSError):
                    await asyncio.to_thread(replace)
                    self._saved_executions = executions

    async def _locate_blocks(self) -> None:
        setting = self._setting
        locate, user = (
            inputs.locator(setting.job.inputs, setting.job_dir.root),
            os.environ.get("USER") or getpass.getuser(),
        )
        setting.dispatch(BlocksLocated(await asyncio.to_thread(locality.hosts_of_splits, self._plan, locate, user)))

    async def _fetch_for_worker(self, request: FetchRequest, context: Any) -> None:
        try:
            async for chunk in self._station.gateway.fetch(request):
                await context.write(chunk)
        except Unavailable as error:
            await context.abort(grpc.StatusCode.NOT_FOUND, str(error))

    async def _fetch_part(self, command: FetchPart) -> Event:
        for file in command.files:
            if not await self._station.download(
                command.cloud, stored_name(file), file, partial(self._store.keep, file)
            ):
                return PartFetched(command.task, ok=False)
        return PartFetched(command.task, ok=True)

    async def _fetch_here(self, request: FetchRequest) -> AsyncIterator[Chunk]:
        """What a peer asks of this cloud: a part's file, or one partition of some map outputs."""
        if request.file:
            async for chunk in file_chunks(lambda: self._store.open(request.file)):
                yield chunk
        for holder, roots in itertools.groupby(request.roots, self.core.supply.holder):
            if holder is None:
                raise Unavailable
            credentials = self._setting.credentials.for_channel()
            async with grpc.aio.secure_channel(holder.address, credentials, tls.channel_options(10)) as channel:
                method: Any = channel.unary_stream(FETCH, FetchRequest.SerializeToString, Chunk.FromString)
                async for chunk in method(FetchRequest(partition=request.partition, roots=list(roots))):
                    yield chunk
