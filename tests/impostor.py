"""A Byzantine master: it has a cloud's real keys, and says what a test tells it to."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from newt_yarn.protocol import FETCH, GOSSIP, tls
from newt_yarn.protocol.control_pb2 import Chunk, FetchRequest, Slice
from newt_yarn.protocol.tls import grpc
from newt_yarn.protocol.voting_pb2 import Beacon, Bundle, GossipRequest, News, Outcome, Signed, Vote
from newt_yarn.voting.keys import BEACON, VOTE, Keyring
from newt_yarn.voting.manifest import SignedManifest
from tests.support import until


def gateway_of(handle, cloud):
    _, master = until(lambda: handle.clouds[cloud].place.master(1), "the master's address")
    return Beacon.FromString(Signed.FromString(master.beacon).body).address


class Impostor:
    def __init__(self, handle, cloud, say):
        """`say(impostor, peer)` yields the lists of bundles to send to a peer. Afterwards it only shows life."""
        place = handle.clouds[cloud].place
        signed = SignedManifest.read(place)
        self.clouds = signed.unchecked().clouds
        self.key = (cloud, place.signing_key_file.read())
        self.keyring = Keyring(signed.job_id, self.clouds, self.key)
        self.told = set()
        self.fetches = 0
        self._handle, self._cloud, self._say = handle, cloud, say
        self._counter = itertools.count(1)
        self._credentials = tls.Credentials(place.credentials_file.read())

    def __enter__(self):
        method = grpc.unary_stream_rpc_method_handler
        handlers = [
            tls.handler(GOSSIP, method(self._gossip, GossipRequest.FromString, News.SerializeToString)),
            tls.handler(FETCH, method(self._fetch, FetchRequest.FromString, Chunk.SerializeToString)),
        ]
        self._server = grpc.server(ThreadPoolExecutor(16), handlers, options=tls.SERVER_OPTIONS)
        everyone = self._credentials.trusting(*(cloud.certificate for cloud in self.clouds))
        self._address = tls.listen(self._server, everyone, "127.0.0.1", None)
        self._server.start()
        self._leaving = threading.Event()
        for peer in set(self._handle.clouds) - {self._cloud}:
            address = gateway_of(self._handle, peer)
            with grpc.secure_channel(address, everyone.for_channel(), tls.channel_options(10)) as channel:
                call = channel.unary_stream(GOSSIP, GossipRequest.SerializeToString, News.FromString)
                with suppress(grpc.RpcError):  # it may have been shunned already
                    next(call(GossipRequest(beacon=self._beacon())))
        return self

    def __exit__(self, *_):
        self._leaving.set()
        self._server.stop(0).wait()

    def vote(self, task, lie=b"lie", host="here", keyring=None):
        vote = Vote(task=task, launch=1, incarnation=99, host=host, outcome=Outcome(root=lie).SerializeToString())
        return (keyring or self.keyring).sign(VOTE, vote.SerializeToString())

    def _beacon(self):
        beacon = Beacon(
            launch=1, incarnation=99, counter=next(self._counter), address=self._address, state=Beacon.WORKING
        )
        return self.keyring.sign(BEACON, beacon.SerializeToString())

    def _gossip(self, request, context):
        for bundles in self._say(self, request.beacon.cloud):
            yield News(beacons=[self._beacon()], bundles=[Bundle(votes=votes) for votes in bundles])
            self.told.add(request.beacon.cloud)
        self.told.add(request.beacon.cloud)
        while context.is_active() and not self._leaving.wait(0.5):
            yield News(beacons=[self._beacon()])

    def _fetch(self, request, context):
        self.fetches += 1
        for _ in request.roots or [request.file]:
            yield Chunk(slices=[Slice(data=b"wrong bytes"), Slice(end=True, proof=bytes(64))])
