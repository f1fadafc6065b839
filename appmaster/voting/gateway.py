"""A cloud's gateway: its links to the other clouds' masters.

Each gateway pulls from every peer all that the peer has accepted, so a vote reaches every cloud that
any chain of links reaches, and a peer can send no faster than this one reads. Data takes the direct
link while that is healthy, and otherwise goes through a third cloud.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from newt_yarn.clusters.config import Cluster
from newt_yarn.protocol import FETCH, GOSSIP, tls
from newt_yarn.protocol.control_pb2 import Chunk, FetchRequest
from newt_yarn.protocol.tls import grpc
from newt_yarn.protocol.voting_pb2 import GossipRequest, News
from newt_yarn.voting.manifest import Cloud

from ..events import Event
from .gossip import NEWS_BUNDLES, Feed
from .voter import Heard, Listening, Voter

_SILENCE_S = 10.0
_STALE_S = 3.0
_CHUNK_WAIT_S = 10.0
_SLOWEST_BYTES_S = 50_000
_AVOID_S = 30.0
_SHUN_S = 5.0
_CALLS_PER_PEER = 64
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}")

LocalFetch = Callable[[FetchRequest], AsyncIterator[Chunk]]


class Unavailable(Exception):
    """Data could not be had from where it was sought."""


@dataclass
class _Link:
    address: str = ""
    channel: Any = None
    puller: "asyncio.Task[None] | None" = None
    incarnation: int = 0
    seen: int = 0
    fresh_at: float = 0.0
    """When it last brought the peer's newest beacon before any other link had."""
    avoid_until: float = 0.0
    shunned_until: float = 0.0
    calls: int = 0


