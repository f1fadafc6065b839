"""What a finished job gave. It is read from the job directory when it is asked for."""

import atexit
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash

from newt_yarn.errors import storage_errors
from newt_yarn.report import Report
from newt_yarn.shipping import code
from newt_yarn.storage.jobdir import JobDir

_known_code: dict[str, code.Code] = {}


class Result:
    def __init__(self, report: Report, values: Callable[[], list[Any]], records: Callable[[], Iterator[Any]]) -> None:
        self.report = report
        self._values = values
        self._records = records

    def __repr__(self) -> str:
        return f"<Result of {self.report['job_dir'] or 'an inline job'}>"

    @cached_property
    def values(self) -> list[Any]:
        """What each rank gave to `newt.done`. A MapReduce job has none."""
        with storage_errors():
            return self._values()

    def records(self) -> Iterator[Any]:
        """What the ranks emitted, by superstep, rank and order; or a MapReduce job's output, part by part."""
        with storage_errors():
            yield from self._records()


def remember(digest: str, submitted: code.Code) -> None:
    """Results of jobs submitted here are instances of this process's own classes, not of copies."""
    _known_code[digest] = submitted


def code_of(job_dir: JobDir, digest: str) -> code.Code:
    return _known_code.get(digest) or load(job_dir.read_code(digest))


def load(archive: bytes) -> code.Code:
    if (digest := xxhash.xxh3_128_hexdigest(archive)) not in _known_code:
        folder = tempfile.mkdtemp(prefix="newt-code-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        _known_code[digest] = code.load(archive, Path(folder, "code"), first=False)
    return _known_code[digest]
