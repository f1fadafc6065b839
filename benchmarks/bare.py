"""The transports with nothing on top: python -m benchmarks.bare mpi | grpc RANK FOLDER. Each prints JSON."""

import json
import os
import queue
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

BULK_BYTES = 64 << 20


def seconds_each(action: Callable[[], object], times: int, rounds: int = 9) -> float:
    found = []
    for _ in range(rounds):
        began = time.perf_counter()
        for _ in range(times):
            action()
        found.append((time.perf_counter() - began) / times)
    return median(found)


def mpi() -> None:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    peer, sent, received = 1 - world.rank, np.ones(BULK_BYTES, np.uint8), np.ones(BULK_BYTES, np.uint8)
    exchange = seconds_each(lambda: world.alltoall([1.5, 2.5]), 20_000)
    bulk = seconds_each(lambda: world.Sendrecv(sent, peer, recvbuf=received, source=peer), 5)
    if world.rank == 0:
        print(json.dumps({"exchange": exchange, "bulk": bulk}))


def grpc_tls(rank: int, folder: Path) -> None:
    """Each rank reads a server stream from its peer on its main thread."""
    from newt_yarn.protocol import tls
    from newt_yarn.protocol.tls import grpc

    credentials = tls.Credentials((folder / "key.pem").read_bytes())
    outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    method = grpc.unary_stream_rpc_method_handler(lambda *_: iter(outbox.get, None))
    server = grpc.server(ThreadPoolExecutor(1), [tls.handler("/Bare/Link", method)], options=tls.SERVER_OPTIONS)
    (folder / f"draft-{rank}").write_text(tls.listen(server, credentials, "127.0.0.1", None))
    server.start()
    (folder / f"draft-{rank}").rename(folder / f"address-{rank}")
    while not (theirs := folder / f"address-{1 - rank}").exists():
        time.sleep(0.01)
    options = (*tls.channel_options(20), ("SingleThreadedUnaryStream", 1))
    channel = grpc.secure_channel(theirs.read_text(), credentials.for_channel(), options)
    inbox: Any = channel.unary_stream("/Bare/Link")(b"")
    chunk = bytes(1 << 20)

    def exchange(data: bytes, count: int) -> None:
        for _ in range(count):
            outbox.put(data)
        for _ in range(count):
            next(inbox)

    small = seconds_each(lambda: exchange(b"12345678", 1), 2000)
    bulk = seconds_each(lambda: exchange(chunk, BULK_BYTES // len(chunk)), 1)
    print(json.dumps({"exchange": small, "bulk": bulk}), flush=True)
    time.sleep(0.3)
    os._exit(0)


if __name__ == "__main__":
    mpi() if sys.argv[1] == "mpi" else grpc_tls(int(sys.argv[2]), Path(sys.argv[3]))
