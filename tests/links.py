"""A link between two clouds that a test can cut or slow: a TCP proxy, named in `routes.json`."""

import json
import queue
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.impostor import gateway_of


class Proxy:
    def __init__(self, target, delay_s, at=("127.0.0.1", 0)):
        """With a delay of None it takes connections and passes nothing on."""
        host, _, port = target.rpartition(":")
        self.connections = 0
        self._target, self._delay_s = (host, int(port)), delay_s
        self._listener = socket.create_server(at)
        self._sockets = [self._listener]
        self.address = f"{at[0]}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self._sockets.append(near)
                self.connections += 1
                if self._delay_s is not None:
                    self._sockets.append(far := socket.create_connection(self._target))
                    self._pipe(near, far)
                    self._pipe(far, near)

    def _pipe(self, source, sink):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        in_flight = queue.SimpleQueue()

        def read():
            with suppress(OSError):
                while data := source.recv(1 << 16):
                    in_flight.put((time.monotonic() + self._delay_s, data))
            in_flight.put(None)

        def write():
            with suppress(OSError):
                while item := in_flight.get():
                    time.sleep(max(0, item[0] - time.monotonic()))
                    sink.sendall(item[1])
                sink.shutdown(socket.SHUT_RDWR)

        for work in (read, write):
            threading.Thread(target=work, daemon=True).start()


@contextmanager
def rerouted(handle, pairs, delay_s):
    """Puts a proxy into both directions of each link. Gives the proxies."""
    routes, proxies = {}, []
    with ExitStack() as stack:
        for one, other in [*pairs, *(pair[::-1] for pair in pairs)]:
            proxies.append(Proxy(gateway_of(handle, other), delay_s))
            stack.callback(proxies[-1].close)
            routes.setdefault(one, {})[f"cloud-{other}"] = proxies[-1].address
        for cloud, own in routes.items():
            Path(handle.clouds[cloud].place.root.path, "routes.json").write_text(json.dumps(own))
        yield proxies
