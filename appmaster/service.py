"""The master's gRPC service, for its agents and for clients."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from newt_yarn.protocol import CANCEL, JOIN, WATCH, tls
from newt_yarn.protocol.control_pb2 import Command, Empty, Report, Update, WatchRequest
from newt_yarn.protocol.tls import grpc

from .events import ContainerJoined, ContainerLost, Reported

if TYPE_CHECKING:
    from .loop import Master

_STATUS_S = 0.2


class Service:
    def __init__(self, master: "Master", credentials: tls.Credentials, ip: str, ports: str | None) -> None:
        self._master = master
        self._outboxes: dict[str, asyncio.Queue[Command | None]] = {}
        self.watchers = 0
        self.last_words_heard = False
        stream_stream: Any = grpc.stream_stream_rpc_method_handler
        unary_stream: Any = grpc.unary_stream_rpc_method_handler
        unary_unary: Any = grpc.unary_unary_rpc_method_handler
        handlers = [
            tls.handler(JOIN, stream_stream(self._join, Report.FromString, Command.SerializeToString)),
            tls.handler(WATCH, unary_stream(self._watch, WatchRequest.FromString, Update.SerializeToString)),
            tls.handler(CANCEL, unary_unary(self._cancel, Empty.FromString, Empty.SerializeToString)),
        ]
        self.server = grpc.aio.server(handlers=[*handlers, *master.role.handlers()], options=tls.SERVER_OPTIONS)
        self.address = tls.listen(self.server, credentials, ip, ports)

    def send(self, container: str, command: Command | None) -> None:
        """None ends the container's stream."""
        if outbox := self._outboxes.get(container):
            outbox.put_nowait(command)

    def dismiss_all(self) -> None:
        for container in self._outboxes:
            self.send(container, None)

    async def _join(self, reports: AsyncIterator[Report], context: Any) -> None:
        joined = (await anext(reports)).joined
        container = self._master.allocator.identify(joined.container)
        if container is None or container in self._outboxes or self._master.verdict:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "this master did not ask for that container")
            return
        outbox = self._outboxes[container] = asyncio.Queue()
        outbox.put_nowait(Command(welcome=Empty()))
        self._master.dispatch(ContainerJoined(container, joined.host, joined.pid, joined.address))
        listening = asyncio.create_task(self._listen(container, reports))
        try:
            while command := await outbox.get():
                await context.write(command)
        finally:
            listening.cancel()
            del self._outboxes[container]
            self._master.dispatch(ContainerLost(container, "its connection closed"))

    async def _listen(self, container: str, reports: AsyncIterator[Report]) -> None:
        journal = self._master.journal
        with suppress(grpc.aio.BaseError):
            async for report in reports:
                for line in report.printed.lines:
                    journal.add(line, report.printed.source, report.printed.stderr)
                self._master.dispatch(Reported(container, report))
                if journal.overfull:
                    await journal.save()
        self.send(container, None)

    async def _watch(self, request: WatchRequest, context: Any) -> None:
        master, seen = self._master, request.seen
        clock, status_due = asyncio.get_running_loop().time, 0.0
        self.watchers += 1
        try:
            while True:
                grown = master.journal.grown
                first, entries = (0, []) if request.status_only else master.journal.since(seen)
                seen = first + len(entries)
                last = request.status_only or (master.verdict is not None and seen == master.journal.count)
                update = Update(first=first, entries=entries)
                if last or (clock() >= status_due and master.verdict is None):
                    update.status, status_due = msgspec.json.encode(master.status()), clock() + _STATUS_S
                self.last_words_heard |= last and not request.status_only
                await context.write(update)
                if last:
                    return
                if seen == master.journal.count:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(grown.wait(), _STATUS_S)
        finally:
            self.watchers -= 1

    async def _cancel(self, request: Empty, context: Any) -> Empty:
        self._master.end("cancelled", None)
        return Empty()
