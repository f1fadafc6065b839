"""Links between ranks that take turns in one thread."""

from collections import defaultdict, deque
from typing import Any

from newt_yarn.bsp import buffers

Links = defaultdict[tuple[int, int], deque[bytes]]
"""What is in flight, by sender and receiver."""


def new_links() -> Links:
    return defaultdict(deque)


class MemoryTransport:
    address = ""
    allocate = staticmethod(buffers.allocate)

    def __init__(self, rank: int, links: Links) -> None:
        self._rank = rank
        self._links = links

    def introduce(self, peer: int, address: str) -> None:
        pass

    def send(self, peer: int, data: Any) -> None:
        self._links[self._rank, peer].append(bytes(data))

    send_bulk = send

    def has_arrived(self, peer: int) -> bool:
        return bool(self._links[peer, self._rank])

    def receive(self, peer: int) -> bytes:
        return self._links[peer, self._rank].popleft()

    def receive_bulk(self, peer: int, size: int) -> bytearray:
        return bytearray(self.receive(peer))

    def flush(self) -> None:
        pass
