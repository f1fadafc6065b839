"""A client's snapshot of a job. The grid comes from votes whose signatures it has checked itself."""

import time

from newt_yarn.client.handle import Handle
from newt_yarn.client.parallel import in_parallel
from newt_yarn.monitor import grid, history
from newt_yarn.monitor.snapshot import Account, Snapshot, Standing
from newt_yarn.report import Report

_READ_S = 10.0


def snapshot_of(handle: Handle, status: Report) -> Snapshot:
    job = next(iter(handle.clouds.values())).job
    histories, errors = in_parallel(lambda cloud: cloud.place.read(history.load), handle.clouds, _READ_S)
    warnings = [*handle.notes, *(f"the history of cloud {n} cannot be read: {error}" for n, error in errors.items())]
    certified = handle.certified() if hasattr(handle, "certified") else None
    names = [cloud.name for cloud in certified.manifest.clouds] if certified else [""]
    claims = status["clouds"] if len(names) > 1 else [status]
    accounts = [
        Account(number, name, Standing.of(claimed), histories.get(number, history.History()))
        for number, (name, claimed) in enumerate(zip(names, claims, strict=True))
    ]
    running = {one for account in accounts for one in account.running}
    tallied = grid.tally(certified.course, certified.ledger, names, running) if certified else None
    return Snapshot(job.name, job.kind, time.time(), Standing.of(status), accounts, tallied, warnings)
