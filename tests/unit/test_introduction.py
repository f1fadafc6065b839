"""Masters whose specs were submitted by hand wait for the client that introduces them."""

import pytest

from newt_yarn.appmaster.voting.voter import Introduced, Seat, Voter
from newt_yarn.voting import keys
from newt_yarn.voting.course import phases_of
from newt_yarn.voting.ledger import Ledger
from newt_yarn.voting.manifest import Cloud
from newt_yarn.voting.quorum import Quorum


def gives_up_at(introduced_within_s, introduced_at):
    """When a master gives up whose peers never answer, with a vote timeout of 30 s."""
    pairs = [keys.new_key() for _ in range(3)]
    keyring = keys.Keyring(b"job", [Cloud("any", public, b"") for _, public in pairs], (0, pairs[0][0]))
    seat = Seat(0, 1, 1, keyring, 30.0, introduced_within_s=introduced_within_s)
    voter = Voter(seat, phases_of([("map", 1)]), Ledger(Quorum.of(3, 1), keyring, 1, 1), lambda task: None, [], 0.0)
    voter.begin()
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
