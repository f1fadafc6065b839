"""The checks that run real jobs, the way a user's would run."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from newt_yarn.client import bsp, mapreduce
from newt_yarn.client.certified import federation
from newt_yarn.client.handle import Handle
from newt_yarn.clusters.config import Cluster
from newt_yarn.doctor.probes import Greeting, Idle
from newt_yarn.errors import ClusterError, NewtError, storage_errors
from newt_yarn.options import Options
from newt_yarn.units import MIB

RANKS = 2
MEMORY = 1024 * MIB

_OPTIONS = Options(name="newt-doctor", memory=MEMORY, spares=0)
_LINKS_PATIENCE_S = 20.0


class Containers:
    """One job on MPI answers both questions. A second one runs only to tell which of them has failed."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def python(self) -> str:
        found = self._on_mpi
        if isinstance(found, NewtError):
            found = self._greet(replace(_OPTIONS, transport="grpc"))
        if isinstance(found, NewtError):
            raise ClusterError(f"{found}\nCheck the cluster's `environment`, `queue`, `ports` and `network`")
        return found["python"]

    def mpi(self) -> str:
        if isinstance(found := self._on_mpi, NewtError):
            raise ClusterError(
                f"{found}\nInstall mpi4py and mpich in the cluster's `environment`, or keep to the grpc transport"
            )
        return f"{RANKS} ranks exchanged messages through {found['mpi']}"

    @cached_property
    def _on_mpi(self) -> dict[str, str] | NewtError:
        return self._greet(replace(_OPTIONS, transport="mpi"))

    def _greet(self, options: Options) -> dict[str, str] | NewtError:
        options = replace(options, ranks=RANKS, step_timeout=60.0)
        try:
            with storage_errors(), _cleared_away(bsp.submit(Greeting(), options, [self._cluster])) as handle:
                return dict(handle.result(quiet=True).values[0])
        except NewtError as error:
            return error


def links(clusters: list[Cluster]) -> str:
    """Starts a voted job, and waits until every master hears every other directly."""
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        print("newt", file=file, flush=True)
        options = replace(_OPTIONS, input=(file.name,), reducers=0, workers=1)
        with _cleared_away(mapreduce.submit([Idle()], options, clusters)) as handle:
            broken = _broken_links(handle, options.allocation_timeout)
    if broken:
        raise ClusterError(
            f"{', '.join(broken)}; give each cluster `ports` that its firewall opens to the others, "
            "and `advertise` if they know its nodes by other addresses"
        )
    return f"each of the {len(clusters)} clouds reaches every other"


def _broken_links(handle: Handle, start_patience_s: float) -> list[str]:
    deadline = time.monotonic() + start_patience_s
    working: set[tuple[str, str]] = set()
    while True:
        clouds: list[dict[str, Any]] = handle.status().get("clouds", [])
        working |= {
            (one["name"], peer) for one in clouds for peer, state in one.get("links", {}).items() if state == "up"
        }
        names = [one["name"] for one in clouds]
        broken = [f"{a} cannot reach {b}" for a in names for b in names if a != b and (a, b) not in working]
        if all("links" in one for one in clouds):
            deadline = min(deadline, time.monotonic() + _LINKS_PATIENCE_S)
        if not broken or time.monotonic() > deadline:
            return broken
        federation.introduce(handle.clouds, len(clouds))
        time.sleep(0.5)


@contextmanager
def _cleared_away(handle: Handle) -> Iterator[Handle]:
    try:
        yield handle
    finally:
        with suppress(NewtError, OSError):
            if not handle.is_finished():
                handle.cancel()
            federation.receipt_file(next(iter(handle.clouds.values())).place).delete()
            for cloud in handle.clouds.values():
                cloud.place.root.delete()
