"""The live page and metrics, for Skein's web UI to pass on.

YARN's proxy says who the user is, and Skein checks the access list. So this server listens on loopback
and answers only connections that Skein's own process holds. A secret in the address would not do:
Skein logs the addresses that it is given.
"""

import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import TYPE_CHECKING, Any

import psutil

if TYPE_CHECKING:
    from newt_yarn.monitor.snapshot import Snapshot

_HOST = "127.0.0.1"
_REST = 10
"""A snapshot is used again for this many times as long as it took, so viewers cannot keep the master busy."""


class PageServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, proxy: psutil.Process, take_snapshot: "Callable[[], Snapshot]") -> None:
        super().__init__((_HOST, 0), partial(_Request, self._answer))
        self.url = f"http://{_HOST}:{self.server_address[1]}"
        self._proxy = proxy
        self._take_snapshot = take_snapshot
        self._answers: dict[str, tuple[float, str, bytes]] = {}
        self._answering = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        def plain(address: Any) -> tuple[str, int]:
            return address[0].removeprefix("::ffff:"), address[1]  # Java's sockets are IPv6

        with suppress(psutil.Error):
            held = {(plain(one.laddr), plain(one.raddr)) for one in self._proxy.net_connections("tcp") if one.raddr}
            return (client_address, self.server_address) in held
        return False

    def _answer(self, path: str) -> tuple[str, bytes] | None:
        """The content's type, and the content."""
        if path not in ("/job", "/metrics"):
            return None
        from newt_yarn.monitor import metrics, page

        with self._answering:
            if (began := time.monotonic()) >= self._answers.get(path, (0.0,))[0]:
                snapshot = self._take_snapshot()
                kind, text = (
                    (page.CONTENT_TYPE, page.render(snapshot, live=True))
                    if path == "/job"
                    else (metrics.CONTENT_TYPE, metrics.render(snapshot))
                )
                self._answers[path] = began + _REST * (time.monotonic() - began), kind, text.encode(errors="replace")
            return self._answers[path][1:]


class _Request(BaseHTTPRequestHandler):
    timeout = 30

    def __init__(self, answer: Callable[[str], tuple[str, bytes] | None], *arguments: Any) -> None:
        self._answer = answer
        super().__init__(*arguments)

    def do_GET(self) -> None:
        if (found := self._answer(self.path.partition("?")[0].rstrip("/"))) is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", found[0])
        self.send_header("Content-Length", str(len(found[1])))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(found[1])

    def log_message(self, format: str, *args: Any) -> None:
        """A page that reloads itself would fill the container's log."""
