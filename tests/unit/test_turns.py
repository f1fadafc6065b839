from newt_yarn.appmaster.voting.turns import Turns
from tests.votes import Federation

TIMEOUT_S = 10


class Views(Federation):
    """Every master's view of task 0, when all have seen the same votes."""

    def __init__(self, t, f):
        super().__init__(t, f)
        self.turns = [Turns(self.quorum, cloud, 1, TIMEOUT_S, 0) for cloud in range(self.quorum.clouds)]

    def owed(self, now=0, out=()):
        for turns in self.turns:
            turns.review(0, self.ledger.ballots(0, b""), out, now)
        return [turns.owed[0] for turns in self.turns]


def test_the_active_clouds_share_f_plus_1_replicas():
    assert Views(1, 1).owed() == [1, 1, 0]
    assert Views(2, 3).owed() == [2, 1, 1, 0, 0]
    assert Views(0, 2).owed() == [3]


def test_each_dispute_adds_one_replica_standbys_first():
    views = Views(1, 1)
    views.vote(0, "a")
    views.vote(1, "b")
    assert views.owed() == [0, 0, 1]
    views.vote(2, "c")
    assert views.owed() == [1, 0, 0]


def test_a_standby_takes_the_turn_of_a_cloud_that_is_out():
    assert Views(1, 1).owed(out={0}) == [0, 1, 1]


def test_an_outage_and_a_corruption_lead_to_voting_again():
    views = Views(1, 1)
    views.vote(1, "wrong")
    views.vote(2)
    assert views.owed(out={0}) == [0, 1, 0]


def test_the_wait_runs_from_the_first_vote_and_doubles():
    views = Views(2, 2)
    assert views.owed(now=100) == [1, 1, 1, 0, 0]
    views.vote(0)
    views.vote(1)
    assert [views.owed(now)[3:] for now in (100, 109, 110, 129, 130)] == [[0, 0], [0, 0], [1, 0], [1, 0], [1, 1]]


def test_a_voter_cannot_claim_a_longer_task_than_the_job_has_run():
    views = Views(1, 1)
    views.vote(0, seconds=1e30)
    views.owed(now=5)
    assert [list(views.turns[2].overdue(now)) for now in (29, 30)] == [[], [0]]


def test_a_shorter_claim_brings_a_deadline_closer():
    views = Views(2, 2)
    views.vote(0, seconds=1e30)
    views.owed(now=1000)
    views.vote(1, seconds=1)
    assert views.owed(now=1001)[3] == 0
    assert views.owed(now=1001 + TIMEOUT_S + 3)[3] == 1


def test_leaving_and_coming_back_does_not_put_off_a_deadline():
    views = Views(1, 1)
    views.vote(0)
    for now in range(TIMEOUT_S):
        views.owed(now, out={1} if now % 2 else ())
    assert views.owed(TIMEOUT_S)[2] == 1


def test_a_task_is_blocked_without_enough_clouds_and_exhausted_without_attempts():
    views = Views(1, 1)
    views.vote(0)
    assert views.owed(out={1, 2}) == [0, 0, 0]
    assert (views.turns[0].blocked, views.turns[0].exhausted) == ({0}, set())
    for number, cloud in enumerate(views.quorum.turns[1:]):
        views.vote(cloud, f"lie {number}")
    views.owed()
    assert views.turns[0].exhausted == {0}
