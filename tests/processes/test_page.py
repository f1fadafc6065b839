"""The job page in a real browser, and the metrics beside it."""

import json
import signal
import time
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import newt_yarn as newt
from newt_yarn.monitor import history
from newt_yarn.monitor import page as job_page
from newt_yarn.storage import documents
from tests import snapshots
from tests.browser import chromium, opened, tiles
from tests.jobs import MAPS, TASKS, Count
from tests.support import container_of, status_when, until
from tests.support import newt as command

MARKUP = "</title></svg></pre><script>alert(1)</script><img src=x>\"'{{ 7*7 }}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def samples(text):
    return {
        (sample.name, *(value for name, value in sample.labels.items() if name != "job_name")): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


class Lopsided(newt.Program):
    """Rank 1 is slow. The job goes on until its gate is opened."""

    def __init__(self, gate):
        self.gate = str(gate)

    @newt.step
    def start(self, comm):
        if comm.superstep and comm.reduced("open"):
            newt.context().progress(steps=-1)
            newt.context().count(MARKUP)
            return newt.done()
        time.sleep(0.4 if comm.rank == 1 else 0)
        newt.context().progress(**{MARKUP: 0.5**comm.superstep, "steps": comm.rank, "word": "no", "nan": float("nan")})
        comm.reduce("open", int(Path(self.gate, "open").exists()))
        return self.start


def test_a_bsp_job_during_and_after_a_recovery_and_a_new_master(browser, gate, tmp_path):
    handle, file = newt.submit(Lopsided(gate), ranks=2, checkpoint_every=3, name=MARKUP), tmp_path / "page.html"

    def stored():
        return handle.clouds[0].place.read(history.load)

    until(lambda: (now := stored()).checkpoints.points and now.ranks[1].watched_s > 4, "some history")
    psutil.Process(container_of(handle, 0)["rank_pid"]).kill()
    until(lambda: stored().marks and stored().phases[-1][1] == "computing", "the recovery to be stored")
    during = samples(command("status", handle.job_dir, "--metrics", "--html", file).stdout)
    assert during["newt_state", "running"] == during["newt_recoveries_total",] == during["newt_stragglers",] == 1
    with opened(browser, file) as page:
        assert page.locator(".state").inner_text() == "running"
        assert page.locator("meta[http-equiv=refresh]").count() == 0
    before, status = stored(), handle.status()
    assert len(json.dumps(status)) < 2000
    psutil.Process(status["master"]["pid"]).send_signal(signal.SIGKILL)
    status_when(handle, lambda now: now["recoveries"] == 2 and now["phase"] == "computing", "a new master")
    (gate / "open").touch()
    report = handle.result(quiet=True).report

    after = samples(command("status", handle.job_dir, "--metrics", "--html", file).stdout)
    assert stored().progress.points[0] == before.progress.points[0]
    assert after["newt_rank_busy_seconds_total", "1"] >= before.ranks[1].busy_s
    assert (after["newt_superstep",], after["newt_user_count", MARKUP]) == (report["supersteps"], 2)
    assert after["newt_user_figure", "steps"] == -1
    with opened(browser, file) as page:
        assert page.locator("h1").inner_text() == MARKUP
        assert page.title() == f"{MARKUP}: finished"
        assert tiles(page).items() >= {"Supersteps": f"{report['supersteps']:,}", "Recoveries": "2"}.items()
        assert page.locator("#stragglers td:first-child").all_inner_texts() == ["rank 1"]
        assert [page.locator(f"#timeline .mark.{kind}").count() for kind in ("recovery", "master")] == [1, 1]
        assert page.locator("#timeline circle.checkpoint").count() >= len(before.checkpoints.points)
        falling, steps = page.locator(".figure").all()
        assert falling.locator("h2").inner_text().startswith(MARKUP)
        assert steps.locator("h2 b").inner_text() == "-1"
        assert falling.locator("polyline").bounding_box()["height"] > 50
        assert "a new master has taken over" in page.locator("#events").inner_text()


def test_a_voted_job_shows_who_lied_whatever_the_liar_stores(browser, books, tmp_path):
    handle, file = newt.submit(Count(lie={1: ["map 2"]}), clouds=3, workers=1, **books[0]), tmp_path / "page.html"
    handle.result(quiet=True)
    for cloud, claim in ((1, {"elapsed_s": "<b>"}), (2, {"notes": [[0, MARKUP]], "elapsed_s": 1e17})):
        history.store(handle.clouds[cloud].place.generation(), documents.encode(claim))
    metrics = samples(command("status", handle.job_dir, "--metrics", "--html", file).stdout)
    assert metrics["newt_disputes_total",] == metrics["newt_cloud_tasks", "cloud-1", "outvoted"] == 1
    assert (metrics["newt_tasks_done", "map"], metrics["newt_cloud_tasks", "cloud-0", "certified"]) == (MAPS, TASKS)
    with opened(browser, file) as page:
        assert tiles(page).items() >= {"Tasks done": str(TASKS), "Disputes": "1"}.items()
        assert page.locator(".strip:has(.outvoted)").text_content().startswith("cloud-1")
        assert page.locator(".cell.outvoted").text_content() == "map 2: outvoted"
        assert "it gave a different output" in page.locator("#disputes").inner_text()
        assert page.locator("#links .strip").count() == 2
        assert "the history of cloud 1 cannot be read" in page.locator(".warning").inner_text()
        assert MARKUP in page.locator("#events").inner_text()


def test_a_thousand_ranks_in_light_and_dark_and_on_a_phone(browser, tmp_path):
    (file := tmp_path / "page.html").write_text(job_page.render(snapshots.wide_bsp()), "utf-8")
    assert file.stat().st_size < 200_000
    inks = []
    for scheme, width in (("light", 1200), ("dark", 380)):
        with opened(browser, file, color_scheme=scheme, viewport={"width": width, "height": 800}) as page:
            assert page.locator("#stragglers td:first-child").all_inner_texts() == ["rank 417", "rank 830"]
            assert [bar.bounding_box()["width"] >= 1 for bar in page.locator("rect.straggler").all()] == [True] * 2
            inks.append(page.evaluate("parseInt(getComputedStyle(document.body).color.slice(4))"))
    assert inks[0] < 64 < 192 < inks[1]


def test_one_dispute_stands_out_among_a_hundred_thousand_tasks(browser, tmp_path):
    (file := tmp_path / "page.html").write_text(job_page.render(snapshots.long_vote(done=15_000)), "utf-8")
    assert file.stat().st_size < 200_000
    with opened(browser, file) as page:
        assert (
            cell := page.locator(".cell.outvoted")
        ).text_content() == "map 12000 to 12999: 1 outvoted, 999 certified"
        assert cell.bounding_box()["width"] > 5
        assert page.locator(".cell.running").count() == page.locator(".cell.voted").count() == 1
        assert page.locator("#links rect.down").text_content() == "down for 6 min 40 s, from 15 min"
