"""Voted BSP on real YARN clusters, with a bit flipped in one of them."""

import numpy as np
import pytest

import newt_yarn as newt
from tests.processes.test_voted_bsp import assert_undisturbed
from tests.support import shared_data
from tests.voted_programs import Flipped, FlippedMedoids, FlippedSolve


def bits(result):
    return [np.asarray(value).tobytes() for value in result.values], result.report["result"]


@pytest.mark.parametrize(
    ("kind", "data", "arguments", "every"),
    [(FlippedSolve, "matrices/nos4.mtx", (), 60), (FlippedMedoids, "points/iris.csv", (3,), 8)],
)
def test_three_clusters_return_the_undisturbed_bits(three_clouds, tmp_path, kind, data, arguments, every):
    def run(mark, **options):
        program = kind(shared_data(data), *arguments)
        program.mark = str(tmp_path / mark)
        return newt.run(program, input=shared_data(data), **options)

    (tmp_path / "spent").touch()
    calm = bits(run("spent", inline=True))
    assert bits(run("unvoted", inline=True)) != calm
    voted = run("voted", on=three_clouds.on, checkpoint_every=every, spares=0, vote_timeout=120)
    assert bits(voted) == calm
    assert [lost["cloud"] for lost in voted.report["lost_votes"]] == [0]


def test_replicas_within_one_cluster_keep_to_their_own_nodes(yarn, tmp_path):
    handle = newt.submit(Flipped(tmp_path), on=yarn.on, faults=1, checkpoint_every=5, spares=0)
    assert_undisturbed(handle.result())
    certified = handle.certified()
    assert certified.fields()["disputes"] == 1
    for certificate in certified.course.certified.values():
        first, second = ({line.split()[1] for line in one.vote.detail.splitlines()} for one in certificate.ballots)
        assert first.isdisjoint(second)
