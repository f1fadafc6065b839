"""Ends the wait for a NameNode that holds its connections open and answers nothing.

hdfs-native has no timeout for a NameNode, but it knows what to do about a broken connection: it takes a read to the
next NameNode, and fails a write that may have happened. So when a call is overdue, this process breaks its own
connections to each NameNode that does not answer a greeting either.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from newt_yarn.storage import reach

_TIMEOUT_SETTING = "ipc.client.rpc-timeout.ms"
_DEFAULT_TIMEOUT_S = 60.0
_LOOK_S = 1.0
_BREAK_S = 0.1
_BREAKS = 100
"""For each greeting. hdfs-native connects again before it gives up on a NameNode."""

_calls: dict[object, float] = {}
"""When each call in progress began."""
_watched: set[str] = set()
found: set[str] = set()
"""The NameNodes whose connections are being broken."""


@contextmanager
def watch() -> Iterator[None]:
    """Around each call of hdfs-native."""
    _calls[call := object()] = time.monotonic()
    try:
        yield
    finally:
        del _calls[call]


def look_after(namenodes: Iterable[str], settings: dict[str, str], then: Callable[[], None]) -> None:
    """`then` is called when one of them is found frozen."""
    given_ms = settings.get(_TIMEOUT_SETTING, "")
    timeout_s = (int(given_ms) / 1000 if given_ms.isdigit() else 0) or _DEFAULT_TIMEOUT_S
    for address in set(namenodes) - _watched:
        _watched.add(address)
        threading.Thread(target=_guard, args=(address, timeout_s, then), daemon=True).start()


def _guard(address: str, timeout_s: float, then: Callable[[], None]) -> None:
    def is_overdue() -> bool:
        return any(time.monotonic() - began > timeout_s for began in _calls.copy().values())

    while True:
        time.sleep(_LOOK_S)
        if is_overdue() and not _answers(address):
            found.add(address)
            then()
            for _ in range(_BREAKS):
                if is_overdue():
                    with suppress(OSError):
                        _break_connections(address)
                    time.sleep(_BREAK_S)
            found.discard(address)


def _answers(address: str) -> bool:
    with suppress(ConnectionError):
        return bool(reach.first_answering("NameNode", [address]))
    return False


def _break_connections(address: str) -> None:
    import psutil

    host, _, port = address.rpartition(":")
    peers = {one[4][:2] for one in socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)}
    for one in psutil.Process().net_connections("tcp"):
        if one.raddr in peers:
            with suppress(OSError), socket.fromfd(one.fd, one.family, one.type) as copy:
                if copy.getsockname()[:2] == one.laddr:  # or the number has passed to another socket
                    copy.shutdown(socket.SHUT_RDWR)
