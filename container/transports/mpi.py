"""Links over MPI, through mpi4py. The world is wired up by the agents, which speak PMI to their ranks.

MPI would wait for many minutes on a peer that has gone silent. So beside each link between machines
lies an idle gRPC one, whose keepalives notice.
"""

import hashlib
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import mpi4py
import psutil

from newt_yarn.bsp import buffers
from newt_yarn.protocol.control_pb2 import Failed, Start

from . import SMALL_BYTES, LinkBroken, loans
from .grpc import GrpcTransport

_CHUNK_BYTES = 1 << 30  # counts are C ints before MPI 4
_LOAN_SHARE = 8  # one part in this many of a rank's memory may be lent, and as much borrowed


class MpiTransport:
    def __init__(
        self, ip: str, ports: str | None, lifelines: GrpcTransport, fail: Callable[[Failed], object], memory: int
    ) -> None:
        self.address = lifelines.address
        self._lifelines = lifelines
        self._fail = fail
        self._unwatched: set[int] = set()
        self._near: set[int] = set()
        self._lender, self._borrower = loans.Lender(memory // _LOAN_SHARE), loans.Borrower(memory // _LOAN_SHARE)
        interfaces = [name for name, found in psutil.net_if_addrs().items() for one in found if one.address == ip]
        interface = "lo" if ip.startswith("127.") else next(iter(interfaces), None)
        settings = {}
        if interface:  # MPI's own sockets stay where ours are: on loopback, in a local job
            settings = dict.fromkeys(("UCX_NET_DEVICES", "FI_TCP_IFACE", "FI_SOCKETS_IFACE"), interface)
        if ports:
            low, high = ports.split("-")
            settings |= {"UCX_TCP_PORT_RANGE": ports, "FI_TCP_PORT_LOW_RANGE": low, "FI_TCP_PORT_HIGH_RANGE": high}
        settings |= {
            # Waits spin at first, then sleep, so that they do not starve an oversubscribed node.
            "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
            "UCX_HANDLE_ERRORS": "none",
            "UCX_DEBUG_SIGNO": "0",
        }
        for name, value in settings.items():
            os.environ.setdefault(name, value)
        mpi4py.rc.initialize = mpi4py.rc.finalize = False
        from mpi4py import MPI

        self._mpi = MPI
        self.machine = _machine()
        self._requests: list[Any] = []
        self._inlet = bytearray(SMALL_BYTES)

    def start(self, epoch: str, start: Start) -> None:
        self._near = {peer for peer, machine in enumerate(start.machines) if machine == start.machines[start.rank]}
        self._unwatched = set(range(len(start.machines))) - self._near
        self._lifelines.start(epoch, Start(rank=start.rank))
        for peer, address in start.partners.items():
            self.introduce(peer, address)
        os.environ.update(PMI_RANK=str(start.rank), PMI_SIZE=str(len(start.machines)))
        if len(self._near) > len(os.sched_getaffinity(0)):
            # Sleeping without a spin adds 100 µs to a barrier, and pays only if ranks share cores.
            os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
        self._mpi.Init_thread(self._mpi.THREAD_FUNNELED)
        for name in ("PMI_FD", "PMI_RANK", "PMI_SIZE"):
            del os.environ[name]
        world = self._mpi.COMM_WORLD
        if world.size != len(start.machines):
            raise RuntimeError(f"{self._mpi.get_vendor()[0]} does not speak PMI; install the mpich package")
        world.Set_errhandler(self._mpi.ERRORS_RETURN)
        self._world = world.Dup()
        self._isend, self._recv = self._world.Isend, self._world.Recv
        self._world.Barrier()
        # Every rank has mapped MPICH's shared memory by now. Left in place, a killed world's would stay for ever.
        for mapping in psutil.Process().memory_maps():
            if mapping.path.startswith("/dev/shm/mpich_"):
                with suppress(OSError):
                    os.unlink(mapping.path)

    def introduce(self, peer: int, address: str) -> None:
        if peer in self._unwatched:
            self._unwatched.remove(peer)
            self._lifelines.introduce(peer, address)
            threading.Thread(target=self._watch, args=(peer,), daemon=True).start()

    def _watch(self, peer: int) -> None:
        try:
            self._lifelines.receive(peer)
        except LinkBroken as error:
            self._fail(error.report)

    def send(self, peer: int, data: Any) -> None:
        try:
            self._requests.append(self._isend(data, peer))
        except self._mpi.Exception as error:
            raise _broken(error) from None

    def allocate(self, size: int) -> Any:
        return self._lender.allocate(size) if len(self._near) > 1 else buffers.allocate(size)

    def send_bulk(self, peer: int, data: Any) -> None:
        view = memoryview(data)
        if len(view) >= loans.LEAST_BYTES and peer in self._near:
            ticket = self._lender.lend(view)
            self.send(peer, pickle.dumps(ticket))
            if ticket:
                return
        for start in range(0, len(view), _CHUNK_BYTES):
            self.send(peer, view[start : start + _CHUNK_BYTES])

    def receive(self, peer: int) -> bytearray:
        try:
            self._recv(self._inlet, peer)
        except self._mpi.Exception as error:
            raise _broken(error) from None
        return self._inlet

    def receive_bulk(self, peer: int, size: int) -> Any:
        if size >= loans.LEAST_BYTES and peer in self._near and (ticket := pickle.loads(self.receive(peer))):
            try:
                return self._borrower.borrow(ticket, size)
            except OSError as error:
                raise LinkBroken(f"the memory that rank {peer} shared cannot be read: {error}", peer) from None
        into = buffers.allocate(size)
        try:
            for start in range(0, size, _CHUNK_BYTES):
                self._recv(into[start : start + _CHUNK_BYTES], peer)
        except self._mpi.Exception as error:
            raise _broken(error) from None
        return into

    def flush(self) -> None:
        requests = self._requests
        try:
            while requests:
                requests.pop().Wait()
        except self._mpi.Exception as error:
            raise _broken(error) from None


def _broken(error: Exception) -> LinkBroken:
    return LinkBroken(f"MPI failed: {str(error).strip().splitlines()[-1]}")


def _machine() -> str:
    """Equal for processes that see the same shared memory, process ids and network; not so across Docker containers."""
    try:
        namespaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("ipc", "pid", "net")]
        identity = (Path("/proc/sys/kernel/random/boot_id").read_text(), os.stat("/dev/shm").st_dev, namespaces)
    except OSError:
        return os.uname().nodename
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
