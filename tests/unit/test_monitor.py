"""The history's bounds, and figures that could break a chart or mislead."""

import asyncio
import json
import socket
import time
import urllib.error
import urllib.request
from itertools import pairwise

import msgspec
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from newt_yarn.appmaster.events import Reported
from newt_yarn.appmaster.recorder import Recorder
from newt_yarn.appmaster.web import PageServer
from newt_yarn.monitor import charts, history, metrics, page
from newt_yarn.monitor.history import LARGEST, POINTS, Curve, History, Rank
from newt_yarn.monitor.snapshot import Account, Snapshot, Standing
from newt_yarn.protocol.control_pb2 import Progressed, Report
from newt_yarn.storage import locate
from newt_yarn.storage.jobdir import Generation, Launch
from tests import snapshots


def snapshot_with(recorded, standing=None):
    standing = standing or Standing("running")
    return Snapshot("job", "bsp", 0, standing, [Account(0, "", standing, recorded)])


def test_a_curve_keeps_its_ends_and_an_even_spread_within_its_bound():
    curve = Curve()
    for x in range(100_000):
        curve.add(x, -x)
        assert len(curve.points) <= POINTS
        assert (curve.points[0], curve.points[-1]) == ((0, 0), (x, -x))
    xs = [x for x, _ in curve.points]
    assert max(after - before for before, after in pairwise(xs)) < 4 * 100_000 / POINTS


@given(st.lists(st.floats(-LARGEST, LARGEST), min_size=1, max_size=4), st.floats(0, 1e18))
def test_any_figure_that_a_history_can_hold_is_drawn_inside_its_chart(values, end):
    for axis in (charts.value_axis(values), charts.time_axis(end), charts.count_axis(end)):
        assert 1 <= len(axis.ticks) <= 12
        assert all(0 <= axis.at(value) <= 100 for value in values)
    recorded = History(elapsed_s=end, figures={"figure": Curve([(end, value) for value in values])})
    assert 'class="half figure"' in page.render(snapshot_with(recorded))


def test_a_residual_gets_a_logarithmic_axis_and_a_count_does_not():
    assert charts.value_axis([1.0, 1e-3, 1e-9, 0.0]).log
    assert not charts.value_axis([1, 50, 4000]).log
    labels = [label for _, label in charts.value_axis([1000.001, 1000.004]).ticks]
    assert len(set(labels)) == len(labels)


@pytest.mark.parametrize(
    ("shares", "watched_s", "stragglers"),
    [([0.4, 0.45, 0.9, 0.95, 0.4], 60, [3, 2]), ([0.3, 0.9], 60, [1]), ([0.3, 0.9], 0.2, []), ([0.01, 0.04], 60, [])],
)
def test_stragglers_need_a_wide_gap_and_enough_samples(shares, watched_s, stragglers):
    ranks = [Rank("host", watched_s, share * watched_s) for share in shares]
    assert snapshot_with(History(ranks=ranks)).stragglers == stragglers


def test_malformed_claims_are_left_out_and_oversized_histories_refused():
    claims = {"state": "running", "recoveries": 2, "executions": "<b>", "rate": float("inf"), "links": [], "ranks": -1}
    assert (standing := Standing.of(claims)) == Standing("running", recoveries=2)
    assert 'newt_recoveries_total{job_name="job"} 2.0' in metrics.render(snapshot_with(History(), standing))
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"progress": {"points": [[0, 0]] * (POINTS + 1)}}, History)


def test_the_live_page_answers_only_the_process_that_proxies_it():
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    ours, theirs = (PageServer(proxy, snapshots.wide_bsp) for proxy in (psutil.Process(), psutil.Process().parent()))
    try:
        assert 'http-equiv="refresh"' in fetch(f"{ours.url}/job?user.name=ann").read().decode()
        assert b"newt_stragglers" in fetch(f"{ours.url}/metrics").read()
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(f"{ours.url}/other")
        with socket.create_connection(theirs.server_address, timeout=60) as stranger:
            assert stranger.recv(1) == b""
    finally:
        for server in (ours, theirs):
            server.shutdown()
            server.server_close()


def test_a_history_stays_readable_and_small_however_much_happens(tmp_path):
    """Reading it back checks every bound."""
    (generation := Generation(locate(str(tmp_path)), 1)).folder.mkdir()
    launch, turn = Launch(1, "", "", {}, {}, 0, None, time.time(), 1), 0

    def report():
        phase, link = (("computing", "up"), ("recovering", "down"))[turn % 2]
        fields = {"supersteps": turn, "checkpoints": turn, "checkpoint_superstep": turn}
        return fields | {"phase": phase, "links": {"p" * 500: link}}

    recorder = Recorder(generation, launch, report)
    for turn in range(3000):
        figures = {"n" * 500: turn, f"figure {turn}": 1.5, "huge": 10**400, "list": [1], "flag": True}
        recorder.watch(Reported("1-0", Report(progressed=Progressed(figures=json.dumps(figures)))), [])
        recorder.note("long " * 500)
        recorder.sample()
        if turn % 1000 == 0:
            asyncio.run(recorder.save())
    asyncio.run(recorder.close())
    (file,) = (tmp_path / "gen-1").iterdir()
    assert file.stat().st_size < 200_000
    stored = history.load(generation)
    assert stored.progress.points[-1][1] == stored.figures["n" * 100].points[-1][1] == 2999
    assert not {"huge", "list", "flag"} & stored.figures.keys()
