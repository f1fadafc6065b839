"""How a master's CPU time and memory grow with the job: the production cores, with workers that answer at once.

    python -m benchmarks.scale

Each size runs in a fresh process. Time is the process's CPU time within one master's core, so it leaves out gRPC
and storage. Memory is the growth of the resident set. A voted job is measured in one active master, with real
Ed25519 signatures, and is sent the votes of the other active clouds by each of its four peers.
"""

import argparse
import hashlib
import multiprocessing
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import psutil

from newt_yarn.appmaster.bsp.commits import CommitEnded, CommitManifest
from newt_yarn.appmaster.bsp.recovery import Recovery, Stored
from newt_yarn.appmaster.core import Core
from newt_yarn.appmaster.events import (
    Command,
    ContainerJoined,
    ContainerLost,
    End,
    Event,
    Reported,
    RequestContainer,
    Send,
    Ticked,
)
from newt_yarn.appmaster.mapreduce.publishing import Publish, PublishEnded
from newt_yarn.appmaster.mapreduce.scheduler import Found, Scheduler
from newt_yarn.appmaster.voting.voter import Heard, Seat
from newt_yarn.bsp import manifests
from newt_yarn.mapreduce import outcomes, parts
from newt_yarn.mapreduce.plan import Piece, Plan, Stage
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.options import Options
from newt_yarn.protocol import control_pb2 as pb
from newt_yarn.protocol.voting_pb2 import Beacon, Bundle, Outcome, Vote
from newt_yarn.storage.jobdir import Launch
from newt_yarn.voting.keys import BEACON, VOTE, Keyring, new_key
from newt_yarn.voting.ledger import Ledger
from newt_yarn.voting.manifest import Cloud
from newt_yarn.voting.quorum import Quorum

_LAUNCH = Launch(1, "/job", "code", {}, {}, 1 << 30, None, 0.0, 1)
_CHECKPOINTS = 5
_WORKERS = 128
_NOW = 1.0


class Figures(NamedTuple):
    seconds: float
    mebibytes: float
    events: int


def drive(core: Core, answer: Callable[[Command], Iterator[Event]], resident: int) -> Figures:
    """Feeds a core the answers to its own commands until it ends the job."""
    events, seconds, count = deque[Event]([Ticked()]), 0.0, 0
    while True:
        event, began = events.popleft(), time.process_time()
        commands = core.handle(event, _NOW)
        seconds, count = seconds + time.process_time() - began, count + 1
        for command in commands:
            if isinstance(command, End):
                assert command.error is None, command.error
                return Figures(seconds, (_resident() - resident) / 2**20, count)
            events.extend(answer(command))


def bsp(ranks: int) -> Figures:
    """Starts the ranks, commits five checkpoints and the result, and recovers once from a lost container."""
    resident = _resident()
    core = Recovery(Options(ranks=ranks, spares=0), _LAUNCH, Stored(1, 0, 0, []), "nonce", _NOW)
    places: dict[str, tuple[int, int, int]] = {}

    def cut(container: str, epoch: str) -> Iterator[Event]:
        rank, superstep, number = places[container]
        places[container] = rank, superstep + 1, number + 1
        if (rank, superstep, epoch) == (0, 2, "1.0"):
            yield ContainerLost(container, "it was killed")
            return
        blob = pb.Blob(name=manifests.file_name("shards", epoch, number, rank, "state"), length=1, digest="0" * 32)
        shard = pb.Shard(state=blob, finished=superstep == _CHECKPOINTS)
        hashed = pb.ShardHashed(cut=number, superstep=superstep + 1, shard=shard)
        yield Reported(container, pb.Report(epoch=epoch, heartbeat=pb.Heartbeat(superstep=superstep)))
        yield Reported(container, pb.Report(epoch=epoch, shard_hashed=hashed))
        yield Reported(container, pb.Report(epoch=epoch, shard_written=pb.ShardWritten(cut=number)))

    def answer(command: Command) -> Iterator[Event]:
        yield from _staffing(command, hosts=ranks)
        if isinstance(command, CommitManifest):
            yield CommitEnded()
        elif isinstance(command, Send) and not (order := command.command).HasField("prepare"):
            if order.HasField("start"):
                places[command.container] = order.start.rank, order.start.superstep, 0
                yield Reported(command.container, pb.Report(epoch=order.epoch, resumed=pb.Empty()))
            yield from cut(command.container, order.epoch)

    return drive(core, answer, resident)


