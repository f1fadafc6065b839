"""Hadoop Streaming: a job whose mapper, combiner and reducer are shell commands."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.hadoop_settings import parse_protocol
from newt_yarn.mapreduce.jobs import TaskJob

AGGREGATE = "aggregate"
"""The one reducer that is built in."""

_JAVA_CLASS = re.compile(r"([a-z]\w*\.){2,}[A-Z]\w*[a-z][\w$]*")


class Streaming(TaskJob):
    """Runs commands that read lines and write lines of a key, a tab and a value.

    Without a reducer the job is map-only, unless the `reducers` option is given: then its output is sorted by key.
    `settings` are Hadoop's, as given with -D, and `env` is added to the commands' environment.
    `links` gives further names to the job's `files`, as in `{"stop.txt": "stop-words-v2.txt"}`, and
    `archives` names folders to unpack some of them into, as in `{"lib": "lib.tar.gz"}`.
    """

    archives: Mapping[str, str] = {}

    def __init__(
        self,
        mapper: str,
        reducer: str | None = None,
        combiner: str | None = None,
        *,
        settings: Mapping[str, object] | None = None,
        env: Mapping[str, object] | None = None,
        links: Mapping[str, str] | None = None,
        archives: Mapping[str, str] | None = None,
    ) -> None:
        self.mapper = _checked("mapper", mapper)
        self.reducer = None if reducer is None else _checked("reducer", reducer)
        self.combiner = None if combiner is None else _checked("combiner", combiner)
        self.settings = _variables("settings", settings or {})
        self.env = _variables("env", env or {})
        self.links = dict(links or {})
        self.archives = dict(archives or {})
        self.protocol = parse_protocol(self.settings)
        for link in [*self.links, *self.archives]:
            if link in ("", ".", "..") or "/" in link:
                raise InputError(f"a file's other name must be a plain name, not {link!r}")

    def count_reducers(self, asked: int | None, default: int) -> int:
        count = asked if asked is not None else default if self.reducer else 0
        if count == 0 and (self.reducer or self.combiner):
            role = "reducer" if self.reducer else "combiner"
            raise InputError(f"a map-only job would never run its {role}; set reducers above 0, or leave it out")
        return count

    def setup(self) -> None:
        for link, name in self.links.items():
            with suppress(FileExistsError):
                os.symlink(name, link)
        for folder, name in self.archives.items():
            if not os.path.isdir(folder):
                _unpack(name, folder)


def _unpack(name: str, folder: str) -> None:
    """The folder appears whole, since the workers of a local job share it."""
    with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=".") as drafts:
        draft = Path(drafts, folder)
        draft.mkdir()
        try:
            if name.endswith((".zip", ".jar")):
                shutil.unpack_archive(name, draft, "zip")
                for path in draft.rglob("*"):
                    path.chmod(0o700)  # it may be a script
            else:  # tarfile writes outside its folder in early releases of Python 3.11
                subprocess.run(["tar", "--no-same-owner", "-xf", os.path.abspath(name), "-C", draft], check=True)
        except (shutil.ReadError, subprocess.CalledProcessError):
            raise InputError(f"the archive {name} is damaged, or neither a tar nor a zip file") from None
        try:
            draft.rename(folder)
        except OSError:
            if not os.path.isdir(folder):
                raise


def _checked(role: str, command: object) -> str:
    if not isinstance(command, str) or not command.strip() or "\0" in command:
        raise InputError(f"the {role} must be a shell command, as one string, not {command!r}")
    if _JAVA_CLASS.fullmatch(command) or (command == AGGREGATE and role != "reducer"):
        raise InputError(
            f"the {role} {command} is not supported: it is a Java class, and only commands can run; "
            "`cat` passes lines on as they are"
        )
    return command


def _variables(option: str, given: Mapping[str, object]) -> dict[str, str]:
    for name, value in given.items():
        if not isinstance(name, str) or not name or "=" in name or "\0" in f"{name}{value}":
            raise InputError(f"{option}: {name!r}: {value!r} cannot be an environment variable")
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in given.items()}
