"""Finds out whether jobs can run on a set of clusters, from the cheapest check to the dearest."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Literal, NamedTuple

from newt_yarn.clusters import config
from newt_yarn.clusters.config import Cluster
from newt_yarn.doctor import checks, trials
from newt_yarn.errors import NewtError


class Finding(NamedTuple):
    cluster: str
    check: str
    state: Literal["ok", "failed", "skipped"]
    detail: str


def examine(on: str) -> Iterator[Finding]:
    try:
        clusters = config.load(on)
    except NewtError as error:
        yield Finding(on, "configuration", "failed", str(error))
        return
    usable = []
    for cluster in clusters:
        usable.append((yield from _examine_one(cluster)))
    if len(clusters) == 1:
        return
    if len(clusters) % 2 == 0:
        yield Finding("all", "links", "skipped", "voting needs an odd number of clusters")
    elif not all(usable):
        yield Finding("all", "links", "skipped", "it needs containers in every cluster")
    else:
        yield _try("all", "links", partial(trials.links, clusters))


def _examine_one(cluster: Cluster) -> Generator[Finding, None, bool]:
    """Returns whether containers run there."""
    containers = trials.Containers(cluster)
    steps: dict[str, tuple[Callable[[], str], tuple[str, ...]]] = {  # each with the checks that it needs
        "java": (checks.java, ()),
        "configuration": (partial(checks.configuration, cluster), ()),
        "daemons": (partial(checks.daemons, cluster), ("configuration",)),
        "credentials": (partial(checks.credentials, cluster), ("configuration",)),
        "hdfs": (partial(checks.hdfs, cluster), ("daemons", "credentials")),
        "queue": (partial(checks.queue, cluster), ("java", "daemons", "credentials")),
        "python": (containers.python, ("hdfs", "queue")),
        "mpi": (containers.mpi, ("python",)),
    }
    passed: set[str] = set()
    for name, (check, needs) in steps.items():
        if missing := [need for need in needs if need not in passed]:
            finding = Finding(cluster.name, name, "skipped", f"it needs {' and '.join(missing)}")
        else:
            finding = _try(cluster.name, name, check)
        if finding.state == "ok":
            passed.add(name)
        yield finding
    return "python" in passed


def _try(cluster: str, name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(cluster, name, "ok", check())
    except (NewtError, OSError) as error:
        return Finding(cluster, name, "failed", str(error))
