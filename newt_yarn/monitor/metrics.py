"""A snapshot in Prometheus's text format. docs/monitoring.md lists the metrics."""

from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

from newt_yarn.monitor.grid import STATES, Grid
from newt_yarn.monitor.snapshot import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Sample = tuple[Sequence[object], float | None]
"""The values of the labels, and the number."""
_Family = tuple[str, str, Sequence[str], Iterable[_Sample]]
"""Name, help, labels and samples. A name that ends in _total is a counter's."""

_JOB_STATES = ("running", "finished", "failed", "undecided", "cancelled", "interrupted")
_SCALARS = {
    "ranks": ("ranks", "Ranks in the job."),
    "supersteps": ("superstep", "The superstep reached. A recovery sets it back."),
    "checkpoints": ("checkpoints_total", "Checkpoints committed."),
    "failed_checkpoints": ("failed_checkpoints_total", "Checkpoints that could not be stored."),
    "checkpoint_age_s": ("checkpoint_age_seconds", "Time since the last checkpoint."),
    "recoveries": ("recoveries_total", "Times that the ranks were started again."),
    "executions": ("executions_total", "Task executions started."),
    "digest_bytes": ("digest_bytes_total", "Bytes of votes sent to other clouds."),
    "repair_bytes": ("repair_bytes_total", "Bytes of data fetched from other clouds."),
}


def render(snapshot: Snapshot) -> str:
    return generate_latest(_Figures(snapshot)).decode()


class _Figures(Collector):
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        for name, text, labels, samples in _families(self._snapshot):
            kind = "counter" if name.endswith("_total") else "gauge"
            metric = Metric(f"newt_{name.removesuffix('_total')}", text, kind)
            for values, number in samples:
                if number is not None:
                    own = dict(zip(labels, map(str, values), strict=True))
                    metric.add_sample(f"newt_{name}", {"job_name": self._snapshot.name, **own}, number)
            if metric.samples:
                yield metric


def _families(snapshot: Snapshot) -> Iterator[_Family]:
    standing = snapshot.standing
    yield "state", "1 for the job's state.", ["state"], (([one], one == standing.state) for one in _JOB_STATES)
    stages = (([stage], standing.seconds.get(stage)) for stage in ("startup", "compute"))
    yield "elapsed_seconds", "Time of the present launch.", ["stage"], stages
    for field, (name, text) in _SCALARS.items():
        yield name, text, [], [([], getattr(standing, field))]
    counted = (([name], count) for name, count in standing.counters.items())
    yield "user_count", "From context().count, as far as it is committed.", ["name"], counted
    figures = (([name], curve.points[-1][1]) for name, curve in snapshot.history.figures.items() if curve.points)
    yield "user_figure", "The newest from context().progress.", ["name"], figures
    if ranks := list(enumerate(snapshot.ranks)):
        yield "rank_busy_seconds_total", "Sampled time in user code.", ["rank"], (([n], r.busy_s) for n, r in ranks)
        yield "rank_sampled_seconds_total", "All sampled time.", ["rank"], (([n], r.watched_s) for n, r in ranks)
        yield "stragglers", "Ranks that the others wait for.", [], [([], len(snapshot.stragglers))]
    links = (
        ([account.name, peer], state == "up")
        for account in snapshot.accounts
        for peer, state in account.standing.links.items()
    )
    yield "link_up", "1 while a cloud hears its peer directly.", ["cloud", "peer"], links
    if snapshot.grid:
        yield from _tasks(snapshot.grid)


def _tasks(grid: Grid) -> Iterator[_Family]:
    yield "tasks", "Tasks in a phase.", ["phase"], (([block.name], block.tasks) for block in grid.blocks)
    yield "tasks_done", "Tasks with a certificate.", ["phase"], (([block.name], block.done) for block in grid.blocks)
    if grid.voted:
        yield "disputes_total", "Tasks on which a vote was lost.", [], [([], grid.disputes)]
        cells = (([name, state], grid.total(n, state)) for n, name in enumerate(grid.clouds) for state in STATES)
        yield "cloud_tasks", "Tasks by what became of a cloud's replica.", ["cloud", "state"], cells
