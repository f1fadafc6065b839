"""An agent's hold on one process that runs user code."""

import asyncio
import codecs
import os
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import IO, Any

import psutil

from newt_yarn import processes
from newt_yarn.protocol.control_pb2 import Command, Failed, Heartbeat, Printed, Report

from . import board, pipe
from .pmi import PmiServer

_LINE_CHARACTERS = 1 << 20
_READ_BYTES = 1 << 20  # at least a pipe's capacity
_FROZEN_S = 10.0
_GATHER_S = 0.005  # a report for each line would swamp the master


class Child:
    """It is warm at first, and keeps its reports to itself until `activate`."""

    def __init__(self, command: list[str], environment: dict[str, str], mpi: bool) -> None:
        self._socket, theirs = socket.socketpair()
        self._pmi = PmiServer() if mpi else None
        with theirs, board.new_file() as shared:
            self._board = board.attach(shared.fileno())
            inherited = [theirs.fileno(), shared.fileno()]
            arguments = [*command, *map(str, inherited)]
            if self._pmi:
                inherited.append(self._pmi.rank_end.fileno())
                environment = environment | {"PMI_FD": str(inherited[-1])}
            self.process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
                pass_fds=inherited,
            )
        if self._pmi:
            self._pmi.rank_end.close()
        assert self.process.stdout and self.process.stderr  # noqa: PT018
        self._outputs = [_Output(self.process.stdout, False), _Output(self.process.stderr, True)]
        self._sampler = board.Sampler(self._board)
        self.started = False
        self.failed = False
        self.prepared: Report | None = None
        self._source = ""
        self._tell: Callable[[Report], None] | None = None
        self._held: deque[Report] = deque()
        self._last_words: deque[str] = deque(maxlen=20)
        self._shown, self._shown_since = 0, time.monotonic()
        self._stopped_s, self._looked_at = 0.0, time.monotonic()
        self._tasks: list[asyncio.Task[None]] = []
        self._writer: asyncio.StreamWriter | None = None

    def watch(self, has_room: asyncio.Event) -> None:
        """Starts reading from the process. Its output waits while the way to the master is full."""
        self._spawn(self._read_reports())
        for output in self._outputs:
            self._spawn(self._read_output(output, has_room))

    def activate(self, tell: Callable[[Report], None]) -> None:
        self._tell = tell
        if self.prepared:
            tell(self.prepared)
        while self._held:
            tell(self._held.popleft())

    def command(self, command: Command) -> None:
        kind = command.WhichOneof("kind")
        if kind == "dump_stack":
            self.process.send_signal(signal.SIGUSR1)
        elif kind == "share" and self._pmi:
            self._pmi.share(command.share.entries)
        elif self._writer:
            if kind == "run":
                self.started, self._source = True, command.run.name
                self._last_words.clear()
            if kind == "start":
                self.started, self._source = True, f"rank {command.start.rank}"
                self._last_words.clear()
                if self._pmi:
                    self._spawn(self._pmi.serve(command.start, command.start.world, self._report))
            self._writer.write(pipe.framed(command))

    def heartbeat(self) -> Heartbeat:
        now = time.monotonic()
        if self._board[0] != self._shown:
            self._shown, self._shown_since = self._board[0], now
        superstep, computing = divmod(self._shown, 2)
        computing_s = now - self._shown_since + 1e-9 if computing else 0
        watched_s, busy_s = self._sampler.take()
        return Heartbeat(superstep=superstep, computing_s=computing_s, watched_s=watched_s, busy_s=busy_s)

    def check(self) -> None:
        """Reports the process if it has exited, or has been stopped for long."""
        if self.failed:
            return
        now = time.monotonic()
        elapsed, self._looked_at = min(now - self._looked_at, 2.5), now
        if (status := self.process.poll()) is not None:
            self._drain(last=True)
            where = self._source or "a new process"
            where += f" in superstep {self._board[0] // 2}" if where.startswith("rank") else ""
            words = "".join(f"\n  {line[:500]}" for line in self._last_words)
            self._fail(Failed.DIED, f"{where} {processes.describe_exit(status)}{words and '; it wrote:'}{words}")
            return
        with suppress(psutil.Error):
            stopped = psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED
            self._stopped_s = self._stopped_s + elapsed if stopped else 0.0
        if self._stopped_s > _FROZEN_S:
            self._fail(Failed.FROZE, f"{self._source or 'a new process'} was stopped for {_FROZEN_S:.0f} s")

    def kill(self) -> None:
        self.failed = True
        self.process.kill()
        self.process.wait()
        self._drain(last=True)
        self._tell = None
        for task in self._tasks:
            task.cancel()
        for output in self._outputs:
            output.close()
        if self._pmi:
            self._pmi.close()
        self._socket.close()
        if self._writer:
            self._writer.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))

    def _fail(self, cause: "Failed.Cause", message: str) -> None:
        self._report(Report(failed=Failed(cause=cause, message=message)))

    def _report(self, report: Report) -> None:
        self.failed |= report.HasField("failed")
        if report.HasField("prepared"):
            self.prepared = report
        if report.HasField("resumed"):
            self._spawn(self._sampler.run())
        if self._tell:
            self._tell(report)
        elif report is not self.prepared:
            self._held.append(report)

    async def _read_reports(self) -> None:
        reader, self._writer = await asyncio.open_unix_connection(sock=self._socket.dup())
        while report := await pipe.read_report(reader):
            self._drain(
                last=report.WhichOneof("kind") in ("failed", "task_ended") or report.shard_hashed.shard.finished
            )
            self._report(report)

    async def _read_output(self, output: "_Output", has_room: asyncio.Event) -> None:
        while not output.ended:
            await output.readable()
            await has_room.wait()
            self._forward(output, last=False)
            await asyncio.sleep(_GATHER_S)

    def _drain(self, last: bool) -> None:
        for output in self._outputs:
            self._forward(output, last)

    def _forward(self, output: "_Output", last: bool) -> None:
        lines = output.read(last)
        if output.is_stderr:
            self._last_words.extend(lines)
        if lines and self.started:  # what imports print was seen on the client already
            self._report(Report(printed=Printed(source=self._source, stderr=output.is_stderr, lines=lines)))


class _Output:
    """Standard output or error, as lines."""

    def __init__(self, file: IO[bytes], is_stderr: bool) -> None:
        self.is_stderr = is_stderr
        self.ended = False
        self._file = file
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._partial = ""
        os.set_blocking(file.fileno(), False)

    async def readable(self) -> None:
        ready = asyncio.Event()
        asyncio.get_running_loop().add_reader(self._file, ready.set)
        await ready.wait()
        asyncio.get_running_loop().remove_reader(self._file)

    def read(self, last: bool) -> list[str]:
        """The whole lines that have arrived; with `last`, an unfinished one too."""
        with suppress(BlockingIOError):
            data = os.read(self._file.fileno(), _READ_BYTES)
            self.ended = not data
            self._partial += self._decoder.decode(data)
        *lines, self._partial = self._partial.split("\n")
        if self._partial and (last or len(self._partial) > _LINE_CHARACTERS):
            lines.append(self._partial)
            self._partial = ""
        return lines

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._file)
        self._file.close()
