import itertools
from collections import Counter

import pytest

from newt_yarn.errors import InputError
from newt_yarn.voting.quorum import Quorum

QUORUMS = [Quorum(t, f) for t in range(4) for f in range(t, 9)]


def voters(*hosts_of_cloud):
    return [(cloud, f"host {host}") for cloud, hosts in enumerate(hosts_of_cloud) for host in range(hosts)]


def test_f_defaults_to_t():
    assert [Quorum.of(clouds, None) for clouds in (1, 3, 5)] == [Quorum(0, 0), Quorum(1, 1), Quorum(2, 2)]


@pytest.mark.parametrize(("clouds", "faults", "complaint"), [(2, None, "odd number"), (5, 1, "too few")])
def test_an_impossible_quorum_is_refused(clouds, faults, complaint):
    with pytest.raises(InputError, match=complaint):
        Quorum.of(clouds, faults)


def test_the_cap_alone_fails_at_t_2_f_3():
    quorum, two_faulty_clouds = Quorum(2, 3), voters(2, 2)
    assert sum(quorum.counted(two_faulty_clouds).values()) == quorum.f + 1
    assert quorum.missing(two_faulty_clouds) == 1
    assert quorum.missing(voters(2, 1, 1)) == 0


def test_a_host_counts_once():
    assert Quorum(0, 1).missing([(0, "a"), (0, "a")]) == 1


def test_neither_t_clouds_nor_f_hosts_make_a_certificate():
    for quorum in QUORUMS:
        assert quorum.missing(voters(*[20] * quorum.t))
        for clouds in itertools.combinations_with_replacement(range(quorum.clouds), quorum.f):
            assert quorum.missing((cloud, str(host)) for host, cloud in enumerate(clouds))


def test_any_t_plus_1_clouds_can_make_a_certificate():
    for quorum in QUORUMS:
        assert quorum.missing(voters(*[quorum.cap] * (quorum.t + 1))) == 0


def test_the_first_turns_are_the_active_clouds_shares_and_just_suffice():
    for quorum in QUORUMS:
        shares = [quorum.share(cloud) for cloud in range(quorum.clouds)]
        assert Counter(quorum.turns[: quorum.f + 1]) == Counter(dict(enumerate(shares)))
        assert shares[quorum.t + 1 :] == [0] * quorum.t
        assert quorum.missing(voters(*shares)) == 0


def test_standbys_come_next_and_every_cloud_gets_all_of_its_attempts():
    for quorum in QUORUMS:
        assert quorum.turns[quorum.f + 1 :][: quorum.t] == list(range(quorum.t + 1, quorum.clouds))
        assert Counter(quorum.turns) == dict.fromkeys(range(quorum.clouds), quorum.attempts)
