"""Whether Hadoop's daemons answer. Their own clients take minutes to give up, or never do."""

import queue
import socket
import threading
from collections.abc import Sequence

_PATIENCE_S = 8.0
# An RPC port answers this with a note that it is not a web server, before any authentication. A frozen daemon
# would still accept the connection.
_GREETING = b"GET /\r\n"


def first_answering(daemon: str, addresses: Sequence[str]) -> str:
    """Asks all at once. Raises ConnectionError if none answers."""
    answers: queue.SimpleQueue[tuple[str, OSError | ValueError | None]] = queue.SimpleQueue()

    def ask(address: str) -> None:
        host, _, port = address.rpartition(":")
        try:
            with socket.create_connection((host.strip("[]"), int(port)), _PATIENCE_S) as connection:
                connection.sendall(_GREETING)
                connection.recv(4096)
            answers.put((address, None))
        except (OSError, ValueError) as error:
            answers.put((address, error))

    for address in addresses:
        threading.Thread(target=ask, args=(address,), daemon=True).start()
    failures = []
    for _ in addresses:
        address, error = answers.get()
        if error is None:
            return address
        failures.append(f"{address} ({getattr(error, 'strerror', None) or error})")
    raise ConnectionError(f"no {daemon} answers at {', '.join(sorted(failures))}")
