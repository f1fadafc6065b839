"""Runs a Streaming command as a filter over lines.

One loop serves all three pipes, so a command can neither block the task nor be blocked by it.
What comes out is cut by its bytes alone, never by how the pipes happened to fill.
"""

import fcntl
import os
import re
import selectors
import signal
import subprocess
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import psutil

from newt_yarn.errors import ProgramError
from newt_yarn.mapreduce.formats import lines
from newt_yarn.mapreduce.hadoop_settings import Protocol
from newt_yarn.running import context

_PIPE_BYTES = 1 << 20
_SHOWN_LINES = 200
_LAST_LINES = 20
_LINE_BYTES = 2000
_COUNTER = re.compile(rb"counter:([^,]*),([^,]*),([-+]?\d+)")
_CANNOT_RUN = (126, 127)
_SHELL = ("/bin/bash", "--norc", "-o", "pipefail", "-c")
"""Without pipefail, a crash early in a pipeline would lose records and still succeed."""
_SUCCESSES = (0, 128 + signal.SIGPIPE)
"""The second is a pipeline whose later command stopped reading."""


def run_command(
    role: str, command: str, variables: Mapping[str, str], protocol: Protocol, feed: Iterable[bytes]
) -> Iterator[bytes]:
    """The output, in blocks of lines that each end in LF. All of `feed` is read, even if the command quits."""
    errors = _ErrorStream(protocol.reporter_prefix)
    pipe = subprocess.PIPE
    with subprocess.Popen([*_SHELL, command], bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=variables) as child:
        try:
            parts = _exchange(child, feed := iter(feed), errors)
            yield from map(lines.with_lf, filter(None, lines.whole_lines(_evenly(parts))))
        except BaseException:
            _kill(child.pid)
            raise
    if child.returncode not in _SUCCESSES and protocol.exit_status_matters:
        raise ProgramError(_failure(role, command, child.returncode, errors.last))
    deque(feed, maxlen=0)  # the input is digested as it is read


def _exchange(child: "subprocess.Popen[bytes]", feed: Iterator[bytes], errors: "_ErrorStream") -> Iterator[bytes]:
    assert child.stdin and child.stdout and child.stderr  # noqa: PT018
    unsent = memoryview(b"")
    with selectors.DefaultSelector() as selector:
        for pipe in (child.stdin, child.stdout, child.stderr):
            os.set_blocking(pipe.fileno(), False)
            with suppress(OSError, AttributeError):  # only Linux can, and only up to a limit for each user
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            selector.register(pipe, selectors.EVENT_WRITE if pipe is child.stdin else selectors.EVENT_READ, pipe)
        while selector.get_map():
            for ready, _ in selector.select():
                if ready.data is child.stdin:
                    unsent = unsent or memoryview(next(filter(None, feed), b""))
                    is_open = bool(unsent)
                    try:
                        unsent = unsent[child.stdin.write(unsent) or 0 :]
                    except BrokenPipeError:
                        is_open = False
                else:
                    is_open = bool(data := os.read(ready.fd, _PIPE_BYTES))
                    if ready.data is child.stdout:
                        yield data
                    else:
                        errors.add(data)
                if not is_open:
                    selector.unregister(ready.fd)
                    ready.data.close()


def _evenly(parts: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for part in parts:
        held += part
        while len(held) >= lines.BLOCK_BYTES:
            yield bytes(held[: lines.BLOCK_BYTES])
            del held[: lines.BLOCK_BYTES]
    yield bytes(held)


class _ErrorStream:
    """Acts on reporter lines, shows the first of the others and keeps the last."""

    def __init__(self, reporter_prefix: bytes) -> None:
        self._prefix = reporter_prefix
        self._partial = b""
        self._count = 0
        self.last: deque[bytes] = deque(maxlen=_LAST_LINES)

    def add(self, data: bytes) -> None:
        """Empty data is the end."""
        *whole, partial = (self._partial + data).replace(b"\r\n", b"\n").split(b"\n")
        self._partial = partial[:_LINE_BYTES]
        if partial and not data:
            whole.append(partial)
        # A mapper may count every record, with the same line each time.
        reports = {line for line, times in Counter(whole).items() if self._report(line, times)}
        others = [line[:_LINE_BYTES] for line in whole if line not in reports]
        for line in others[: max(0, _SHOWN_LINES - self._count)]:
            print(line.decode(errors="replace"), file=sys.stderr)
        if self._count <= _SHOWN_LINES < self._count + len(others):
            print("(the rest of this command's standard error is not shown)", file=sys.stderr)
        self._count += len(others)
        self.last += others

    def _report(self, line: bytes, times: int) -> bool:
        if not line.startswith(self._prefix):
            return False
        report = line.removeprefix(self._prefix).strip()
        if counter := _COUNTER.fullmatch(report):
            context().count(b".".join(counter.group(1, 2)).decode(errors="replace"), int(counter[3]) * times)
        elif report.startswith(b"status:"):
            context().progress(status=report.removeprefix(b"status:").strip().decode(errors="replace"))
        return bool(counter) or report.startswith(b"status:")


def _failure(role: str, command: str, status: int, last: Iterable[bytes]) -> str:
    ending = f"exited with status {status}" if status > 0 else f"got signal {-status} ({signal.strsignal(-status)})"
    message = f"the {role} {command!r} {ending}"
    if status in _CANNOT_RUN:
        message += (
            ". A script must be shipped with -file (the files option), "
            "and start with a #! line that names a program on the nodes and does not end in CRLF"
        )
    elif status == 1 and "grep" in command:
        message += ". grep does so when no line matches; to allow that, write (grep PATTERN || test $? = 1)"
    shown = "".join(f"\n  {line.decode(errors='replace')}" for line in last)
    return f"{message}. Its last lines on standard error:{shown}" if shown else message


def _kill(pid: int) -> None:
    """The shell stays in the worker's process group, so that it dies with it; so its children are ended one by one."""
    with suppress(psutil.Error):
        shell = psutil.Process(pid)
        for process in [shell, *shell.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()
