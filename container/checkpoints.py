"""A rank's side of checkpoints: the cut, the background write and the restore.

Invariants:

- One checkpoint is in flight: from the cut until the master settles it. Only then are its buffers reused.
- A constant's file is reused, and emitted records are forgotten, only after a commit that lists them.
- Nothing is unpickled before its digest has matched the manifest.
"""

import json
import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from newt_yarn import report
from newt_yarn.bsp import manifests, records
from newt_yarn.errors import IntegrityError
from newt_yarn.protocol.control_pb2 import Blob, Report, Shard, ShardHashed, ShardWritten
from newt_yarn.shipping.snapshot import Snapshot
from newt_yarn.storage import blobs, locate
from newt_yarn.storage.jobdir import Generation

from .machine import Machine

_INTERVAL_S = 30.0
_PAUSES_PER_INTERVAL = 50
_SUMMARY_ITEMS = 200_000


def outcome_shard(machine: Machine, counters: dict[str, int]) -> Shard:
    """What a manifest says of a rank, apart from its files."""
    shard = Shard(finished=machine.label is None, counters=json.dumps(counters))
    if shard.finished:
        value, summary = machine.outcome
        if summary is not None:
            shard.summary = report.to_json(summary, _SUMMARY_ITEMS)
        shard.preview = report.to_json(value)
    return shard


class ShardCache:
    """Copies of a rank's newest files on the node's own disk. Nothing depends on them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, blob: Blob) -> list[Any] | None:
        with suppress(OSError, IntegrityError):
            return blobs.read(locate(str(self._folder / blob.digest)), blob)
        return None

    def keep(self, shard: Shard, fresh: list[tuple[Blob, list[Any]]]) -> None:
        wanted = {blob.digest for blob in (shard.state, *shard.constants, shard.records)}
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            for name in set(os.listdir(self._folder)) - wanted:
                (self._folder / name).unlink()
            for blob, parts in fresh:
                with open(self._folder / blob.digest, "wb") as file:
                    file.writelines(parts)


def read_shard(generation: Generation, shard: Shard, cache: ShardCache | None) -> tuple[list[Any], list[list[Any]]]:
    """The checked parts of a shard's state, and of each group of its constants."""

    def read(blob: Blob) -> list[Any]:
        try:
            return (cache and cache.read(blob)) or blobs.read(generation / blob.name, blob)
        except FileNotFoundError:
            raise IntegrityError(f"{generation / blob.name} is missing") from None

    wanted = [shard.state, *shard.constants, *([shard.records] if shard.records.name else [])]
    with ThreadPoolExecutor(4) as pool:
        state, *rest = pool.map(read, wanted)
    return state, rest[: len(shard.constants)]


class Checkpointer:
    def __init__(
        self,
        generation: Generation,
        epoch: str,
        committed: Shard,
        cache: ShardCache | None,
        tell: Callable[[Report], None],
        crash: Callable[[BaseException], None],
    ) -> None:
        self.idle = threading.Event()
        self.idle.set()
        self.busy = False
        self.due_at = time.monotonic() + _INTERVAL_S
        self.verdicts: queue.SimpleQueue[bool] = queue.SimpleQueue()
        """The master's answers: whether each cut was committed."""
        self.committed = committed
        self.last_was_committed = False
        self._generation = generation
        self._epoch = epoch
        self._cache = cache
        self._tell = tell
        self._crash = crash
        self._voted = False
        self._cuts = 0
        self._records_committed = 0
        self._arena = np.empty(0, np.uint8)

    def cut(self, machine: Machine, counters: dict[str, int]) -> None:
        """Captures the rank, after waiting for the checkpoint before, and writes it in the background."""
        self.idle.wait()
        began = time.monotonic()
        comm, self._voted = machine.comm, machine.form.voted
        del comm._emitted[: self._records_committed]
        comm._emitted_bytes = self._records_committed = 0
        shard = outcome_shard(machine, counters)
        state = machine.snapshot_state()
        if shard.finished:  # no user code will touch the value again
            parts, constants = state.parts, []
        else:
            parts = [state.skeleton, *self._copied(state.spans)]
            constants = [_settled(machine.snapshot_constants(group)) for group in machine.constants]
        self.idle.clear()
        self.busy = True
        work = (self._cuts, comm.rank, comm.superstep, shard, parts, constants, comm._emitted[:])
        self._cuts += 1
        ended = time.monotonic()
        self.due_at = ended + max(_INTERVAL_S, _PAUSES_PER_INTERVAL * (ended - began))
        threading.Thread(target=self._guarded_write, args=work, daemon=True).start()

    def _copied(self, spans: list[Any]) -> list[Any]:
        needed = sum(map(len, spans))
        if not needed <= len(self._arena) <= 4 * needed:
            self._arena = np.empty(needed + needed // 8, np.uint8)
        copies, start = [], 0
        for span in spans:
            copies.append(self._arena[start : start + len(span)])
            copies[-1][:] = span
            start += len(span)
        return copies

    def _guarded_write(self, *work: Any) -> None:
        try:
            self._write(*work)
        except BaseException as error:
            self._crash(error)

    def _write(
        self,
        cut: int,
        rank: int,
        superstep: int,
        shard: Shard,
        state: list[Any],
        constants: list[list[Any]],
        emitted: list[tuple[int, bytes]],
    ) -> None:
        stored = {blob.digest: blob for blob in (self.committed.state, *self.committed.constants)}
        fresh: list[tuple[Blob, list[Any]]] = []
        with ThreadPoolExecutor(8) as pool:  # closing an HDFS file takes half a second, and closes overlap
            writes = []

            def add(folder: str, part: str, parts: list[Any], may_be_stored: bool) -> Blob:
                framed = blobs.frame(parts)
                digest = blobs.digest(framed, voted=self._voted)
                if may_be_stored and digest in stored:
                    return stored[digest]
                if self._voted:
                    name = manifests.content_name(folder, superstep, digest)
                    writes.append(pool.submit(blobs.publish_once, self._generation / name, framed))
                else:
                    name = manifests.file_name(folder, self._epoch, cut, rank, part)
                    writes.append(pool.submit((self._generation / name).create, framed))
                fresh.append((Blob(name=name, length=sum(map(len, framed)), digest=digest), framed))
                return fresh[-1][0]

            shard.state.CopyFrom(add("shards", "state", state, shard.finished and self.committed.finished))
            # Hashing a constant again is cheap, and catches a list or dict that was changed in place.
            for index, parts in enumerate(constants):
                shard.constants.append(add("shards", f"const{index}", parts, index < len(self.committed.constants)))
            previous = self.committed.records
            shard.records.CopyFrom(
                add("records", "records", records.segment(previous, emitted), False) if emitted else previous
            )
            # The master writes its draft of the manifest while the shards are still being written.
            self._tell(Report(shard_hashed=ShardHashed(cut=cut, superstep=superstep, shard=shard)))
        error = next(filter(None, (write.exception() for write in writes)), None)
        if error and not isinstance(error, OSError):
            raise error
        self._tell(Report(shard_written=ShardWritten(cut=cut, error=str(error or ""))))
        self.last_was_committed = self.verdicts.get()
        if self.last_was_committed:
            self.committed, self._records_committed = shard, len(emitted)
            if self._cache and not shard.finished:
                self._cache.keep(shard, fresh)
        self.busy = False
        self.idle.set()


def _settled(constant: Snapshot) -> list[Any]:
    """Parts that the next step cannot change."""
    if any(array.flags.writeable for array in constant.arrays):
        return [constant.skeleton, *(span.copy() for span in constant.spans)]
    return constant.parts
