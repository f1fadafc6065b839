"""This cloud's workers, and what each is running.

A worker runs one task at a time. After a failure, or to stop a task that is no longer wanted, it gets
a new epoch and with it a fresh process; its container, and so its map outputs, stay.
"""

from collections.abc import Collection
from dataclasses import dataclass

from newt_yarn.protocol import control_pb2
from newt_yarn.protocol.control_pb2 import Empty

from ..events import Command, Send


@dataclass(frozen=True)
class Run:
    task: int
    input_id: bytes
    attempt: int
    started: float


@dataclass(eq=False)
class Worker:
    container: str
    host: str
    address: str
    epoch: str = ""
    pid: int = 0
    run: Run | None = None
    sources_sent: int = 0


class Workers:
    def __init__(self, generation: int, out: list[Command]) -> None:
        self.all: dict[str, Worker] = {}
        self.idle: dict[str, Worker] = {}
        self.running: dict[int, list[Worker]] = {}
        self.busy = 0
        self._generation = generation
        self._epochs = 0
        self._out = out

    def add(self, container: str, host: str, address: str) -> None:
        self.all[container] = worker = Worker(container, host, address)
        self.refresh(worker)

    def remove(self, container: str) -> Run | None:
        self.idle.pop(container, None)
        return self.finish(self.all.pop(container), idle=False)

    def refresh(self, worker: Worker) -> Run | None:
        """Ends whatever the worker is running, and has it start a fresh process."""
        self._epochs += 1
        worker.epoch, worker.sources_sent = f"{self._generation}.{self._epochs}", 0
        self.idle.pop(worker.container, None)
        self.send(worker, control_pb2.Command(prepare=Empty()))
        return self.finish(worker, idle=False)

    def prepared(self, worker: Worker, pid: int) -> None:
        worker.pid = pid
        if worker.run is None:
            self.idle[worker.container] = worker

    def start(self, worker: Worker, run: Run) -> None:
        del self.idle[worker.container]
        worker.run = run
        self.running.setdefault(run.task, []).append(worker)
        self.busy += 1

    def finish(self, worker: Worker, idle: bool) -> Run | None:
        run, worker.run = worker.run, None
        if run:
            self.busy -= 1
            self.running[run.task].remove(worker)
            if not self.running[run.task]:
                del self.running[run.task]
        if idle:
            self.idle[worker.container] = worker
        return run

    def on(self, task: int) -> Collection[Worker]:
        return self.running.get(task, ())

    def hosts(self) -> set[str]:
        return {worker.host for worker in self.all.values()}

    def send(self, worker: Worker, command: control_pb2.Command) -> None:
        command.epoch = worker.epoch
        self._out.append(Send(worker.container, command))
