"""The job's log, on its way to storage and to the clients that are watching."""

import asyncio
import itertools
import time
from collections import deque
from contextlib import suppress

import msgspec

from newt_yarn.storage import log
from newt_yarn.storage.jobdir import Generation

_RECENT_BYTES = 32 << 20
_UNSAVED_BYTES = 16 << 20
_UPDATE_BYTES = 1 << 20


class Journal:
    def __init__(self, generation: Generation) -> None:
        self.count = 0
        self.grown = asyncio.Event()
        """Set, and replaced, whenever there is something new."""
        self._file = log.file_of(generation, generation.number)
        self._created = False
        self._recent: deque[bytes] = deque()
        self._recent_bytes = 0
        self._unsaved: list[bytes] = []
        self._unsaved_bytes = 0
        self._saving = asyncio.Lock()

    def add(self, text: str, source: str = "", stderr: bool = False, yarn_container: str = "") -> None:
        line = msgspec.json.encode(log.Entry(round(time.time(), 3), text, source, stderr, yarn_container)) + b"\n"
        self.count += 1
        self._recent.append(line)
        self._recent_bytes += len(line)
        while self._recent_bytes > _RECENT_BYTES:
            self._recent_bytes -= len(self._recent.popleft())
        self._unsaved.append(line)
        self._unsaved_bytes += len(line)
        self.wake()

    def wake(self) -> None:
        self.grown.set()
        self.grown = asyncio.Event()

    def since(self, seen: int) -> tuple[int, list[bytes]]:
        """The number of the first entry given, which is past `seen` for a client that has fallen far behind."""
        behind = min(self.count - min(seen, self.count), len(self._recent))
        size, entries = 0, []
        for line in reversed(list(itertools.islice(reversed(self._recent), behind))):
            entries.append(line)
            if (size := size + len(line)) > _UPDATE_BYTES:
                break
        return self.count - behind, entries

    @property
    def overfull(self) -> bool:
        return self._unsaved_bytes > _UNSAVED_BYTES

    async def save(self) -> None:
        async with self._saving:
            lines, self._unsaved, self._unsaved_bytes = self._unsaved, [], 0
            if lines:
                with suppress(OSError):  # a full disk must not stop the job for the sake of its log
                    await asyncio.to_thread(self._write, b"".join(lines))

    def _write(self, data: bytes) -> None:
        if self._created or self._file.exists():
            self._file.append(data)
        else:
            self._file.create([log.HEADER, data])
        self._created = True
