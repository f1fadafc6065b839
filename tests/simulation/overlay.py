"""The links between clouds, as in appmaster/voting/gateway.py: each master pulls a stream from every peer.

A stream keeps its order. A cut breaks it and loses what was on its way, and the next one repeats whatever
was not acknowledged. Votes still arrive twice and out of order, since they come by several routes.
"""

from google.protobuf.message import DecodeError

from newt_yarn.appmaster.voting.voter import Heard, Introduced
from newt_yarn.protocol.voting_pb2 import GossipRequest, Vote
from tests.simulation.world import Stream, require, short

_REDIAL_S = 1.5
_SHUN_S = 5.0


class Overlay:
    def __init__(self, job):
        self.gateways = {}
        """By address."""
        self._job = job
        self._cut_until = {}
        self._introduced = {}

    def cut(self, one, other, seconds):
        self._cut_until[min(one, other), max(one, other)] = self._job.world.now + seconds

    def mend(self):
        self._cut_until.clear()

    def is_up(self, one, other):
        return self._cut_until.get((one, other) if one < other else (other, one), 0.0) <= self._job.world.now

    def dial(self, master, cloud):
        """The gateway at the address that this master has for a cloud, if it answers."""
        beacon = master.voter.peers.known[cloud].beacon
        gateway = self.gateways.get(beacon.address) if beacon else None
        return gateway if gateway and gateway.awake and self.is_up(master.number, cloud) else None

    def reach(self, master, cloud):
        """The gateway from which data of that cloud comes, directly or through an honest third one."""
        if not self._job.options.repair or not master.awake:
            return None
        if direct := self.dial(master, cloud):
            return direct
        thirds = (self.dial(master, one.number) for one in self._job.clouds if one.number not in (master.number, cloud))
        return next(filter(None, (self.dial(third, cloud) for third in thirds if third)), None)

    def announce(self, gateway, signed, delay_s):
        """A client leaves every master's address in every job directory. A master that starts again is in no hurry."""
        self.gateways[gateway.name] = gateway
        self._introduced[gateway.number] = signed
        self._job.world.after(delay_s, self._introduce)

    def _introduce(self):
        for cloud in self._job.clouds:
            if master := cloud.master:
                master.do(master.dispatch, Introduced(list(self._introduced.values())))


class Link:
    """What one master pulls from one peer."""

    def __init__(self, master, cloud):
        self._master = master
        self._cloud = cloud
        self._overlay = master.job.overlay
        self._server = self._feed = None
        self._incarnation = self._seen = 0
        self._quiet_until = 0.0
        self._address = ""
        self._pumping = False

    def maintain(self):
        """Dials, if there is no stream to the peer's present address."""
        master, beacon = self._master, self._master.voter.peers.known[self._cloud].beacon
        if self._feed and self._server.alive and self._server.name == beacon.address:
            return
        self._feed, now = None, master.world.now
        if (
            not beacon
            or not master.voter.signed_beacon
            or (now < self._quiet_until and beacon.address == self._address)
        ):
            return
        self._address, self._quiet_until = beacon.address, now + _REDIAL_S
        if server := self._overlay.dial(master, self._cloud):
            request = GossipRequest(beacon=master.voter.signed_beacon, incarnation=self._incarnation, seen=self._seen)
            self._server, self._stream = server, Stream(master)
            self._feed = server.accept(self, master.number, request)
            self.wake()

    def shun(self):
        self._feed, self._quiet_until = None, self._master.world.now + _SHUN_S

    def wake(self):
        if self._feed and not self._pumping:
            self._pumping = True
            self._master.world.after(0.02, self._pump)

    def flush(self):
        while self._feed and (news := self._feed.next()):
            self._stream.send(self._take, self._feed, news)

    def _pump(self):
        self._pumping = False
        if self._server.awake and self._master.alive:
            self.flush()

    def _take(self, feed, news):
        master = self._master
        if feed is not self._feed:
            return
        if not self._overlay.is_up(master.number, self._cloud):
            self._feed = None
            return
        if news.bundles:
            master.world.record(master, f"hears from cloud {self._cloud}", _Votes(news))
            master.job.weather.stir()
        master.dispatch(Heard((self._cloud, news.incarnation), news.beacons, news.bundles))
        if self._feed and not master.ending:
            for bundle in news.bundles:
                if len(bundle.votes) > 1:
                    vote = Vote.FromString(bundle.votes[0].body)
                    require(master.voter.ledger.certificate(vote.task, vote.input), "a certificate was turned away")
            self._incarnation, self._seen = news.incarnation, news.seen


class _Votes:
    """For the history, which is seldom shown."""

    def __init__(self, news):
        self._news = news

    def __str__(self):
        return "; ".join(" + ".join(map(_vote, bundle.votes)) for bundle in self._news.bundles)


def _vote(signed):
    try:
        vote = Vote.FromString(signed.body)
    except DecodeError:
        return "garbage"
    return f"{vote.host} of {signed.cloud} on task {vote.task}: {short(vote.outcome)}"
