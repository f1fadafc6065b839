"""A master's own snapshot of the job, for the live page."""

import asyncio
import time
from collections.abc import Callable
from functools import cache

import msgspec

from newt_yarn.monitor import grid
from newt_yarn.monitor.history import History
from newt_yarn.monitor.snapshot import Account, Snapshot, Standing
from newt_yarn.report import Report
from newt_yarn.storage.jobdir import JobDir
from newt_yarn.voting.manifest import SignedManifest

from .core import Core
from .recorder import Recorder
from .roles import Setting


def snapshot(
    setting: Setting, core: Core, recorder: Recorder, status: Callable[[], Report], loop: asyncio.AbstractEventLoop
) -> Snapshot:
    """Runs on the page's thread. The master's loop only makes a copy."""

    async def copy() -> tuple[Standing, bytes]:
        return Standing.of(status()), msgspec.msgpack.encode(recorder.history)

    job, voter = setting.job, getattr(core, "voter", None)
    standing, encoded = asyncio.run_coroutine_threadsafe(copy(), loop).result()
    clouds = _cloud_names(setting.job_dir) if voter else [""]
    account = Account(job.cloud, clouds[job.cloud], standing, msgspec.msgpack.decode(encoded, type=History))
    tallied = grid.tally(voter.course, voter.ledger, clouds, account.running) if voter else None
    return Snapshot(job.name, job.kind, time.time(), standing, [account], tallied)


@cache
def _cloud_names(job_dir: JobDir) -> list[str]:
    return [cloud.name for cloud in SignedManifest.read(job_dir).unchecked().clouds]
