"""Job directories written by every released format version open, resume and verify."""

import subprocess

import pytest

import newt_yarn as newt
from tests.support import ROOT, newt_json


@pytest.fixture(params=["format-1"])
def stored(request, tmp_path):
    subprocess.run(["tar", "-xf", ROOT / f"tests/formats/{request.param}.tar.xz", "-C", tmp_path], check=True)
    return tmp_path


def test_a_checkpoint_resumes(stored):
    assert newt_json("status", stored / "bsp")["checkpoint_superstep"] == 2
    handle = newt.resume(stored / "bsp")
    result = handle.result()
    assert result.values == [[52, 83, 114], [83, 114, 145]]
    assert list(result.records()) == [(superstep, rank) for superstep in range(1, 6) for rank in range(2)]
    assert "going on from the checkpoint at superstep 2" in handle.logs()


def test_certificates_verify_and_their_results_open(stored):
    for name in ("voted-bsp", "voted-mapreduce"):
        assert newt_json("verify", stored / name)["disputes"] == 0
    voted = newt.resume(stored / "voted-bsp").result()
    assert (voted.values, list(voted.records())) == ([[0, 1, 2], [1, 2, 3]], [1, 1, 2, 2, 3, 3])
    assert dict(newt.resume(stored / "voted-mapreduce").result().records()) == {"a": {3}, "b": {3}, "c": {1}}
