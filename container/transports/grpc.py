"""Links over gRPC with mutual TLS.

A link is one server stream, which the receiver opens on the sender's server and reads on its main
thread. A small message is written from the main thread too, so a superstep waits for no other
Python thread. That write returns once gRPC has taken it, which needs room in the receiver's window;
barriers keep at most three small messages unread on a link, far less than the window.
"""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from newt_yarn.bsp import buffers
from newt_yarn.options import MAX_RANKS
from newt_yarn.protocol import tls
from newt_yarn.protocol.control_pb2 import Start
from newt_yarn.protocol.tls import grpc

from . import LinkBroken

_SILENCE_S = 20
_CHUNK_BYTES = 1 << 20
_SERVICE, _METHOD = "newt.Rank", "Link"
_FIXED_WINDOW = (
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 8 << 20),
)


class _Outlet:
    """The sending end of a link. Its queue holds what cannot be written at once, for the server's thread."""

    def __init__(self) -> None:
        self.write: Callable[[bytes], None] | None = None
        self.queued: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.sent = threading.Semaphore(0)

    def serve(self, write: Callable[[bytes], None]) -> None:
        self.write = write
        while True:
            data = memoryview(self.queued.get())
            for start in range(0, len(data), _CHUNK_BYTES):
                write(data[start : start + _CHUNK_BYTES].tobytes())
            del data
            self.sent.release()


class GrpcTransport:
    machine = ""
    allocate = staticmethod(buffers.allocate)

    def __init__(self, credentials: tls.Credentials, ip: str, ports: str | None) -> None:
        self._credentials = credentials
        self._outlets: dict[int, _Outlet] = {}
        self._unsent: dict[_Outlet, int] = {}
        self._inlets: dict[int, Iterator[bytes]] = {}
        self._channels: list[grpc.Channel] = []
        self._started = threading.Event()
        self._rank = 0
        self._epoch = ""

        def link(request: bytes, context: grpc.ServicerContext, write: Callable[[bytes], None]) -> None:
            self._started.wait()
            epoch, peer = request.decode().split()
            if epoch != self._epoch:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, "the peer is in another epoch")
            self._outlet(int(peer)).serve(write)

        link.experimental_non_blocking = True  # type: ignore[attr-defined]
        handler: Any = grpc.unary_stream_rpc_method_handler(link)
        self._server = grpc.server(
            ThreadPoolExecutor(MAX_RANKS),
            [grpc.method_handlers_generic_handler(_SERVICE, {_METHOD: handler})],
            options=tls.SERVER_OPTIONS,
        )
        self.address = tls.listen(self._server, credentials, ip, ports)
        self._server.start()

    def start(self, epoch: str, start: Start) -> None:
        self._epoch, self._rank = epoch, start.rank
        self._started.set()
        for peer, address in start.partners.items():
            self.introduce(peer, address)

    def introduce(self, peer: int, address: str) -> None:
        if peer not in self._inlets:
            options = (*tls.channel_options(_SILENCE_S), *_FIXED_WINDOW, ("SingleThreadedUnaryStream", 1))
            channel = grpc.secure_channel(address, self._credentials.for_channel(), options)
            self._channels.append(channel)
            call: Any = channel.unary_stream(f"/{_SERVICE}/{_METHOD}")
            self._inlets[peer] = call(f"{self._epoch} {self._rank}".encode())

    def send(self, peer: int, data: bytes) -> None:
        outlet = self._outlets.get(peer)
        if outlet and outlet.write and outlet not in self._unsent:
            outlet.write(data)
        else:
            self.send_bulk(peer, data)

    def send_bulk(self, peer: int, data: Any) -> None:
        outlet = self._outlet(peer)
        self._unsent[outlet] = self._unsent.get(outlet, 0) + 1
        outlet.queued.put(data)

    def receive(self, peer: int) -> bytes:
        try:
            return next(self._inlets[peer])
        except (grpc.RpcError, StopIteration) as error:
            why = error.details() if isinstance(error, grpc.Call) else "it was closed"
            raise LinkBroken(f"the link from rank {peer} to rank {self._rank} broke: {why}", peer) from None

    def receive_bulk(self, peer: int, size: int) -> Any:
        into = buffers.allocate(size)
        for start in range(0, size, _CHUNK_BYTES):
            into.data[start : start + _CHUNK_BYTES] = self.receive(peer)
        return into

    def flush(self) -> None:
        # The server's threads need the GIL, which the next step may hold for a long time.
        while self._unsent:
            outlet, count = self._unsent.popitem()
            for _ in range(count):
                outlet.sent.acquire()

    def _outlet(self, peer: int) -> _Outlet:
        return self._outlets.get(peer) or self._outlets.setdefault(peer, _Outlet())
