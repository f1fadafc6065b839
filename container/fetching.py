"""Gathers a reducer's partition of every map, and checks each against that map's certified root."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from newt_yarn.mapreduce import merkle
from newt_yarn.protocol import FETCH, tls
from newt_yarn.protocol.control_pb2 import Chunk, FetchRequest, MapSource, Slice
from newt_yarn.protocol.tls import grpc

from . import shuffle

_SILENCE_S = 15
_PARALLEL_FETCHES = 4
_ROOTS_PER_REQUEST = 10_000


class Range(NamedTuple):
    path: Path
    offset: int
    length: int


class Gathered(NamedTuple):
    ranges: dict[int, Range]
    """By map."""
    unavailable: list[int]
    reason: str


class Fetcher:
    def __init__(self, scratch: Path, credentials: tls.Credentials, master: str) -> None:
        self._scratch = scratch
        self._credentials = credentials
        self._master = master
        self._channels: dict[str, grpc.Channel] = {}

    def gather(self, sources: Sequence[MapSource], partition: int, partitions: int, folder: Path) -> Gathered:
        ranges: dict[int, Range] = {}
        elsewhere: dict[tuple[str, int], list[MapSource]] = {}
        for source in sources:
            if found := self._own(source, partition, partitions):
                ranges[source.task] = found
            else:
                elsewhere.setdefault((source.address or self._master, source.cloud), []).append(source)

        def fetch(number: int, holder: tuple[str, int]) -> str:
            return self._fetch(
                holder[0], elsewhere[holder], partition, partitions, folder / f"fetched-{number}", ranges
            )

        with ThreadPoolExecutor(_PARALLEL_FETCHES) as pool:
            reasons = list(pool.map(fetch, range(len(elsewhere)), elsewhere))
        unavailable = [source.task for source in sources if source.task not in ranges]
        return Gathered(ranges, unavailable, next(filter(None, reasons), ""))

    def _own(self, source: MapSource, partition: int, partitions: int) -> Range | None:
        try:
            found, digest = shuffle.find(self._scratch, source.root, partition), hashlib.sha256()
            for data in found.read():
                digest.update(data)
        except OSError:
            return None
        proven = merkle.is_proven(source.root, partitions, partition, digest.digest(), found.proof)
        return Range(*found[:3]) if proven else None

    def _fetch(
        self,
        address: str,
        sources: list[MapSource],
        partition: int,
        partitions: int,
        path: Path,
        ranges: dict[int, Range],
    ) -> str:
        """Adds what arrives whole and right to `ranges`. Gives the reason if something did not."""
        holder = f"cloud {sources[0].cloud}" if address == self._master else address
        reason = ""
        with open(path, "wb") as file:
            try:
                slices = self._slices(address, sources, partition)
                for source in sources:
                    offset, digest = file.tell(), hashlib.sha256()
                    while not (piece := next(slices)).end:
                        data = piece.data
                        digest.update(data)
                        file.write(data)
                        if file.tell() - offset > source.length:
                            return f"{holder} sent more than a map had made"
                    if merkle.is_proven(source.root, partitions, partition, digest.digest(), piece.proof):
                        ranges[source.task] = Range(path, offset, file.tell() - offset)
                    else:
                        reason = f"{holder} sent a partition that does not match its certificate"
            except (grpc.RpcError, StopIteration) as error:
                self._channels.pop(address, None)
                why = error.details() if isinstance(error, grpc.Call) else "it stopped"
                return f"{holder} did not send a map's output: {why}"
        return reason

    def _slices(self, address: str, sources: list[MapSource], partition: int) -> Iterator[Slice]:
        if (channel := self._channels.get(address)) is None:
            options = (*tls.channel_options(_SILENCE_S), ("SingleThreadedUnaryStream", 1))
            channel = self._channels[address] = grpc.secure_channel(address, self._credentials.for_channel(), options)
        method: Any = channel.unary_stream(FETCH, FetchRequest.SerializeToString, Chunk.FromString)
        for start in range(0, len(sources), _ROOTS_PER_REQUEST):
            roots = [source.root for source in sources[start : start + _ROOTS_PER_REQUEST]]
            for chunk in method(FetchRequest(cloud=sources[0].cloud, partition=partition, roots=roots)):
                yield from chunk.slices
