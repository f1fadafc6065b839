"""What the benchmarks share: a scratch folder, timing of whole commands, and the table that they print."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

NEWT = [str(Path(sys.executable).with_name("newt"))]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="newt-bench-") as folder:
        yield Path(folder)


@contextmanager
def mini_cluster(folder: Path, clouds: int = 1, nodes: int = 2) -> Iterator[Path]:
    """Gives the file for `on`."""
    from newt_yarn.clusters import minicluster

    minicluster.up(folder / "cluster", clouds=clouds, nodes=nodes)
    try:
        yield folder / "cluster" / "clusters.yaml"
    finally:
        minicluster.down(folder / "cluster")


def timed(command: Sequence[object], **popen: Any) -> tuple[float, str]:
    """The wall time of a whole command, and its standard output."""
    began = time.perf_counter()
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **popen)
    seconds = time.perf_counter() - began
    if ended.returncode:
        raise RuntimeError(f"{command} exited with status {ended.returncode}:\n{ended.stderr[-3000:]}")
    return seconds, ended.stdout


def newt_command(*arguments: object) -> tuple[float, dict[str, Any]]:
    """The wall time of a `newt` command, and its report."""
    seconds, printed = timed([*NEWT, *arguments, "--json"])
    return seconds, json.loads(printed)


def row(work: str, ours: float, peer: str, theirs: float, unit: str = "s", target: str = "") -> None:
    """One line of a Markdown table: work, our figure, the peer and its figure, ours over theirs, the target."""
    figures = _shown(ours, unit), peer, _shown(theirs, unit), _shown(ours / theirs)
    print("|", " | ".join([work, *figures, target]), "|", flush=True)


def _shown(figure: float, unit: str = "") -> str:
    return f"{float(f'{figure:.3g}'):,.10g} {unit}".strip()
