import pytest

from newt_yarn.appmaster.voting.voter import Heard, Seat, Voter
from newt_yarn.errors import UndecidedError
from newt_yarn.protocol.voting_pb2 import Bundle, Outcome, Signed
from newt_yarn.voting import disputes
from newt_yarn.voting.course import Course, phases_of
from newt_yarn.voting.ledger import VOTE_LIMIT_BYTES, Forged, Ledger, bundle_of
from tests.votes import Federation, outcome


@pytest.fixture
def three():
    return Federation(1, 1)


def test_two_clouds_that_agree_make_a_certificate(three):
    three.vote(0)
    three.vote(0, host="b")
    three.vote(1, "wrong")
    three.vote(1, task=1)
    three.vote(1, input=b"other")
    assert three.ledger.certificate(0, b"") is None
    three.vote(2)
    certificate = three.ledger.certificate(0, b"")
    assert certificate.outcome == outcome("right")
    assert [ballot.signed.cloud for ballot in certificate.ballots] == [0, 2]


def test_a_repeated_vote_is_no_news(three):
    assert [three.vote(1), three.vote(1)] == [0, None]
    assert len(three.ledger.log) == 1


FORGERIES = {
    "another cloud's name": lambda f: [Signed(cloud=2, body=f.signed(1).body, signature=f.signed(1).signature)],
    "another job": lambda f: [f.signed(1, job_id=b"other")],
    "no such cloud": lambda f: [Signed(cloud=3, body=f.signed(1).body)],
    "no such task": lambda f: [f.signed(1, task=2)],
    "too large": lambda f: [f.signed(1, detail="x" * VOTE_LIMIT_BYTES)],
    "an unreadable outcome": lambda f: [f.signed(1, outcome=b"\xff")],
    "no votes": lambda f: [],
    "too many votes": lambda f: [f.signed(cloud) for cloud in range(3)],
    "a certificate of one cloud": lambda f: [f.signed(1), f.signed(1, host="b")],
    "a certificate that disagrees": lambda f: [f.signed(1), f.signed(2, "wrong")],
    "a certificate that is half genuine": lambda f: [f.signed(1), f.signed(2, job_id=b"other")],
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forgery_is_refused_and_leaves_no_trace(three, forgery):
    with pytest.raises(Forged):
        three.ledger.admit(Bundle(votes=FORGERIES[forgery](three)))
    assert not three.ledger.log
    assert not three.ledger.ballots(0, b"")


def test_a_flood_is_bounded_and_cannot_crowd_out_a_certificate(three):
    for attempt in range(20):
        three.vote(1, f"lie {attempt}")
        three.vote(1, f"lie {attempt}", launch=2 + attempt)
    assert len(three.ledger.ballots(0, b"")) == three.quorum.attempts
    assert three.vote(1) is None
    assert three.ledger.admit(Bundle(votes=[three.signed(1), three.signed(2)])) == 0
    assert three.ledger.certificate(0, b"").outcome == outcome("right")


def large(number):
    return Outcome(root=b"%d" % number, counters="x" * 60_000).SerializeToString()


def test_large_votes_that_nobody_seconds_are_kept_only_up_to_a_limit():
    three = Federation(1, 1, tasks=1000)
    kept = [task for task in range(1000) if three.vote(1, task=task, outcome=large(task)) is not None]
    assert 30 << 20 < len(kept) * 60_000 < 33 << 20
    assert three.vote(1, task=999) == 999
    three.vote(2, task=998, outcome=large(998))
    assert three.vote(1, task=998, outcome=large(998)) == 998
    assert three.vote(1, task=997, outcome=large(997)) is None
    three.vote(2, task=0, outcome=large(0))
    assert three.vote(1, task=997, outcome=large(997)) == 997


def test_in_a_large_job_only_an_error_has_room_for_details():
    three = Federation(1, 1, tasks=100_000)
    with pytest.raises(Forged, match="padded"):
        three.vote(1, detail="x" * 1000)
    assert three.vote(1, host="x" * 260, input=bytes(32)) == 0
    assert three.vote(1, outcome=Outcome(error="ProgramError").SerializeToString(), detail="x" * 16_000) == 0


def test_the_log_rebuilds_the_ledger(three):
    for cloud, said in enumerate(["right", "wrong", "right"]):
        three.vote(cloud, said)
    copy = Ledger(three.quorum, three.keyring(1), 2, 1)
    for ballots, _ in three.ledger.log:
        copy.admit(bundle_of(ballots))
    assert copy.ballots(0, b"") == three.ledger.ballots(0, b"")
    assert copy.certificate(0, b"") == three.ledger.certificate(0, b"")


def test_two_certified_outcomes_stop_the_job(three):
    voter = Voter(Seat(0, 1, 1, three.keyring(0), 10), phases_of([("map", 2)]), three.ledger, id, [], 1.0)
    voter.begin()
    bundles = [Bundle(votes=[three.signed(1, said), three.signed(2, said)]) for said in ("right", "wrong")]
    voter.react(Heard((1, 1), bundles=bundles), 1.0)
    assert three.ledger.certificate(0, b"").outcome == outcome("right")
    assert isinstance(voter.failure(), UndecidedError)
    assert "two certified outcomes" in str(voter.failure())


def test_without_voting_the_last_outcome_holds():
    plain = Federation(0, 0)
    for attempt, said in enumerate("aba"):
        plain.vote(0, said, attempt=attempt)
        assert plain.ledger.certificate(0, b"").outcome == outcome(said)
    assert not plain.ledger.conflict


@pytest.mark.parametrize(("first", "told"), [("truth", "truth"), ("lie", "In cloud 0: lie\nIn cloud 1: truth")])
def test_a_traceback_is_attributed_unless_all_tell_the_same(three, first, told):
    for cloud, detail in enumerate([first, "truth"]):
        three.vote(cloud, outcome=Outcome(error="ProgramError").SerializeToString(), detail=detail)
    course = Course(phases_of([("map", 2)]), three.ledger)
    course.begin()
    assert str(disputes.certified_error(course)) == told
