"""What a master makes of the client that introduces it to the others."""

import pytest

from newt_yarn.appmaster.voting.voter import Heard, Introduced, Seat, Shun, Voter
from newt_yarn.protocol.voting_pb2 import Beacon, Signed
from newt_yarn.voting.course import phases_of
from tests.votes import Federation


def voter_of(out, introduced_within_s=0.0):
    federation = Federation(1, 1, tasks=1)
    seat = Seat(0, 1, 1, federation.keyring(0), 30.0, introduced_within_s=introduced_within_s)
    voter = Voter(seat, phases_of([("map", 1)]), federation.ledger, lambda task: None, out, 0.0)
    voter.begin()
    return voter


def gives_up_at(introduced_within_s, introduced_at):
    """When a master gives up whose peers never answer, with a vote timeout of 30 s."""
    voter = voter_of([], introduced_within_s)
    for now in range(2000):
        if now == introduced_at:
            voter.react(Introduced([]), now)
        voter.tick(now, busy=False)
        if voter.failure():
            return now
    return None


@pytest.mark.parametrize(("within_s", "introduced_at", "expected"), [(0, None, 61), (900, None, 901), (900, 400, 431)])
def test_silence_counts_from_the_introduction(within_s, introduced_at, expected):
    assert gives_up_at(within_s, introduced_at) == expected


def test_a_wrongly_signed_beacon_counts_against_its_sender_and_not_the_cloud_that_it_names():
    voter, beacon = voter_of(out := []), Signed(cloud=1, body=Beacon(incarnation=9).SerializeToString())
    voter.react(Introduced([beacon]), 1.0)
    assert (out, voter.peers.known[1].beacon) == ([], None)
    voter.react(Heard((2, 1), [beacon]), 1.0)
    assert [one for one in out if isinstance(one, Shun)] == [Shun(2)]
