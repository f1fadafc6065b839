"""The master's I/O loop: it feeds events to a core, and carries out the core's commands."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from newt_yarn import report
from newt_yarn.errors import NewtError
from newt_yarn.protocol import tls
from newt_yarn.storage import documents, leftovers
from newt_yarn.storage.jobdir import JobDir, Launch, MasterAddress

from .allocators import Allocator, NeverJoined, Post
from .events import Command, End, Event, Note, ReleaseContainer, RequestContainer, Send, Ticked
from .journal import Journal
from .recorder import Recorder
from .roles import Setting, open_role
from .service import Service

if TYPE_CHECKING:
    from newt_yarn.monitor.snapshot import Snapshot

_TICK_S = 0.05
_PAUSE_S = 1.0
_SAVE_S = 1.0
_KILL_AFTER_S = 3.0
_YARN_KILL_AFTER_S = 8.0  # Skein hears of a preemption up to 5 s late, and after a kill would not say so
_LINGER_S = 10.0


class Fenced(Exception):
    """Another master has taken the job."""


class AwakeClock:
    """Wall time, less the time for which this process was paused: silence that it slept through proves nothing."""

    def __init__(self) -> None:
        self._now, self._read_at = time.time(), time.monotonic()

    def __call__(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._now += min(self._read_at - before, _PAUSE_S)
        return self._now


class Master:
    def __init__(
        self,
        job_dir: JobDir,
        launch: Launch,
        allocator: Callable[[Post], Allocator],
        show_life: Callable[[], None],
    ) -> None:
        self._job_dir = job_dir
        self._launch = launch
        self._show_life = show_life
        self._loop = asyncio.get_running_loop()
        self._ending: asyncio.Future[report.Report] = self._loop.create_future()
        self._clock = AwakeClock()
        self._chores: set[asyncio.Future[Event | None]] = set()
        self._beacon = b""
        self.verdict: report.Report | None = None
        self.allocator = allocator(self._post)
        self._generation = job_dir.fence()
        self.journal = Journal(self._generation)
        credentials = tls.Credentials(job_dir.credentials_file.read())
        ip = tls.own_address(launch.cluster)
        setting = Setting(
            job_dir, job_dir.job(), launch, self._generation, credentials, ip, self.dispatch, self.allocator.nodes
        )
        self._setting = setting
        self.role = open_role(setting, self._clock())
        self._recorder = Recorder(self._generation, launch, lambda: self.role.report(self._clock()))
        self._core = self.role.core
        self._service = Service(self, credentials, ip, launch.cluster.ports if launch.cluster else None)

    async def run(self) -> None:
        await self._service.server.start()
        self.dispatch(Ticked())
        self._beacon = await self.role.start()
        self.allocator.show(self._snapshot, lambda text: self._loop.call_soon_threadsafe(self._note, text))
        tasks = [asyncio.create_task(work) for work in (self._tick(), self._keep_house())]
        ended, _ = await asyncio.wait([self._ending, *tasks], return_when=asyncio.FIRST_COMPLETED)
        verdict = ended.pop().result()
        tasks[1].cancel()
        await self._conclude(verdict)

    def dispatch(self, event: Event) -> None:
        if self._ending.done():
            return
        try:
            if isinstance(event, NeverJoined):
                self._note(str(event), event.yarn_container)
                return
            commands = self._core.handle(event, self._clock())
            self._recorder.watch(event, commands)
            for command in commands:
                self._execute(command)
        except Exception as error:  # gRPC would swallow it, and leave the job hanging
            self._ending.set_exception(error)

    def status(self) -> report.Report:
        master = {"host": socket.gethostname(), "pid": os.getpid(), "generation": self._generation.number}
        fields = self.role.report(self._clock())
        return self.verdict or report.new("running", str(self._job_dir), **fields, master=master)

    def end(self, state: str, error: NewtError | None) -> None:
        if not self._ending.done():
            fields = {name: value for name, value in self.role.report(self._clock()).items() if name not in report.LIVE}
            self._ending.set_result(report.new(state, str(self._job_dir), error, **fields))

    def _note(self, text: str, yarn_container: str = "") -> None:
        self.journal.add(text, yarn_container=yarn_container)
        self._recorder.note(text)

    def _snapshot(self) -> "Snapshot":
        from .showing import snapshot

        return snapshot(self._setting, self._core, self._recorder, self.status, self._loop)

    def _post(self, event: Event) -> None:
        self._loop.call_soon_threadsafe(self.dispatch, event)

    def _execute(self, command: Command) -> None:
        match command:
            case Send(container, message):
                self._service.send(container, message)
            case RequestContainer(container, away_from):
                self.allocator.request(container, away_from)
            case ReleaseContainer(container):  # its agent exits by itself, unless it is frozen
                self._service.send(container, None)
                delay_s = _YARN_KILL_AFTER_S if self._launch.cluster else _KILL_AFTER_S
                self._loop.call_later(delay_s, self.allocator.kill, container)
            case Note(text):
                self._note(text)
            case End(error):
                self.end(report.state_of(error), error)
            case _:
                if work := self.role.execute(command):
                    self._chores.add(chore := asyncio.ensure_future(work))
                    chore.add_done_callback(self._stored)

    def _stored(self, done: "asyncio.Future[Event | None]") -> None:
        self._chores.discard(done)
        if error := done.exception():
            if not self._ending.done():
                self._ending.set_exception(error)
        elif event := done.result():
            self.dispatch(event)

    async def _tick(self) -> report.Report:
        while True:
            await asyncio.sleep(_TICK_S)
            self._show_life()
            self.allocator.poll()
            self.dispatch(Ticked())
            self._recorder.tick()

    async def _keep_house(self) -> report.Report:
        generation = self._generation
        address = MasterAddress(self._launch.number, self._service.address, self._beacon)
        await asyncio.to_thread(documents.write, generation.master_file, address)
        while True:
            await asyncio.sleep(_SAVE_S)
            await asyncio.shield(asyncio.gather(self.journal.save(), self.role.save(), self._recorder.save()))
            await self._check_fence()

    async def _check_fence(self) -> None:
        with suppress(OSError):
            if not await asyncio.to_thread(self._generation.folder.exists):
                raise Fenced

    async def _conclude(self, verdict: report.Report) -> None:
        """Stores the verdict, and only then gives it to the clients."""
        if self._launch.cluster is None:
            self.allocator.close(None)
        self._service.dismiss_all()
        stored = asyncio.ensure_future(self._store_verdict(verdict))
        await asyncio.gather(stored, self.journal.save(), self._recorder.close())
        await self._check_fence()
        self.verdict = verdict
        self.journal.wake()
        deadline = self._clock() + _LINGER_S
        while (self._service.watchers or not (stored.result() or self._service.last_words_heard)) and (
            self._clock() < deadline
        ):
            await asyncio.sleep(0.002)
        await self._service.server.stop(0.05)
        self.allocator.close(None if verdict["state"] == "finished" else verdict["error"] or verdict["state"])

    async def _store_verdict(self, verdict: report.Report) -> bool:
        await self.role.close(finished=verdict["state"] == "finished")
        try:
            await asyncio.to_thread(documents.write, self._generation.verdict_file(self._launch.number), verdict)
        except OSError:
            return False
        if verdict["state"] == "finished":  # only now is it certain that no master will need them again
            with suppress(OSError):  # `newt clean` tries again
                await asyncio.to_thread(leftovers.drop_spent, self._job_dir, self._setting.job, self._launch)
        return True
