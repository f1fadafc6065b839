"""What a master tells a peer that listens to it.

Invariants:

- The peer is offered all that the ledger has accepted, in order, but for what this incarnation of it sent.
- Whoever hears that a cloud is done has been sent every vote that led to it.
"""

from newt_yarn.protocol.voting_pb2 import Beacon, Bundle, GossipRequest, News
from newt_yarn.voting.ledger import bundle_of

from .voter import Voter

NEWS_BUNDLES = 256

_NEWS_BYTES = 1 << 20


class Feed:
    """One stream to one peer. The beacon in its request must have been heard first."""

    def __init__(self, voter: Voter, cloud: int, request: GossipRequest) -> None:
        self._voter = voter
        self._cloud = cloud
        self._listener = cloud, (voter.peers.known[cloud].beacon or Beacon()).incarnation
        self._seen = min(request.seen, len(voter.ledger.log)) if request.incarnation == voter.seat.incarnation else 0
        self._sent: dict[int, object] = {}

    def next(self) -> News | None:
        """None when the peer has been told everything, until the next Share."""
        voter, log = self._voter, self._voter.ledger.log
        bundles: list[Bundle] = []
        beacons, size = [], 0
        while self._seen < len(log) and len(bundles) < NEWS_BUNDLES and size < _NEWS_BYTES:
            ballots, origin = log[self._seen]
            self._seen += 1
            if origin != self._listener:
                bundles.append(bundle_of(ballots))
                size += bundles[-1].ByteSize()
        relayed = [(peer.signed, peer.beacon) for peer in voter.peers.known.values() if peer.heard]
        for signed, beacon in [(voter.signed_beacon, voter.beacon), *relayed]:
            if not signed or not beacon or signed.cloud == self._cloud or self._sent.get(signed.cloud) is signed:
                continue
            if self._seen == len(log) or beacon.state != Beacon.DONE:
                beacons.append(signed)
                self._sent[signed.cloud] = signed
        if not bundles and not beacons:
            return None
        return News(beacons=beacons, bundles=bundles, incarnation=voter.seat.incarnation, seen=self._seen)
