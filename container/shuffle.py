"""Map outputs on a container's own disk, and the agent's server for them.

An output lies in `outputs/ROOT/`. `partitions` holds its partitions end to end. `index` holds, little-endian,
their number (8 bytes), each one's offset and then the end (8 bytes each), and the Merkle tree.
"""

import itertools
import os
import shutil
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from newt_yarn.clusters.config import Cluster
from newt_yarn.mapreduce import merkle
from newt_yarn.mapreduce.outcomes import Stored
from newt_yarn.protocol import FETCH, tls
from newt_yarn.protocol.control_pb2 import Chunk, FetchRequest, Slice
from newt_yarn.protocol.tls import grpc

CHUNK_BYTES = 1 << 20


class Partition(NamedTuple):
    path: Path
    offset: int
    length: int
    proof: bytes

    def read(self) -> Iterator[bytes]:
        with open(self.path, "rb", buffering=0) as file:
            for start in range(0, self.length, CHUNK_BYTES):
                yield os.pread(file.fileno(), min(CHUNK_BYTES, self.length - start), self.offset + start)


def keep(scratch: Path, folder: Path, partitions: Sequence[Stored]) -> bytes:
    """Files the output that a map has left in `folder`, and gives its root."""
    nodes = merkle.tree([partition.sha256 for partition in partitions])
    offsets = [0, *itertools.accumulate(partition.length for partition in partitions)]
    (folder / "index").write_bytes(struct.pack(f"<{1 + len(offsets)}Q", len(partitions), *offsets) + b"".join(nodes))
    target = scratch / "outputs" / nodes[1].hex()
    target.mkdir(parents=True, exist_ok=True)
    for name in ("partitions", "index"):
        os.replace(folder / name, target / name)
    shutil.rmtree(folder)
    return nodes[1]


def find(scratch: Path, root: bytes, partition: int) -> Partition:
    """Raises OSError if it is not here."""
    folder = scratch / "outputs" / root.hex()
    with open(folder / "index", "rb", buffering=0) as file:
        index = file.fileno()
        count = int.from_bytes(os.pread(index, 8, 0), "little")
        bounds = os.pread(index, 16, 8 + 8 * partition)
        if not partition < count < 1 << 32 or len(bounds) < 16:
            raise FileNotFoundError(f"{folder} has no partition {partition}")
        tree, size = 8 * (count + 2), merkle.DIGEST_BYTES
        proof = merkle.proof(lambda node: os.pread(index, size, tree + node * size), count, partition)
    start, stop = struct.unpack("<2Q", bounds)
    if not start <= stop <= (folder / "partitions").stat().st_size:
        raise FileNotFoundError(f"{folder} has been cut short")
    return Partition(folder / "partitions", start, stop - start, proof)


class MapOutputServer:
    """It is in the agent, so it answers while user code holds the GIL, and outlives a crashed worker."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    async def start(self, credentials: tls.Credentials, cluster: Cluster | None) -> str:
        method: Any = grpc.unary_stream_rpc_method_handler
        handler = tls.handler(FETCH, method(self._serve, FetchRequest.FromString, Chunk.SerializeToString))
        self._server = grpc.aio.server(handlers=[handler], options=tls.SERVER_OPTIONS)
        ip = tls.own_address(cluster)
        address = tls.listen(self._server, credentials, ip, cluster.ports if cluster else None)
        await self._server.start()
        return address

    async def _serve(self, request: FetchRequest, context: Any) -> None:
        chunk, size = Chunk(), 0
        try:
            for piece in self._slices(request):
                chunk.slices.append(piece)
                if (size := size + len(piece.data) + len(piece.proof) + 16) >= CHUNK_BYTES:
                    await context.write(chunk)
                    chunk, size = Chunk(), 0
        except OSError as error:
            await context.write(chunk)
            await context.abort(grpc.StatusCode.NOT_FOUND, f"it has lost an output: {error.strerror or error}")
        await context.write(chunk)

    def _slices(self, request: FetchRequest) -> Iterator[Slice]:
        for root in request.roots:
            found = find(self._scratch, root, request.partition)
            yield from (Slice(data=data) for data in found.read())
            yield Slice(end=True, proof=found.proof)
