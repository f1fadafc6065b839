"""A snapshot as one HTML page, with no scripts and nothing fetched from elsewhere."""

import heapq
import time
from functools import cache

import jinja2

from newt_yarn.monitor import charts, grid
from newt_yarn.monitor.snapshot import Snapshot
from newt_yarn.units import show_size

CONTENT_TYPE = "text/html; charset=utf-8"

_NOTES = 60


def render(snapshot: Snapshot, *, live: bool = False) -> str:
    """A live page reloads itself while the job runs."""
    histories = [account.history for account in snapshot.accounts]
    # The median, because one cloud's claim to have run for years would squeeze the others out of the chart.
    ends_s = sorted(history.elapsed_s for history in histories)
    end_s = min(max(ends_s, default=0.0), 2 * ends_s[len(ends_s) // 2] or max(ends_s))
    if snapshot.grid:
        most: float = sum(block.tasks for block in snapshot.grid.blocks)
    else:
        most = max((done for _, done in snapshot.history.progress.points), default=0)
    share = _NOTES // len(histories)
    notes = [[(at, one.name, text) for at, text in one.history.notes[-share:]] for one in snapshot.accounts]
    return _template().render(
        job=snapshot,
        live=live,
        taken=time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(snapshot.taken)),
        clock=charts.time_axis(end_s),
        done=charts.count_axis(most),
        notes=list(heapq.merge(*notes))[::-1],
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("newt_yarn.monitor"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"charts": charts, "STATES": grid.STATES}
    environment.filters |= {
        "number": charts.show_number,
        "duration": charts.show_duration,
        "size": show_size,
        "percent": lambda share: f"{share:.0%}",
        "clip": lambda text, length: text if len(text) <= length else text[: length - 1] + "…",
    }
    return environment.get_template("page.html")
