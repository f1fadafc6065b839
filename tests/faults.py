"""The steps of a fault test, the same locally and on YARN."""

from functools import cache

import newt_yarn as newt
from tests.programs import Walk
from tests.support import status_when, until


@cache
def undisturbed(ranks):
    result = newt.run(Walk(), ranks=ranks, inline=True)
    return result.values, list(result.records()), result.report["counters"]


def held(gate, kind=Walk, held_attempts=1, **options):
    """A job that stands still in superstep 12, with checkpoints at 5 and 10."""
    handle = newt.submit(kind(gate=gate, held_attempts=held_attempts), checkpoint_every=5, **options)
    status_when(handle, lambda status: status["checkpoint_superstep"] == 10, "the second checkpoint")
    until((gate / "held-0").exists, "superstep 12")
    return handle


def assert_undisturbed(result, recoveries):
    """The same bits, and every record and count once, after exactly this many recoveries."""
    report = result.report
    assert (result.values, list(result.records()), report["counters"]) == undisturbed(report["ranks"])
    assert (report["state"], report["supersteps"], report["recoveries"]) == ("finished", 21, recoveries)
