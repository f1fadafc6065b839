"""Skein, and what it takes to use it safely. Skein is configured through the process's environment."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from newt_yarn.protocol import tls  # noqa: F401 (configures gRPC before Skein imports it)

import skein  # isort: skip

__all__ = ["OPEN_JAVA_UTIL", "SERVICE", "environment", "skein", "without_proxies"]

SERVICE = "worker"
OPEN_JAVA_UTIL = "--add-opens=java.base/java.util=ALL-UNNAMED"
"""From Java 16 on, Skein's overview page fails without this as soon as it has a link to a page of ours."""

_PROXIES = ("grpc_proxy", "https_proxy", "http_proxy")
_changing = threading.RLock()


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Sets variables for a while. None unsets one."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    with _changing:
        before = {name: os.environ.get(name) for name in changes}
        apply(changes)
        try:
            yield
        finally:
            apply(before)


def without_proxies() -> AbstractContextManager[None]:
    """A gRPC channel looks for a proxy when it is made, and Skein passes no options."""
    return environment(dict.fromkeys(_PROXIES))
