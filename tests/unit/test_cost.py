from newt_yarn.voting import cost


def test_start_up_grows_only_where_workers_share_this_machines_cores(monkeypatch):
    monkeypatch.setattr(cost.os, "sched_getaffinity", lambda _: range(4))
    local = {"job_dir": "/jobs/one", "workers": 2, "seconds": {"startup": 1}}
    assert [cost.startup_seconds(local, workers) for workers in (1, 4, 8)] == [1, 1, 2]
    assert cost.startup_seconds(local | {"clouds": [{}] * 3}, 8) == 4
    assert cost.startup_seconds(local | {"job_dir": "hdfs://name/one"}, 8) == 1
