"""The files that a task writes."""

import hashlib
from pathlib import Path
from typing import Self

from newt_yarn.mapreduce.outcomes import Stored


class Digesting:
    """A new file that is hashed as it is written."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("wb")
        self._length = 0
        self._digest = hashlib.sha256()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, data: bytes | memoryview) -> None:
        self._length += self._file.write(data)
        self._digest.update(data)

    def flush(self) -> None:
        self._file.flush()

    def stored(self) -> Stored:
        """Describes what was written since the last call."""
        self.flush()
        stored = Stored(self._length, self._digest.digest())
        self._length, self._digest = 0, hashlib.sha256()
        return stored
