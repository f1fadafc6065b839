"""Two jobs that suffer real faults, each checked against an answer worked out without them."""

import os
import random
import signal
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.sparse

import newt_yarn as newt
from newt_yarn.algorithms.cg import ConjugateGradient
from newt_yarn.algorithms.wordcount import WordCount
from newt_yarn.clusters import config

_SIDE = 200
_KILLED_AT = 450
_CHECKPOINT_EVERY = 200
_BOOKS = 4


class LosesAWorker(ConjugateGradient):
    @newt.step
    def descend(self, comm: newt.Comm) -> object:
        if comm.rank == 1 and comm.superstep >= _KILLED_AT and newt.context().attempt == 0:
            print(f"kill -9 of my own container, in superstep {comm.superstep}")
            os.kill(os.getppid(), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().descend(comm)


class CorruptsAMap(WordCount):
    def map(self, line: str) -> Iterator[tuple[str, int]]:
        context = newt.context()
        lies = (context.cloud, context.task, context.attempt) == (0, "map 1", 0)
        for word, count in super().map(line):
            yield word, count + lies


def run(on: str | None) -> None:
    with tempfile.TemporaryDirectory(prefix="newt-demo-") as folder:
        _solve(Path(folder), on)
        _count(Path(folder), on)


def _solve(folder: Path, on: str | None) -> None:
    print(f"1. Conjugate gradient on {_SIDE**2:,} unknowns. One of its two workers will be killed.", flush=True)
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(_SIDE, _SIDE))
    scipy.sparse.save_npz(matrix := folder / "laplacian.npz", scipy.sparse.csr_array(scipy.sparse.kronsum(line, line)))
    calm = newt.run(ConjugateGradient(matrix), inline=True)
    on = on if len(config.load(on)) == 1 else None  # several clusters would vote on it
    job_dir = None if on else folder / "solve"
    result = newt.run(LosesAWorker(matrix), input=matrix, checkpoint_every=_CHECKPOINT_EVERY, on=on, job_dir=job_dir)
    same = np.concatenate(result.values).tobytes() == np.concatenate(calm.values).tobytes()
    _require(same and result.report["recoveries"] >= 1, "the solve did not recover to the same bits")
    solved = "   {iterations} iterations, residual {residual:.1e}".format_map(result.report["result"])
    print(f"{solved}: after {result.report['recoveries']} recovery, the same bits as an undisturbed run.\n", flush=True)


def _count(folder: Path, on: str | None) -> None:
    print("2. A word count voted among three clouds. The first will corrupt one map.", flush=True)
    rng, expected = random.Random(0), Counter[str]()
    (books := folder / "books").mkdir()
    for number in range(_BOOKS):
        words = [f"word{int(rng.paretovariate(1))}" for _ in range(50_000)]
        expected.update(words)
        (books / f"{number}.txt").write_text("\n".join(words))
    where = {"on": on} if len(config.load(on)) >= 3 else {"clouds": 3, "job_dir": folder / "count"}
    result = newt.run(CorruptsAMap(), input=books, output=folder / "counts", split_size="300 KB", **where)
    report = result.report
    _require(dict(result.records()) == expected and report["disputes"] == 1, "the corrupt map was not outvoted")
    print("   cloud {cloud} lost the vote on {task}.".format_map(report["lost_votes"][0]))
    print(f"   {report['tasks']} tasks took {report['executions']} executions; all {len(expected):,} counts are right.")


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise newt.IntegrityError(otherwise)
