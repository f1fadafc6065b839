"""Recovery, start-up on YARN, and a 400 MB checkpoint on HDFS: python -m benchmarks.recovery [--local]"""

import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import psutil

import newt_yarn as newt
from benchmarks.bare import seconds_each
from benchmarks.harness import mini_cluster, row, scratch
from newt_yarn.clusters import config
from newt_yarn.clusters.skein_support import environment, skein
from newt_yarn.storage import locate

REPEATS = 3
STATE_BYTES = 400_000_000


class Ticks(newt.Program):
    """Leaves a file, holding the time, once it has crossed two barriers in each attempt."""

    def __init__(self, folder: Path, state_bytes: int = 8) -> None:
        self.folder, self.state_bytes = folder, state_bytes

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        self.state = np.ones(self.state_bytes // 8)
        self.seen = (-1, 0)
        return self.tick

    @newt.step
    def tick(self, comm: newt.Comm) -> object:
        attempt = newt.context().attempt
        if self.seen[0] != attempt:
            self.seen = (attempt, comm.superstep)
        elif comm.superstep == self.seen[1] + 1 and comm.rank == 0:
            (self.folder / f"computing-{attempt}").write_text(repr(time.time()))
        else:
            time.sleep(0.05)
        return self.tick


class Pauses(newt.Program):
    """Notes when it stopped for each checkpoint, and when it went on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @newt.step
    def start(self, comm: newt.Comm) -> object:
        self.state, self.stopped = np.ones(STATE_BYTES // 8), 0.0
        return self.cut

    @newt.step
    def cut(self, comm: newt.Comm) -> object:
        (self.folder / f"step-{comm.superstep}-{newt.context().attempt}").write_text(f"{self.stopped} {time.time()}")
        while not (self.folder / f"go-{comm.superstep}").exists():
            time.sleep(0.02)
        self.stopped = time.time()
        return self.cut


def wait(condition: Callable[[], object]) -> float:
    """When it was first seen to hold."""
    deadline = time.time() + 120
    while not condition():
        assert time.time() < deadline
        time.sleep(0.005)
    return time.time()


def times_in(path: Path) -> list[float]:
    wait(lambda: path.exists() and path.read_text())
    return list(map(float, path.read_text().split()))


def kill(handle: newt.Handle, whole: bool) -> float:
    container = next(one for one in handle.status()["containers"] if one["rank"] == 0)
    agent = psutil.Process(container["pid"])
    victims = [agent.pid, *(child.pid for child in agent.children())] if whole else [container["rank_pid"]]
    killed = time.time()
    for pid in victims:
        os.kill(pid, signal.SIGKILL)
    return killed


def recoveries(on: Path | None, transport: str) -> None:
    where, target = ("YARN", 2.0) if on else ("local", 0.6)
    with scratch() as folder:
        job_dir = None if on else folder / "job"
        handle = newt.submit(Ticks(folder), on=on, transport=transport, checkpoint_every=30, job_dir=job_dir)
        attempt = 0
        for whole in (False, True):
            found = []
            for _ in range(REPEATS):
                wait(lambda: len(handle.status().get("containers", ())) == 3 or time.sleep(0.2))
                time.sleep(5)  # the spare and the warm processes finish their imports
                killed, attempt = kill(handle, whole), attempt + 1
                found.append(times_in(folder / f"computing-{attempt}")[0] - killed)
            work = f"kill -9 of a {'container' if whole else 'rank'} to computing again, {where}, {transport}"
            row(work, median(found), "target", target, target="1")
        handle.cancel()


def start_up(on: Path) -> None:
    cluster, ours, theirs = config.load(str(on))[0], [], []
    for _ in range(REPEATS):
        with scratch() as folder:
            began = time.time()
            handle = newt.submit(Ticks(folder), on=on)
            ours.append(times_in(folder / "computing-0")[0] - began)
            handle.cancel()
        with scratch() as folder:
            theirs.append(bare_skein(cluster.hadoop_conf, folder))
    row(
        "submit to computing on YARN",
        median(ours),
        "bare Skein, to two scripts",
        median(theirs),
        target="at most 2 s more",
    )


def bare_skein(conf: str, folder: Path) -> float:
    script = f"date +%s.%N > {folder}/$SKEIN_CONTAINER_ID; sleep 60"
    service = skein.Service(resources=skein.Resources(2048, 1), script=script, instances=2)
    security, began = skein.Security.new_credentials(), time.time()
    with environment({"PATH": f"{Path(conf).parent / 'bin'}:{os.environ['PATH']}", "HADOOP_CONF_DIR": conf}):
        client = skein.Client(security=security, log=False)
    with client:
        application = client.submit(skein.ApplicationSpec(services={"bare": service}))
        started = max(times_in(folder / f"bare_{instance}")[0] for instance in range(2))
        client.kill_application(application)
    return started - began


def checkpoints(on: Path) -> None:
    state, copy = np.ones(STATE_BYTES, np.uint8), np.ones(STATE_BYTES, np.uint8)
    copy_s = seconds_each(lambda: np.copyto(copy, state), 1)
    raw = locate("hdfs:///raw", config.load(str(on))[0].hadoop_conf)

    def read() -> None:
        with raw.open() as file:
            file.readinto(np.empty(STATE_BYTES, np.uint8))  # type: ignore[attr-defined]

    write_s = seconds_each(lambda: (raw.delete(), raw.create([state])), 1, rounds=5)
    read_s = seconds_each(read, 1, rounds=5)
    with scratch() as folder:
        handle = newt.submit(Pauses(folder), on=on, ranks=1, checkpoint_every=1)
        commits = handle.clouds[0].place.root / "gen-1/commits"
        pauses, durable, restored = [], [], []
        wait(lambda: handle.status().get("checkpoints") or time.sleep(0.2))
        for superstep in range(1, 6):
            time.sleep(2.5)
            (folder / f"go-{superstep}").touch()
            committed = wait((commits / f"commit-{superstep + 1}.json").exists)
            stopped, went_on = times_in(folder / f"step-{superstep + 1}-0")
            pauses.append(went_on - stopped)
            durable.append(committed - stopped)
        for attempt in range(1, 1 + REPEATS):  # on a spare, which has no copy on its own disk
            wait(lambda: len(handle.status()["containers"]) == 2 or time.sleep(0.2))
            time.sleep(2.5)
            killed = kill(handle, whole=True)
            restored.append(times_in(folder / f"step-6-{attempt}")[1] - killed)
        handle.cancel()
    row("400 MB checkpoint: the pause", median(pauses), "one memory copy", copy_s, target="3")
    row("400 MB checkpoint: until committed", median(durable), "raw HDFS write", write_s, target="1.5")
    row("400 MB checkpoint: kill -9 to restored", median(restored), "raw HDFS read", read_s, target="1.5")


def main() -> None:
    for transport in ("grpc", "mpi"):
        recoveries(None, transport)
    if "--local" not in sys.argv:
        with scratch() as folder, mini_cluster(folder) as on:
            recoveries(on, "grpc")
            start_up(on)
            checkpoints(on)


if __name__ == "__main__":
    main()
