"""`newt check` for a BSP program: two runs in step, under different hash seeds, compared after each superstep."""

import itertools
import json
import os
import pickle
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import msgspec

from newt_yarn import processes
from newt_yarn.bsp.program import Program, steps_of
from newt_yarn.client import staging
from newt_yarn.client.determinism.difference import Difference
from newt_yarn.errors import ProgramError
from newt_yarn.options import Options

_SEEDS = ("1", "2")


def find_difference(program: Program, options: Options, cwd: str, most: int) -> tuple[int, Difference | None]:
    """The number of supersteps that were compared, and the first difference between them."""
    steps_of(type(program))
    surveyed, found, state = staging.capture(program)
    with tempfile.TemporaryDirectory(prefix="newt-check-") as name, ExitStack() as stack:
        folder = Path(name)
        (folder / "code.zip").write_bytes(staging.pack(surveyed, found).archive)
        (folder / "state").write_bytes(pickle.dumps(list(map(bytes, state))))
        (folder / "options.json").write_bytes(msgspec.json.encode(msgspec.structs.replace(options, faults=1)))
        runs = []
        for seed in _SEEDS:
            command, errors = processes.command("newt_yarn.container.trace", name, str(most)), folder / f"errors-{seed}"
            environment = os.environ | {"PYTHONHASHSEED": seed}
            with open(errors, "wb") as stderr:
                run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, cwd=cwd, env=environment)
            runs.append(stack.enter_context(run))
            stack.callback(run.kill)
        compared = 0
        for lines in itertools.zip_longest(*(run.stdout or () for run in runs)):
            if None in lines:  # the other run would wait for ever to be read
                _await(runs[lines.index(None)], folder / f"errors-{_SEEDS[lines.index(None)]}")
                told = ("(ended)" if line is None else "(went on)" for line in lines)
                return compared + 1, Difference(f"superstep {compared}", "Only one run reached it", *told)
            if difference := _compare(compared, *map(json.loads, lines)):
                return compared + 1, difference
            compared += 1
        for seed, run in zip(_SEEDS, runs, strict=True):
            _await(run, folder / f"errors-{seed}")
    return compared, None


def _await(run: "subprocess.Popen[bytes]", errors: Path) -> None:
    if run.wait():
        raise ProgramError(errors.read_text(errors="replace").rpartition("Error: Traceback")[2])


def _compare(superstep: int, first: list[dict[str, str]], second: list[dict[str, str]]) -> Difference | None:
    """A rank's own attributes come before what it has received, which may only echo another rank's."""
    names = dict.fromkeys(itertools.chain(*first, *second))
    for name in sorted(names, key=lambda name: name in ("its messages", "its reductions")):
        for rank, (ours, theirs) in enumerate(zip(first, second, strict=True)):
            if ours.get(name) != theirs.get(name):
                shown = (f"digest {one[name][:16]}" if name in one else "(not set)" for one in (ours, theirs))
                what = name if " " in name or "." in name else f"self.{name}"
                return Difference(f"superstep {superstep}", f"On rank {rank}, {what} differs", *shown)
    return None