class Gateway:
    def __init__(
        self,
        voter: Voter,
        clouds: list[Cloud],
        credentials: tls.Credentials,
        dispatch: Callable[[Event], None],
        fetch_here: LocalFetch | None,
    ) -> None:
        """Without `fetch_here`, no data leaves or crosses this cloud."""
        self.traffic = {"digest_bytes": 0, "beacon_bytes": 0, "repair_bytes": 0, "relayed_bytes": 0}
        self.routes: dict[int, str] = {}
        """Addresses to dial instead of those that peers announce."""
        self._voter = voter
        self._me = voter.seat.cloud
        self._clouds = clouds
        self._credentials = credentials
        self._dispatch = dispatch
        self._fetch_here = fetch_here
        self._links = {cloud: _Link() for cloud in voter.peers.known}
        self._changed = asyncio.Event()

    async def start(self, ip: str, cluster: Cluster | None) -> None:
        gossip: Any = grpc.unary_stream_rpc_method_handler(
            self._serve_news, GossipRequest.FromString, News.SerializeToString
        )
        fetch: Any = grpc.unary_stream_rpc_method_handler(
            self._serve_data, FetchRequest.FromString, Chunk.SerializeToString
        )
        handlers = [tls.handler(GOSSIP, gossip), tls.handler(FETCH, fetch)]
        self._server = grpc.aio.server(handlers=handlers, options=tls.SERVER_OPTIONS)
        peers = self._credentials.trusting(*(self._clouds[cloud].certificate for cloud in self._links))
        address = tls.listen(self._server, peers, ip, cluster.ports if cluster else None)
        await self._server.start()
        self._dispatch(Listening(cluster.advertised(address) if cluster else address))

    def share(self) -> None:
        """Wakes the streams to peers, and dials those whose address has changed."""
        self._changed.set()
        self._changed = asyncio.Event()
        for cloud, link in self._links.items():
            beacon = self._voter.peers.known[cloud].beacon
            address = self.routes.get(cloud) or (beacon.address if beacon else "")
            if address != link.address and self._voter.signed_beacon and _ADDRESS.fullmatch(address):
                if link.puller:
                    link.puller.cancel()
                credentials = self._credentials.trusting(self._clouds[cloud].certificate).for_channel()
                options = (*tls.channel_options(_SILENCE_S), ("grpc.max_reconnect_backoff_ms", 2000))
                link.address, link.channel = address, grpc.aio.secure_channel(address, credentials, options)
                link.puller = asyncio.create_task(self._pull(cloud, link))

    def shun(self, cloud: int) -> None:
        if link := self._links.get(cloud):
            link.shunned_until = time.monotonic() + _SHUN_S

    def health(self) -> dict[str, str]:
        return {self._clouds[cloud].name: "up" if self._is_healthy(cloud) else "down" for cloud in self._links}

    async def fetch(self, request: FetchRequest) -> AsyncIterator[Chunk]:
        """Data from another cloud, by the best route that answers. Whoever asked must check it."""
        routes = [cloud for cloud, link in self._links.items() if link.channel]
        routes.sort(key=lambda cloud: (not self._is_healthy(cloud), cloud != request.cloud))
        for route in routes:
            begun = False
            try:
                async for chunk in self._call(route, request):
                    begun = True
                    self.traffic["repair_bytes"] += chunk.ByteSize()
                    yield chunk
                return
            except (grpc.RpcError, TimeoutError) as error:
                refused = isinstance(error, grpc.aio.AioRpcError) and error.code() == grpc.StatusCode.NOT_FOUND
                if refused and route == request.cloud:
                    break
                if not refused:
                    self._links[route].avoid_until = time.monotonic() + _AVOID_S
                if begun:
                    break
        raise Unavailable(f"cloud {request.cloud} did not send it")

    def _is_healthy(self, cloud: int) -> bool:
        link, now = self._links[cloud], time.monotonic()
        return now - link.fresh_at < _STALE_S and now > link.avoid_until

    async def _call(self, route: int, request: FetchRequest) -> AsyncIterator[Chunk]:
        call = self._links[route].channel.unary_stream(FETCH, FetchRequest.SerializeToString, Chunk.FromString)(request)
        clock, patience_s = time.monotonic, _CHUNK_WAIT_S
        try:
            while True:  # data earns time, so a peer that trickles runs out of it
                began = clock()
                if not (chunk := await asyncio.wait_for(call.read(), patience_s)):
                    return
                earned_s = sum(len(piece.data) + 64 * piece.end for piece in chunk.slices) / _SLOWEST_BYTES_S
                patience_s = min(_CHUNK_WAIT_S, patience_s - (clock() - began) + earned_s)
                yield chunk
        finally:
            call.cancel()

    async def _pull(self, cloud: int, link: _Link) -> None:
        method = link.channel.unary_stream(GOSSIP, GossipRequest.SerializeToString, News.FromString)
        while True:
            call = method(GossipRequest(beacon=self._voter.signed_beacon, incarnation=link.incarnation, seen=link.seen))
            try:
                async for news in call:
                    began = time.monotonic()
                    self._take(cloud, link, news)
                    if link.shunned_until > began:
                        break
                    link.incarnation, link.seen = news.incarnation, news.seen
                    await asyncio.sleep(time.monotonic() - began)  # no peer gets more than half of this master's time
            except grpc.RpcError:
                pass
            finally:
                call.cancel()
            await asyncio.sleep(max(0.2, link.shunned_until - time.monotonic()))

    def _take(self, cloud: int, link: _Link, news: News) -> None:
        if news is None or len(news.bundles) > NEWS_BUNDLES:  # None: it could not be parsed
            self.shun(cloud)
            return
        self._dispatch(Heard((cloud, news.incarnation), news.beacons, news.bundles))
        if self._voter.peers.known[cloud].signed in news.beacons:
            link.fresh_at = time.monotonic()

    def _caller(self, context: Any) -> int:
        (presented,) = context.auth_context()["x509_pem_cert"]
        return next(cloud for cloud in self._links if self._clouds[cloud].certificate.split() == presented.split())

    async def _admit(self, context: Any) -> int:
        cloud = self._caller(context)
        link = self._links[cloud]
        if link.calls >= _CALLS_PER_PEER or link.shunned_until > time.monotonic():
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "not now")
        link.calls += 1
        context.add_done_callback(lambda _: setattr(link, "calls", link.calls - 1))
        return cloud

    async def _serve_news(self, request: GossipRequest, context: Any) -> None:
        cloud, voter = await self._admit(context), self._voter
        self._dispatch(Heard((cloud, 0), [request.beacon]))
        feed = Feed(voter, cloud, request)
        while True:
            while news := feed.next():
                size = sum(bundle.ByteSize() for bundle in news.bundles)
                self.traffic["digest_bytes"] += size
                self.traffic["beacon_bytes"] += news.ByteSize() - size
                await context.write(news)
            await self._changed.wait()

    async def _serve_data(self, request: FetchRequest, context: Any) -> None:
        caller = await self._admit(context)
        relaying = request.cloud != self._me
        with suppress(Unavailable, grpc.RpcError, TimeoutError):
            if self._fetch_here and not relaying:
                async for chunk in self._fetch_here(request):
                    await context.write(chunk)
                return
            if self._fetch_here and request.cloud != caller and self._links.get(request.cloud, _Link()).channel:
                async for chunk in self._call(request.cloud, request):
                    self.traffic["relayed_bytes"] += chunk.ByteSize()
                    await context.write(chunk)
                return
        await context.abort(grpc.StatusCode.NOT_FOUND, "it is not to be had here")
