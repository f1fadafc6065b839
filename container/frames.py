"""Objects over a transport. A small one is one pickle; large arrays follow as buffers of their own."""

import pickle
from typing import Any

from .transports import SMALL_BYTES, Transport

_PICKLE_START = pickle.PROTO[0]
_SIZES_START = b"L"


class Framer:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._large: list[memoryview] = []

    def pack(self, value: Any) -> tuple[bytes, list[memoryview]]:
        head = pickle.dumps(value, 5, buffer_callback=self._keep_in_band)
        large, self._large = self._large, []
        return head, large

    def send(self, peer: int, head: bytes, large: list[memoryview]) -> None:
        transport = self._transport
        if not large and len(head) <= SMALL_BYTES:
            transport.send(peer, head)
            return
        sizes = pickle.dumps([len(head), *map(len, large)])
        transport.send(peer, _SIZES_START + len(sizes).to_bytes(8, "little"))
        for part in (sizes, head, *large):
            transport.send_bulk(peer, part)

    def receive(self, peer: int) -> Any:
        first = self._transport.receive(peer)
        if first[0] == _PICKLE_START:
            return pickle.loads(first)
        sizes = pickle.loads(self._transport.receive_bulk(peer, int.from_bytes(first[1:9], "little")))
        head, *large = [self._transport.receive_bulk(peer, size) for size in sizes]
        return pickle.loads(head, buffers=large)

    def _keep_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if len(view) < SMALL_BYTES:
            return True
        self._large.append(view)
        return False
