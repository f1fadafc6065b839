"""Runs a BSP program inline, and prints a digest of each attribute of each rank after each superstep.

Arguments: a folder with `code.zip`, `state` and `options.json`, and the most supersteps to run.
"""

import json
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import msgspec

from newt_yarn import running
from newt_yarn.options import Options
from newt_yarn.shipping import code
from newt_yarn.storage import blobs

from . import inline
from .machine import Machine


def digests(machine: Machine) -> dict[str, str]:
    comm = machine.comm
    named: dict[str, Any] = {**machine.attributes(), "its messages": machine.inbox(), "its reductions": comm._reduced}
    named |= {"its next label": machine.label, "its records": [data for _, data in comm._emitted], "comm.rng": comm.rng}
    named["its value"] = machine.outcome.value
    comm._emitted.clear()
    return {name: blobs.digest(blobs.frame(machine.form.take(value).parts)) for name, value in named.items()}


def main() -> None:
    folder, most = Path(sys.argv[1]), int(sys.argv[2])
    running.in_container = True
    trace = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    loaded = code.load((folder / "code.zip").read_bytes(), folder / f"code-{os.getpid()}")
    options = msgspec.json.decode((folder / "options.json").read_bytes(), type=Options)

    def observe(machines: list[Machine]) -> bool:
        print(json.dumps(list(map(digests, machines))), file=trace, flush=True)
        return machines[0].comm.superstep < most

    inline.run(pickle.loads((folder / "state").read_bytes()), loaded.codec, options, observe)


if __name__ == "__main__":
    main()
