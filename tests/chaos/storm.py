"""Random signals to every kind of process, while jobs of every kind run side by side."""

import copy
import os
import random
import secrets
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import newt_yarn as newt
from newt_yarn.clusters import minicluster
from tests.chaos.jobs import PacedCount, PacedSolve, answer, laplacian
from tests.jobs import write_books
from tests.support import MARK, alive, kill_all, own_processes, signal_all, tree, until
from tests.yarn.conftest import running_cluster

STOPS_S = (0.2, 0.5, 1, 2, 12)
"""The last is long enough to be taken for dead."""


class Storm:
    def __init__(self, faults, yarn):
        self.wanted, self.yarn = faults, yarn
        self.fired, self.jobs, self.resumes = Counter(), Counter(), Counter()
        self._daemon_down = threading.Lock()

    @staticmethod
    def undisturbed(job, options):
        quick = copy.copy(job)
        quick.pause_s = 0
        calm = {name: value for name, value in options.items() if name not in ("clouds", "faults", "transport")}
        return answer(newt.run(quick, **calm, inline=True))

    def blow(self, kind, job, options, expected, folder, rng):
        """Runs one kind of job again and again, until enough faults have fired."""
        while self.fired.total() < self.wanted:
            where = {"on": self.yarn.on} if self.yarn else {"job_dir": folder / secrets.token_hex(4)}
            with self._daemon_down:
                handle = newt.submit(job, **options, **where)
            while (state := self.harass(handle, rng)) != "finished":
                why = (handle.status()["error"] or state).splitlines()[0]
                print(f"{kind}: resuming after {why[:300]}", flush=True)
                self.resumes[kind] += 1
                assert self.resumes[kind] < 20
                with self._daemon_down:
                    handle = newt.resume(handle.job_dir)
            with self._daemon_down:
                assert answer(handle.result(quiet=True)) == expected, handle.job_dir
            self.jobs[kind] += 1
            print(f"{kind}: the same result; {self.fired.total()} faults so far", flush=True)

    def harass(self, handle, rng):
        while True:
            time.sleep(rng.uniform(0.3, 1.2) * (5 if self.yarn else 1))
            with self._daemon_down:
                status = handle.status()
            if status["state"] != "running":
                return status["state"]
            if self.fired.total() < self.wanted and (victims := self.victims(status)):
                role = rng.choice(sorted(victims))
                with suppress(psutil.NoSuchProcess):
                    self.strike(role, rng.choice(victims[role]), rng)

    def victims(self, status):
        found = {}
        for cloud in status.get("clouds", [status]):
            for container in cloud.get("containers", ()):
                found.setdefault("container", []).append(container["pid"])
                found.setdefault("agent", []).append(container["pid"])
                if pid := container.get("rank_pid") or container.get("task_pid"):
                    found.setdefault("rank or task", []).append(pid)
            if cloud.get("containers"):
                found.setdefault("master", []).append(cloud["master"]["pid"])
        if found and self.yarn:
            daemons = minicluster.daemons(self.yarn.root)
            found["NodeManager"] = [name for name in daemons if "nodemanager" in name]
            found["DataNode"] = [name for name in daemons if "datanode" in name]
        return {role: some for role, some in found.items() if some}

    def strike(self, role, victim, rng):
        stop_s = rng.choice(STOPS_S) if rng.random() < 0.3 else None
        if isinstance(victim, str):
            with self._daemon_down:
                daemon = minicluster.daemons(self.yarn.root)[victim]
                self.signal(role, tree(daemon.pid), stop_s, wait=True)
                if stop_s is None:
                    minicluster.start_daemon(self.yarn.root, victim)
        else:
            self.signal(role, tree(victim) if role == "container" else [psutil.Process(victim)], stop_s, wait=False)

    def signal(self, role, processes, stop_s, wait):
        if not alive(processes[0]):
            return
        self.fired[role, "SIGSTOP" if stop_s else "SIGKILL"] += 1
        if stop_s is None:
            kill_all(processes)
            return
        signal_all(processes, signal.SIGSTOP)
        waking = threading.Timer(stop_s, signal_all, (processes, signal.SIGCONT))
        waking.start()
        if wait:
            waking.join()


@contextmanager
def cluster_if(wanted, folder):
    yield from running_cluster(folder / "cluster", nodes=2) if wanted else [None]


def run(faults, on_yarn, seed):
    with tempfile.TemporaryDirectory(prefix="newt-chaos-") as name, cluster_if(on_yarn, Path(name)) as yarn:
        os.environ[MARK] = secrets.token_hex(8)
        folder, storm = Path(name), Storm(faults, yarn)
        matrix, (books, _) = laplacian(folder / "matrix.npz", 100), write_books(folder)
        solve = {"input": matrix, "checkpoint_every": 40 if yarn else 10, "memory": "1 GiB"}
        count = {"input": books["input"], "split_size": 1000, "reducers": 6, "workers": 2, "memory": "1 GiB"}
        kinds = {
            "cg on gRPC": (PacedSolve(matrix), solve),
            "cg on MPI": (PacedSolve(matrix), solve | {"transport": "mpi"}),
            "plain MapReduce": (PacedCount(), count),
            "voted MapReduce": (PacedCount(), count | ({"faults": 1} if yarn else {"clouds": 3})),
        }
        calm = {kind: storm.undisturbed(job, options) for kind, (job, options) in kinds.items()}
        with ThreadPoolExecutor(len(kinds)) as pool:
            blowing = [
                pool.submit(storm.blow, kind, job, options, calm[kind], folder, random.Random(f"{seed} {kind}"))
                for kind, (job, options) in kinds.items()
            ]
        for one in blowing:
            one.result()
        until(lambda: not own_processes(), "every process to end", seconds=30)
        if yarn:
            yarn.assert_idle()
    print(f"{storm.fired.total()} faults: {dict(sorted(storm.fired.items()))}")
    print(f"jobs with the undisturbed result: {dict(storm.jobs)}; resumes needed: {dict(storm.resumes)}")
