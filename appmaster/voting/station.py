"""All the I/O around a voter: its keys and ledger from the job directory, its archive, and its gateway."""

import asyncio
import itertools
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

from newt_yarn.errors import IntegrityError
from newt_yarn.protocol.control_pb2 import Chunk, FetchRequest, Slice
from newt_yarn.protocol.voting_pb2 import File
from newt_yarn.report import Report
from newt_yarn.storage.jobdir import STAGED_PATIENCE_S
from newt_yarn.voting import likeness, stored
from newt_yarn.voting.keys import Keyring, open_manifest
from newt_yarn.voting.manifest import SignedManifest
from newt_yarn.voting.work import empty_ledger

from ..events import Command
from ..roles import Setting
from .archive import Archive
from .gateway import Gateway, LocalFetch, Unavailable
from .voter import Introduced, Seat, Share, Shun, Voter

_CHUNK_BYTES = 1 << 20
_PARALLEL_DOWNLOADS = 4


class Station:
    def __init__(self, setting: Setting) -> None:
        job, launch, signed = setting.job, setting.launch, SignedManifest.read(setting.job_dir)
        self.manifest = manifest = open_manifest(signed)
        keyring = Keyring(signed.job_id, manifest.clouds, (job.cloud, setting.job_dir.signing_key_file.read()))
        self.ledger = empty_ledger(manifest, keyring, launch.number)
        saved = list(stored.batches(setting.generation))
        stored.admit(self.ledger, saved)
        self._saved_beacons = [beacon for batch in saved for beacon in batch.beacons]
        platform = likeness.describe(job) if manifest.t else ""
        timeout_s, by_hand_s = job.options.vote_timeout_s, STAGED_PATIENCE_S if launch.staged and manifest.t else 0.0
        self.seat = Seat(job.cloud, setting.generation.number, launch.number, keyring, timeout_s, platform, by_hand_s)
        self._setting = setting
        self._downloads = asyncio.Semaphore(_PARALLEL_DOWNLOADS)

    def connect(self, voter: Voter, fetch_here: LocalFetch) -> None:
        """`fetch_here` gives what a peer asks of this cloud."""
        setting, self._voter = self._setting, voter
        self.archive = Archive(setting.job_dir, setting.generation, voter)
        offered = fetch_here if setting.job.options.repair else None
        self.gateway = Gateway(voter, self.manifest.clouds, setting.credentials, setting.dispatch, offered)

    async def start(self) -> bytes:
        """Gives the beacon by which other clouds find this one, if there are any."""
        setting = self._setting
        if not self.manifest.t:
            return b""
        await self.gateway.start(setting.ip, setting.launch.cluster)
        setting.dispatch(Introduced(self._saved_beacons))
        self._watching = asyncio.create_task(self._watch_job_dir())
        assert self._voter.signed_beacon
        return self._voter.signed_beacon.SerializeToString()

    def execute(self, command: Command) -> None:
        match command:
            case Share():
                self.gateway.share()
            case Shun(cloud):
                self.gateway.shun(cloud)

    def report(self) -> Report:
        return {**self.gateway.traffic, "links": self.gateway.health()} if self.manifest.f else {}

    async def download(self, cloud: int, name: str, file: File, keep: Callable[[Iterator[bytes]], None]) -> bool:
        """Fetches a file from another cloud. `keep` checks it against its certificate, and stores it."""
        async with self._downloads:
            try:
                with tempfile.TemporaryFile() as spool, suppress(FileExistsError):
                    async for chunk in self.gateway.fetch(FetchRequest(cloud=cloud, file=name)):
                        spool.writelines(piece.data for piece in chunk.slices)
                        if spool.tell() > file.length:
                            break
                    spool.seek(0)
                    await asyncio.to_thread(keep, iter(lambda: spool.read(_CHUNK_BYTES), b""))
            except (Unavailable, IntegrityError, OSError):
                return False
        return True

    async def _watch_job_dir(self) -> None:
        numbers = {cloud.name: number for number, cloud in enumerate(self.manifest.clouds)}
        for looks in itertools.count():
            routes = await asyncio.to_thread(self.archive.routes)
            self.gateway.routes = {numbers[name]: address for name, address in routes.items() if name in numbers}
            for introduction in await asyncio.to_thread(self.archive.introductions):
                self._setting.dispatch(introduction)
            await asyncio.sleep(min(0.05 + looks / 200, 1.0))


async def file_chunks(open_file: Callable[[], BinaryIO]) -> AsyncIterator[Chunk]:
    try:
        with await asyncio.to_thread(open_file) as file:
            while data := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                yield Chunk(slices=[Slice(data=data)])
    except (OSError, IntegrityError):
        raise Unavailable from None
