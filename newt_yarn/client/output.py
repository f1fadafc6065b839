"""The `output` file of a BSP job, which the client writes from the ranks' values."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import Any

from newt_yarn.bsp.program import Program
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import InputError
from newt_yarn.storage import StoredPath, is_url, locate


def check(program: Program, output: str | None, cluster: Cluster | None) -> str | None:
    """The full path of an output that can be written."""
    if output is None:
        return None
    if not any("write_output" in vars(base) for base in type(program).__mro__ if base is not Program):
        raise InputError(f"{type(program).__name__} has no write_output method, so it takes no output")
    target = locate(output, cluster.hadoop_conf if cluster else None)
    if target.exists():
        raise InputError(f"the output {output} exists, and is never overwritten; remove it or choose another")
    if not target.parent.exists():
        raise InputError(f"the output's folder {target.parent} does not exist")
    if not is_url(output) and not os.access(target.parent.path, os.W_OK):
        raise InputError(f"the output's folder {target.parent} is not writable")
    return str(target)


def deliver(kind: type[Program], values: Sequence[Any], output: str, cluster: Cluster | None) -> None:
    """Writes the output, whole or not at all. Finding it there already is fine."""
    target = locate(output, cluster.hadoop_conf if cluster else None)
    if not target.exists():
        with _written(kind, values, target.name) as draft, suppress(FileExistsError):  # another client was quicker
            target.publish(draft.chunks(), private=False)
            return
    if not holds(kind, values, output, cluster):
        raise InputError(
            f"the job has finished, but {output} exists with other content, and is never overwritten; "
            "move it away and run `newt resume JOB_DIR`"
        )


def holds(kind: type[Program], values: Sequence[Any], output: str, cluster: Cluster | None) -> bool:
    """Whether the output is there, and is what these values give."""
    target = locate(output, cluster.hadoop_conf if cluster else None)
    with _written(kind, values, target.name) as draft:
        return target.exists() and all(ours == theirs for ours, theirs in zip_longest(draft.chunks(), target.chunks()))


@contextmanager
def _written(kind: type[Program], values: Sequence[Any], name: str) -> Iterator[StoredPath]:
    with tempfile.NamedTemporaryFile() as draft:
        with open(draft.name, "wb") as file:
            kind.write_output(values, file, name)
        yield locate(draft.name)
