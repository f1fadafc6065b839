"""Every listener and channel of a job: gRPC with mutual TLS, no proxies, and keepalives."""

import ipaddress
import os
import random
import socket
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # failures reach the user as errors of ours
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc as grpc

from newt_yarn.errors import ClusterError
from newt_yarn.protocol import PEER_NAME

if TYPE_CHECKING:
    from newt_yarn.clusters.config import Cluster

GrpcOptions = Sequence[tuple[str, Any]]

MESSAGE_LIMIT_BYTES = 32 << 20

SERVER_OPTIONS: GrpcOptions = (
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MESSAGE_LIMIT_BYTES),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
)


def channel_options(silence_s: float) -> GrpcOptions:
    """Options for a channel that breaks when its peer has been silent for about this long."""
    return (
        ("grpc.ssl_target_name_override", PEER_NAME),
        ("grpc.enable_http_proxy", 0),
        ("grpc.enable_retries", 0),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.max_receive_message_length", MESSAGE_LIMIT_BYTES),
        ("grpc.keepalive_time_ms", int(silence_s * 250)),
        ("grpc.keepalive_timeout_ms", int(silence_s * 750)),
        ("grpc.http2.ping_timeout_ms", int(silence_s * 750)),
        ("grpc.http2.max_pings_without_data", 0),
    )


class Credentials:
    """A private key followed by its certificate. They trust the holders of that key, unless `trusted` names others."""

    def __init__(self, pem: bytes, trusted: bytes | None = None) -> None:
        key, marker, rest = pem.partition(b"-----BEGIN CERTIFICATE-----")
        self._key, self._certificate = key, marker + rest
        self._trusted = trusted or self._certificate

    def trusting(self, *certificates: bytes) -> "Credentials":
        return Credentials(self._key + self._certificate, b"".join(certificates))

    def for_channel(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self._trusted, self._key, self._certificate)

    def for_server(self) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials([(self._key, self._certificate)], self._trusted, require_client_auth=True)


def handler(path: str, method: Any) -> grpc.GenericRpcHandler:
    """Serves a method at a path such as "/newt.Master/Join"."""
    _, service, name = path.split("/")
    return grpc.method_handlers_generic_handler(service, {name: method})


def own_address(cluster: "Cluster | None") -> str:
    """The address to listen on: the node's in the cluster's `network`, or its NodeManager's, or locally loopback."""
    if cluster is None:
        return "127.0.0.1"
    node = os.environ["NM_HOST"]
    if cluster.network:
        import psutil

        entries = [entry for interface in psutil.net_if_addrs().values() for entry in interface]
        own = [entry.address for entry in entries if entry.family in (socket.AF_INET, socket.AF_INET6)]
        for address in own:
            if ipaddress.ip_address(address) in ipaddress.ip_network(cluster.network):
                return address
        raise ClusterError(f"{node} has no address in the cluster's `network` {cluster.network}, only {', '.join(own)}")
    found = socket.getaddrinfo(node, None, type=socket.SOCK_STREAM)
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def listen(server: "grpc.Server | grpc.aio.Server", credentials: Credentials, ip: str, ports: str | None) -> str:
    """Binds a server to a free port, within a range such as "41000-41100" if there is one."""
    host = f"[{ip}]" if ":" in ip else ip
    first, last = map(int, (ports or "0-0").split("-"))
    for port in random.SystemRandom().sample(range(first, last + 1), max(0, last + 1 - first)):
        try:
            return f"{host}:{server.add_secure_port(f'{host}:{port}', credentials.for_server())}"
        except RuntimeError:
            continue
    raise ClusterError(f"cannot listen on {ip}" + (f": no port in {ports} is free" if ports else ""))
