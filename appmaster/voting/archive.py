"""A voter's side of the job directory: it saves the ledger, and reads what clients and operators leave there."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress

import msgspec
from google.protobuf.message import DecodeError

from newt_yarn.errors import NewtError
from newt_yarn.protocol.voting_pb2 import Saved, Signed
from newt_yarn.storage import documents
from newt_yarn.storage.jobdir import Generation, Introduction, JobDir
from newt_yarn.voting import stored
from newt_yarn.voting.ledger import bundle_of

from .voter import Introduced, Voter

ROUTES_FILE = "routes.json"


class Archive:
    def __init__(self, job_dir: JobDir, generation: Generation, voter: Voter) -> None:
        self._job_dir = job_dir
        self._generation = generation
        self._voter = voter
        self._saved = len(voter.ledger.log)
        self._addresses: dict[int, str] = {}
        self._parts = 0
        self._saving = asyncio.Lock()
        self._read: set[str] = set()

    async def save(self) -> OSError | None:
        async with self._saving:
            write = self.unsaved()
            try:
                if write:
                    await asyncio.to_thread(write)
            except OSError as error:
                return error
            return None

    def unsaved(self) -> Callable[[], None] | None:
        """The write that would bring storage up to date. It may run in another thread, and one runs at a time."""
        log, peers = self._voter.ledger.log, self._voter.peers.known
        addresses = {cloud: peer.beacon.address for cloud, peer in peers.items() if peer.beacon}
        count, size = len(log), stored.BATCH_BUNDLES
        chunks = [log[at : at + size] for at in range(self._saved, count, size)]
        beacons = [peer.signed for peer in peers.values() if peer.signed] if addresses != self._addresses else []

        def write() -> None:
            batches = (Saved(bundles=[bundle_of(ballots) for ballots, _ in chunk]) for chunk in chunks)
            last = [Saved(beacons=beacons)] if beacons else []
            self._append(b"".join(map(stored.encode, itertools.chain(batches, last))))
            self._saved, self._addresses = count, addresses

        return write if chunks or beacons else None

    def introductions(self) -> list[Introduced]:
        """Those that are new since the last call."""
        found = []
        with suppress(OSError):  # what could not be read is tried again
            for name in sorted(
                name for name in set(self._job_dir.root.list()) - self._read if name.startswith("peers-")
            ):
                with suppress(NewtError):
                    given = documents.read(self._job_dir / name, Introduction)
                    absent = given.absent if given.launch == self._voter.seat.launch else []
                    found.append(Introduced([*filter(None, map(_parsed, given.beacons))], absent))
                self._read.add(name)
        return found

    def routes(self) -> dict[str, str]:
        """Cloud names, each with an address to dial instead of the announced one, such as a tunnel's."""
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self._job_dir / ROUTES_FILE).read(), type=dict[str, str])
        return {}

    def _append(self, data: bytes) -> None:
        """A failed write may leave half a batch, after which nothing could be read: the next starts a new file."""
        file = stored.file_of(self._generation, self._parts)
        try:
            if file.exists():
                file.append(data)
            else:
                file.create([stored.HEADER, data])
        except OSError:
            self._parts += 1
            raise


def _parsed(beacon: bytes) -> Signed | None:
    """A client passes on whatever each master has left, and one may have left nonsense."""
    with suppress(DecodeError):
        return Signed.FromString(beacon)
    return None
