"""The agent: a container's first process, and its voice.

It runs no user code, so its heartbeats go on whatever a step does with the GIL. It keeps one fresh
process warm, and belongs to one master: when that master's stream ends, so does the container.
"""

import asyncio
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from newt_yarn import processes
from newt_yarn.protocol import JOIN
from newt_yarn.protocol.control_pb2 import Command, Heartbeat, Joined, Report
from newt_yarn.storage.jobdir import THREAD_VARIABLES, Job, Launch, open_launch

from .child import Child
from .pipe import HOST_VARIABLE

_MASTER_SILENCE_S = 60
_JOIN_S = 300
_WARM_AFTER_S = 3.0  # its imports take a third of a second from the rank, and save a short job no more than that
_QUEUED_REPORTS = 16
_PROCESSES = {"bsp": "rank", "mapreduce": "worker"}


def environment_for(job: Job, scratch: Path) -> dict[str, str]:
    """Threads match the grant unless the user has said otherwise, and hashing is the same everywhere."""
    own = processes.child_environment() | job.variables
    threads = own.get("OMP_NUM_THREADS", "").partition(",")[0] or str(job.options.cores)
    if not os.access(own.get("HOME", ""), os.W_OK) or "CONTAINER_ID" in own:
        own["HOME"] = str(scratch)
    return dict.fromkeys(THREAD_VARIABLES, threads) | own | {"PYTHONHASHSEED": job.variables.get("PYTHONHASHSEED", "0")}


def host_name(launch: Launch, container: str) -> str:
    """The unit that fails, and votes, as one: a NodeManager; or in a local job, an agent."""
    if launch.cluster:
        return f"{os.environ['NM_HOST']}:{os.environ['NM_PORT']}"
    return f"{socket.gethostname()}:{container}"


class Agent:
    def __init__(self, launch_file: str, container: str, scratch: Path) -> None:
        self._launch, self._job_dir = open_launch(launch_file)
        self._job = self._job_dir.job()
        self._container = container
        self._command = processes.command(
            f"newt_yarn.container.{_PROCESSES[self._job.kind]}", launch_file, str(scratch)
        )
        self._scratch = scratch
        self._host = host_name(self._launch, container)
        self._environment = environment_for(self._job, scratch) | {HOST_VARIABLE: self._host}
        self._outbox: asyncio.Queue[Report] = asyncio.Queue()
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._epoch = ""
        self._active: Child | None = None
        self._warm: Child | None = None

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGCHLD, self._check)
        self._keep_warm()
        channel, call = await self._join()
        tasks = [asyncio.create_task(work) for work in (self._obey(call), self._send(call), self._beat())]
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        del channel
        ended.pop().result()

    async def _join(self) -> tuple[Any, Any]:
        from newt_yarn.protocol import tls  # slow to import, so after the first process is on its way

        credentials = tls.Credentials(self._job_dir.credentials_file.read())
        joined = Joined(container=self._container, host=self._host, pid=os.getpid())
        if self._job.kind == "mapreduce":
            from .shuffle import MapOutputServer

            self._server = MapOutputServer(self._scratch)
            joined.address = await self._server.start(credentials, self._launch.cluster)
        began = time.monotonic()
        while (waited := time.monotonic() - began) < _JOIN_S:
            with suppress(OSError, tls.grpc.RpcError, asyncio.InvalidStateError):
                if master := self._job_dir.master(self._launch.number):
                    options = tls.channel_options(_MASTER_SILENCE_S)
                    channel = tls.grpc.aio.secure_channel(master[1].address, credentials.for_channel(), options)
                    call: Any = channel.stream_stream(JOIN, Report.SerializeToString, Command.FromString)()
                    await call.write(Report(joined=joined))
                    if await call.read():
                        return channel, call
            await asyncio.sleep(min(0.02 + waited / 10, 2))
        raise SystemExit(f"no master of {self._job_dir} took this container within {_JOIN_S} s")

    async def _obey(self, call: Any) -> None:
        while command := await _read(call):
            if command.HasField("prepare"):
                self._prepare(command.epoch)
            elif self._active and command.epoch in (self._epoch, ""):
                self._active.command(command)

    async def _send(self, call: Any) -> None:
        with suppress(Exception):
            while True:
                await call.write(await self._outbox.get())
                if self._outbox.qsize() < _QUEUED_REPORTS:
                    self._has_room.set()

    async def _beat(self) -> None:
        interval_s = min(2.0, max(0.2, self._launch.containers / 1000))
        while True:
            await asyncio.sleep(interval_s)
            self._check()
            heartbeat = self._active.heartbeat() if self._active else Heartbeat()
            self._tell(Report(epoch=self._epoch, heartbeat=heartbeat))

    def _prepare(self, epoch: str) -> None:
        if self._active and (self._active.started or self._active.failed):
            self._active.kill()
            self._active = None
            processes.kill_children(spared=[self._warm.process.pid] if self._warm else [])
        if self._active is None:
            self._keep_warm()
            self._active, self._warm = self._warm, None
        assert self._active
        self._epoch = epoch
        self._active.activate(self._teller(epoch))

    def _teller(self, epoch: str) -> Callable[[Report], None]:
        def tell(report: Report) -> None:
            stamped = Report(epoch=epoch)
            stamped.MergeFrom(report)
            self._tell(stamped)
            if report.HasField("resumed"):
                asyncio.get_running_loop().call_later(_WARM_AFTER_S, self._keep_warm)

        return tell

    def _tell(self, report: Report) -> None:
        self._outbox.put_nowait(report)
        if self._outbox.qsize() >= _QUEUED_REPORTS:
            self._has_room.clear()

    def _keep_warm(self) -> None:
        if self._warm and self._warm.failed:
            self._warm.kill()
            self._warm = None
        if self._warm is None:
            self._warm = Child(self._command, self._environment, mpi=self._job.options.transport == "mpi")
            self._warm.watch(self._has_room)

    def _check(self) -> None:
        for child in (self._active, self._warm):
            if child:
                child.check()


async def _read(call: Any) -> Command | None:
    """None once the stream has ended, for whatever reason."""
    try:
        return await call.read() or None
    except Exception:
        return None


def main() -> None:
    """Arguments: the launch file; and in a local job, the container's name and its scratch folder."""
    processes.die_with_parent()
    processes.adopt_orphans()
    launch_file, *local = sys.argv[1:]
    container, scratch = local or (os.environ["SKEIN_CONTAINER_ID"], "scratch")
    Path(scratch).mkdir(parents=True, exist_ok=True)
    try:
        asyncio.new_event_loop().run_until_complete(
            Agent(os.path.abspath(launch_file), container, Path(scratch).absolute()).run()
        )
    finally:
        processes.kill_children()
    os._exit(0)