def mapreduce(maps: int, reduces: int, t: int, f: int) -> Figures:
    quorum = Quorum(t, f)
    plan = Plan([], [[Piece(0, offset, 1)] for offset in range(maps)], [Stage(maps, reduces)], "utf-8", "text")
    keys = [new_key() for _ in range(quorum.clouds)]
    clouds = [Cloud(str(number), public, b"") for number, (_, public) in enumerate(keys)]
    keyrings = [Keyring(b"job", clouds, (number, private)) for number, (private, _) in enumerate(keys)]
    resident = _resident()
    found = Found(Ledger(quorum, keyrings[0], len(Tasks(plan)), 1), [], {})
    core = Scheduler(Options(), _LAUNCH, plan, Seat(0, 1, 1, keyrings[0], 10.0), found, _WORKERS, _NOW)
    peers = range(1, quorum.clouds)

    def answer(command: Command) -> Iterator[Event]:
        yield from _staffing(command, hosts=3)
        if isinstance(command, Publish):
            yield PublishEnded()
            done = Beacon(launch=1, state=Beacon.DONE).SerializeToString()
            yield from (Heard((peer, 1), [keyrings[peer].sign(BEACON, done)]) for peer in peers)
        elif isinstance(command, Send) and (order := command.command).HasField("run"):
            task = order.run.task
            outcome = _outcome(task, is_map=task < maps)
            yield Reported(command.container, pb.Report(epoch=order.epoch, task_ended=pb.TaskEnded(outcome=outcome)))
            vote = Vote(task=task, input=core.voter.course.input_of(task), launch=1, host="node:1", outcome=outcome)
            signed = [keyrings[peer].sign(VOTE, vote.SerializeToString()) for peer in peers if quorum.is_active(peer)]
            yield from (Heard((peer, 1), bundles=[Bundle(votes=[one]) for one in signed]) for peer in peers)

    return drive(core, answer, resident)


def _staffing(command: Command, hosts: int) -> Iterator[Event]:
    if isinstance(command, RequestContainer):
        number = int(command.container.partition("-")[2])
        yield ContainerJoined(command.container, f"node{max(number % (hosts + 1), 1)}:1", 1, f"node:{number}")
    elif isinstance(command, Send) and command.command.HasField("prepare"):
        yield Reported(command.container, pb.Report(epoch=command.command.epoch, prepared=pb.Prepared(address="a:1")))


def _outcome(task: int, is_map: bool) -> bytes:
    digest = hashlib.sha256(b"%d" % task).digest()
    if is_map:
        return Outcome(root=digest, read=digest, length=1).SerializeToString()
    return parts.to_outcome(outcomes.Part({f"part-{task:05}": outcomes.Stored(1, digest)}, 1)).SerializeToString()


def _resident() -> int:
    return psutil.Process().memory_info().rss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--maps", type=int, default=100_000, help="the largest job; it has a hundredth as many reduces")
    largest = parser.parse_args().maps
    rows: list[tuple[str, int, Callable[..., Figures], tuple[int, ...]]] = []
    rows += [(f"BSP, {ranks:,} ranks", ranks, bsp, (ranks,)) for ranks in (256, 1024, 4096)]
    for name, t, f in (("plain", 0, 0), ("1 cloud, f=1", 0, 1), ("5 clouds", 2, 2)):
        for maps in (largest // 10, largest):
            reduces = max(1, maps // 100)
            rows.append(
                (f"{name}, {maps:,} maps, {reduces:,} reduces", maps + reduces, mapreduce, (maps, reduces, t, f))
            )
    print("| job | events | CPU | memory | CPU a rank or task | memory a rank or task |\n|---|---|---|---|---|---|")
    for name, units, measure, arguments in rows:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            seconds, mebibytes, events = pool.apply(measure, arguments)
        each = f"{1e6 * seconds / units:.0f} µs | {1024 * mebibytes / units:.1f} KiB"
        print(f"| {name} | {events:,} | {seconds:.2f} s | {mebibytes:.0f} MiB | {each} |", flush=True)


if __name__ == "__main__":
    main()
