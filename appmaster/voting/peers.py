"""What a master believes about the other clouds.

Beliefs come from signed beacons, which any peer may relay, so a cut link is not taken for a lost
cloud. They affect cost and never correctness: a wrong suspicion only adds replicas.
"""

from dataclasses import dataclass

from google.protobuf.message import DecodeError

from newt_yarn.protocol.voting_pb2 import Beacon, Signed
from newt_yarn.voting.keys import BEACON, Keyring
from newt_yarn.voting.ledger import Forged

SILENCE_S = 8.0

_BEACON_LIMIT_BYTES = 8 << 10


@dataclass
class Peer:
    suspect_at: float
    signed: Signed | None = None
    beacon: Beacon | None = None
    heard: bool = False
    """Whether its beacon is a sign of life in this launch, and not only an address."""


class Peers:
    def __init__(self, me: int, clouds: int, keyring: Keyring, launch: int, suspect_at: float) -> None:
        self.known = {cloud: Peer(suspect_at) for cloud in range(clouds) if cloud != me}
        self._keyring = keyring
        self._launch = launch

    def hear(self, signed: Signed, now: float, *, alive: bool = True) -> bool:
        """Whether this is the newest beacon of its cloud."""
        peer = self.known.get(signed.cloud)
        if peer is None or (signed == peer.signed and (peer.heard or not alive)):
            return False
        try:
            beacon = Beacon.FromString(signed.body[:_BEACON_LIMIT_BYTES])
        except DecodeError:
            raise Forged("a beacon that cannot be read") from None
        if peer.beacon and signed != peer.signed and _age(beacon) <= _age(peer.beacon):
            return False
        if len(signed.body) > _BEACON_LIMIT_BYTES or not self._keyring.is_genuine(BEACON, signed):
            raise Forged("a beacon with a wrong signature")
        # A copy, without any padding that a relay added.
        peer.signed, peer.beacon = Signed(cloud=signed.cloud, body=signed.body, signature=signed.signature), beacon
        peer.heard = alive and beacon.launch == self._launch
        if peer.heard:
            peer.suspect_at = now + SILENCE_S
        return True

    def presume_absent(self, cloud: int, now: float) -> None:
        """The client could not reach it, so there is no point in waiting for its first word."""
        if (peer := self.known.get(cloud)) and not peer.heard:
            peer.suspect_at = min(peer.suspect_at, now)

    def silent(self, now: float) -> set[int]:
        return {cloud for cloud, peer in self.known.items() if now >= peer.suspect_at}

    def saying(self, state: "Beacon.State") -> set[int]:
        return {
            cloud for cloud, peer in self.known.items() if peer.heard and peer.beacon and peer.beacon.state == state
        }

    def explain(self, cloud: int) -> str:
        beacon = self.known[cloud].beacon
        if beacon and beacon.reason:
            return f"cloud {cloud} gave up: {beacon.reason}"
        return f"cloud {cloud} " + ("has ended" if cloud in self.saying(Beacon.DONE) else "is silent")


def _age(beacon: Beacon) -> tuple[int, int]:
    return beacon.incarnation, beacon.counter
