"""Joins the core of a MapReduce job to its storage, its gateway and its workers' data."""

import asyncio
import getpass
import itertools
import os
import platform
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from importlib import metadata
from typing import Any

from newt_yarn import report
from newt_yarn.errors import ClusterError, IntegrityError
from newt_yarn.mapreduce.parts import stored_name
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.mapreduce.where import default_workers, master_target
from newt_yarn.protocol import FETCH, tls
from newt_yarn.protocol.control_pb2 import Chunk, FetchRequest, Slice
from newt_yarn.protocol.tls import grpc
from newt_yarn.storage import documents, inputs
from newt_yarn.voting import stored
from newt_yarn.voting.keys import Keyring, open_manifest
from newt_yarn.voting.ledger import Ledger
from newt_yarn.voting.manifest import SignedManifest

from ..events import Command, Event
from ..roles import Setting
from ..voting.archive import Archive
from ..voting.gateway import Gateway, Unavailable
from ..voting.voter import Introduced, Seat, Share, Shun
from . import locality
from .publishing import Publish, PublishEnded
from .scheduler import BlocksLocated, Found, Scheduler
from .storage import PartStore
from .supply import FetchPart, PartFetched

_CHUNK_BYTES = 1 << 20
_PARALLEL_REPAIRS = 4


class MapReduceRole:
    def __init__(self, setting: Setting, now: float) -> None:
        job_dir, job, launch, generation = setting.job_dir, setting.job, setting.launch, setting.generation
        signed = SignedManifest.read(job_dir)
        self._manifest = manifest = open_manifest(signed)
        quorum, plan = manifest.quorum, manifest.plan
        keyring = Keyring(signed.job_id, manifest.clouds, (job.cloud, job_dir.signing_key_file.read()))
        ledger = Ledger(quorum, keyring, len(Tasks(plan)), launch.number)
        saved = list(stored.batches(generation))
        stored.admit(ledger, saved)
        self._saved_beacons = [beacon for batch in saved for beacon in batch.beacons]
        self._setting = setting
        self._store = PartStore(generation, master_target(manifest, launch.cluster is not None), voted=quorum.f > 0)
        self._saved_executions = self._load_executions()
        found = Found(ledger, self._store.names(), Counter(self._saved_executions))
        described = _platform() if quorum.t else ""
        seat = Seat(job.cloud, generation.number, launch.number, keyring, job.options.vote_timeout_s, described)
        self.core = Scheduler(job.options, launch, plan, seat, found, default_workers(job.options), now)
        self._archive = Archive(job_dir, generation, self.core.voter)
        offered = self._fetch_here if job.options.repair else None
        self._gateway = Gateway(self.core.voter, manifest.clouds, setting.credentials, setting.dispatch, offered)
        self._repairs = asyncio.Semaphore(_PARALLEL_REPAIRS)
        self._saving_executions = asyncio.Lock()
        self._background: list[asyncio.Task[None]] = []

    def handlers(self) -> list[Any]:
        method: Any = grpc.unary_stream_rpc_method_handler
        return [tls.handler(FETCH, method(self._fetch_for_worker, FetchRequest.FromString, Chunk.SerializeToString))]

    async def start(self) -> bytes:
        setting = self._setting
        if setting.launch.cluster:
            self._background.append(asyncio.create_task(self._locate_blocks()))
        if not self._manifest.t:
            return b""
        await self._gateway.start(setting.ip, setting.launch.cluster)
        setting.dispatch(Introduced(self._saved_beacons))
        self._background.append(asyncio.create_task(self._watch_job_dir()))
        assert self.core.voter.signed_beacon
        return self.core.voter.signed_beacon.SerializeToString()

    def execute(self, command: Command) -> Awaitable[Event | None] | None:
        match command:
            case Share():
                self._gateway.share()
            case Shun(cloud):
                self._gateway.shun(cloud)
            case FetchPart():
                return self._fetch_part(command)
            case Publish():
                return self._publish(command)
        return None

    def report(self, now: float) -> report.Report:
        fields = self.core.report(now)
        return fields | self._gateway.traffic | {"links": self._gateway.health()} if self._manifest.f else fields

    async def save(self) -> None:
        await asyncio.gather(self._archive.save(), self._save_executions())

    async def close(self, finished: bool) -> None:
        await self._archive.save()
        if not finished:
            await self._save_executions()
            return
        course, last = self.core.voter.course, self.core.tasks.phases[-1].tasks
        await asyncio.to_thread(
            self._store.drop_all_but, [file for task in last for file in course.outcome(task).files]
        )

    async def _publish(self, command: Publish) -> Event:
        """The certificates are stored first: no output is ever without them."""
        if error := await self._archive.save():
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
        setting.dispatch(
            BlocksLocated(await asyncio.to_thread(locality.hosts_of_splits, self._manifest.plan, locate, user))
        )

    async def _watch_job_dir(self) -> None:
        numbers = {cloud.name: number for number, cloud in enumerate(self._manifest.clouds)}
        for looks in itertools.count():
            routes = await asyncio.to_thread(self._archive.routes)
            self._gateway.routes = {numbers[name]: address for name, address in routes.items() if name in numbers}
            for introduction in await asyncio.to_thread(self._archive.introductions):
                self._setting.dispatch(introduction)
            await asyncio.sleep(min(0.05 + looks / 200, 1.0))

    async def _fetch_for_worker(self, request: FetchRequest, context: Any) -> None:
        try:
            async for chunk in self._gateway.fetch(request):
                await context.write(chunk)
        except Unavailable as error:
            await context.abort(grpc.StatusCode.NOT_FOUND, str(error))

    async def _fetch_part(self, command: FetchPart) -> Event:
        async with self._repairs:
            for file in command.files:
                try:
                    with tempfile.TemporaryFile() as spool:
                        async for chunk in self._gateway.fetch(
                            FetchRequest(cloud=command.cloud, file=stored_name(file))
                        ):
                            spool.writelines(piece.data for piece in chunk.slices)
                            if spool.tell() > file.length:
                                break
                        spool.seek(0)
                        await asyncio.to_thread(self._store.keep, file, iter(lambda: spool.read(_CHUNK_BYTES), b""))
                except (Unavailable, IntegrityError, OSError):
                    return PartFetched(command.task, ok=False)
        return PartFetched(command.task, ok=True)

    async def _fetch_here(self, request: FetchRequest) -> AsyncIterator[Chunk]:
        """What a peer asks of this cloud: a part's file, or one partition of some map outputs."""
        if request.file:
            try:
                with await asyncio.to_thread(self._store.open, request.file) as file:
                    while data := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                        yield Chunk(slices=[Slice(data=data)])
            except (OSError, IntegrityError):
                raise Unavailable from None
        for holder, roots in itertools.groupby(request.roots, self.core.supply.holder):
            if holder is None:
                raise Unavailable
            credentials = self._setting.credentials.for_channel()
            async with grpc.aio.secure_channel(holder.address, credentials, tls.channel_options(10)) as channel:
                method: Any = channel.unary_stream(FETCH, FetchRequest.SerializeToString, Chunk.FromString)
                async for chunk in method(FetchRequest(partition=request.partition, roots=list(roots))):
                    yield chunk


def _platform() -> str:
    """What must be alike in all clouds for honest replicas to be sure of agreeing."""
    versions = [f"{name} {metadata.version(name)}" for name in ("newt-yarn", "numpy", "pyarrow", "msgspec")]
    return ", ".join([f"Python {'.'.join(platform.python_version_tuple()[:2])}", *versions, platform.machine()])
