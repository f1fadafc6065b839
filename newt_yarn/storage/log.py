"""The job's log: what ranks printed and what happened. Each generation appends JSON lines to its own file."""

import re
from collections.abc import Iterator

import msgspec

from newt_yarn.storage import StoredPath
from newt_yarn.storage.jobdir import Generation, JobDir, numbers_in

PAGE_NOTE = "job page: "
"""How the note that gives the live page's address begins."""
HEADER = b'{"format":1}\n'


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    time: float
    text: str
    source: str = ""
    """Such as "rank 3". Empty for the master's own notes."""
    stderr: bool = False
    yarn_container: str = ""
    """One that the note is about, and whose output only YARN has: its id, "@", and its node's web address."""

    def __str__(self) -> str:
        return f"[{self.source or 'newt'}] {self.text}"

    @property
    def is_note(self) -> bool:
        return re.fullmatch(r"(cloud \d+)?", self.source) is not None

    def in_cloud(self, cloud: int) -> "Entry":
        return msgspec.structs.replace(self, source=f"cloud {cloud} {self.source}".strip())

    def is_from(self, source: str | None) -> bool:
        """Whether a rank or task such as "map 3" printed it, in any cloud. None stands for all."""
        return source is None or f" {self.source}".endswith(f" {source}")


decode = msgspec.json.Decoder(Entry).decode


def file_of(now: Generation, generation: int) -> StoredPath:
    return now / f"log/gen-{generation}.jsonl"


def read(job_dir: JobDir, generation: int = 0, seen: int = 0) -> Iterator[tuple[int, int, Entry]]:
    """Entries after the first `seen` of `generation`, each with its generation and number."""
    for number in job_dir.read(lambda now: numbers_in((now / "log").list(), "gen", ".jsonl")):
        if number < generation:
            continue
        with job_dir.read(lambda now: file_of(now, number).open()) as file:  # noqa: B023 (called at once)
            file.readline()
            for index, line in enumerate(file):
                if number == generation and index < seen:
                    continue
                try:
                    yield number, index, decode(line)
                except msgspec.DecodeError:
                    continue  # cut short by a crash or a full disk
