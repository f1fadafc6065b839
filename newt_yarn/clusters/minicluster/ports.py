"""Choosing loopback ports that stay free until the daemons have bound them."""

import random
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from newt_yarn.errors import ClusterError

# Below the kernel's range for outgoing connections, which could take the port of a daemon while it is down.
CANDIDATES = range(20000, 32768)


@contextmanager
def reserve(keys: Sequence[str], previous: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Give each key its previous port if that is free, or else a new one, and hold them all meanwhile.

    A socket that is bound with SO_REUSEADDR and does not listen lets a daemon bind the same port, but
    turns away another cluster's search for new ports, which binds without that option.
    """
    with ExitStack() as held:
        ports = {key: previous[key] for key in keys if key in previous and _hold(previous[key], held, True)}
        unused = list(set(CANDIDATES) - set(previous.values()))
        random.SystemRandom().shuffle(unused)
        free = (port for port in unused if _hold(port, held, False))
        ports.update(zip([key for key in keys if key not in ports], free, strict=False))
        if len(ports) < len(keys):
            raise ClusterError(f"too few free loopback ports from {CANDIDATES[0]} to {CANDIDATES[-1]}")
        yield ports


def _hold(port: int, held: ExitStack, was_ours: bool) -> bool:
    holder = socket.socket()
    # Closed connections of the last run linger on our own ports, and only this option looks past them.
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, was_ours)
    try:
        holder.bind(("127.0.0.1", port))
    except OSError:
        holder.close()
        return False
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    held.enter_context(holder)
    return True
