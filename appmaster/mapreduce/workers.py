"""This cloud's workers, and what each is running.

A worker runs one task at a time. After a failure, or to stop a task that is no longer wanted, it gets
a new epoch and with it a fresh process; its container, and so its map outputs, stay.
"""

from collections import Counter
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
        self.hosts = Counter[str]()
        """How many workers each has."""
        self.busy = 0
        self._generation = generation
        self._epochs = 0
        self._out = out

    def add(self, container: str, host: str, address: str) -> None:
        self.all[container] = worker = Worker(container, host, address)
        self.hosts[host] += 1
        self.refresh(worker)

    def remove(self, container: str) -> Run | None:
        self.idle.pop(container, None)
        worker = self.all.pop(container)
        self.hosts[worker.host] -= 1
        if not self.hosts[worker.host]:
            del self.hosts[worker.host]
        return self.finish(worker, idle=False)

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

    def send(self, worker: Worker, command: control_pb2.Command) -> None:
        command.epoch = worker.epoch
        self._out.append(Send(worker.container, command))
