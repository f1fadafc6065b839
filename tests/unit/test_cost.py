import pytest

from newt_yarn import report
from newt_yarn.voting import cost

PAST = {"job_dir": "/jobs/one", "workers": 2, "seconds": {"startup": 1}}


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(cost.os, "sched_getaffinity", lambda _: range(4))


def test_start_up_grows_only_where_workers_share_this_machines_cores():
    local = PAST | {"t": 0, "f": 0, "local": True}
    assert [cost.startup_seconds(local, workers) for workers in (1, 4, 8)] == [1, 1, 2]
    assert cost.startup_seconds(local | {"t": 1, "f": 1}, 8) == 4
    assert cost.startup_seconds(report.completed(local | {"local": False}), 8) == 1


@pytest.mark.parametrize(("fields", "seconds"), [({}, 2), ({"clouds": [{}] * 3}, 4), ({"job_dir": "hdfs://a/b"}, 1)])
def test_a_report_that_states_neither_its_quorum_nor_its_place(fields, seconds):
    assert cost.startup_seconds(report.completed(PAST | fields), 8) == seconds
