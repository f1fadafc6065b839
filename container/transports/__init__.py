"""The narrow interface below the barrier: ordered, reliable links between pairs of ranks."""

from typing import TYPE_CHECKING, Any, Protocol

from newt_yarn.protocol.control_pb2 import Failed, Start

if TYPE_CHECKING:
    from ..process import Process

SMALL_BYTES = 32 << 10


class LinkBroken(Exception):
    """A peer is gone or out of reach."""

    def __init__(self, message: str, peer: int | None = None) -> None:
        super().__init__(message)
        self.report = Failed(cause=Failed.LINK_BROKE, message=message, peer=peer)


class Transport(Protocol):
    address: str
    """What a peer needs in order to receive from this rank."""

    def introduce(self, peer: int, address: str) -> None:
        """Comes before the first receive from a peer."""

    def send(self, peer: int, data: bytes) -> None:
        """Sends at most SMALL_BYTES. Like `send_bulk`, it never waits for the peer to receive."""

    def allocate(self, size: int) -> Any:
        """Uninitialised bytes, for something that is sent at most once and not touched afterwards."""

    def send_bulk(self, peer: int, data: Any) -> None:
        """Sends a byte buffer of any size, which must stay unchanged until `flush` returns."""

    def receive(self, peer: int) -> Any:
        """The bytes of the peer's next `send`, perhaps with others after them, valid until the next receive."""

    def receive_bulk(self, peer: int, size: int) -> Any:
        """The peer's next `send_bulk`, as a writable buffer that is the caller's to keep."""

    def flush(self) -> None:
        """Returns once no send needs this process's attention any more."""


class NetworkTransport(Transport, Protocol):
    machine: str
    """Equal for ranks that can share memory."""

    def start(self, epoch: str, start: Start) -> None:
        """Takes this rank's place among the others."""


def open_transport(process: "Process") -> NetworkTransport:
    from .grpc import GrpcTransport

    links = GrpcTransport(process.credentials, process.ip, process.ports)
    if process.job.options.transport == "grpc":
        return links
    try:
        from .mpi import MpiTransport

        return MpiTransport(process.ip, process.ports, links, process.fail, process.launch.memory)
    except (ImportError, RuntimeError) as error:
        message = (
            f"transport='mpi' needs MPI in the containers' Python ({str(error).partition(chr(10))[0]}); "
            "install it with `pip install mpi4py mpich`"
        )
        process.fail(Failed(cause=Failed.UNSUPPORTED, message=message))
