"""Voted MapReduce among local clouds: real processes and sockets, with faults from outside."""

import json
import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import msgspec
import psutil
import pytest

import newt_yarn as newt
from newt_yarn.client.determinism.stored import stored_job
from newt_yarn.protocol.voting_pb2 import Signed
from newt_yarn.storage import documents
from newt_yarn.voting.keys import Keyring
from newt_yarn.voting.manifest import SignedManifest
from tests.impostor import Impostor
from tests.jobs import MAPS, REDUCERS, TASKS, Count, assert_right, executions, read_text, started
from tests.links import rerouted
from tests.support import ROOT, kill_all, newt_json, own_processes, signal_all, status_when, tree, until
from tests.support import newt as newt_command

PATIENT = {"clouds": 3, "workers": 1, "vote_timeout": 60}
"""No timeout fires, however busy the machine is."""


def processes_of(handle, cloud):
    status = status_when(handle, lambda status: status["clouds"][cloud]["master"], "the master")
    return tree(psutil.Process(status["clouds"][cloud]["master"]["pid"]).ppid())


def per_cloud(report, field):
    return [cloud.get(field) for cloud in report["clouds"]]


def losers(report):
    return sorted((lost["cloud"], lost["task"]) for lost in report["lost_votes"])


def certified(handle, count):
    status_when(handle, lambda status: sum(one["done"] for one in status["phases"]) >= count, f"{count} certificates")


def test_without_faults_a_task_runs_twice_and_no_data_crosses_clouds(books, gate):
    options, expected = books
    result = newt.run(Count(gate), **options, **PATIENT)
    assert_right(result, expected, options["output"])
    report = result.report
    assert Counter(cloud for cloud, _ in executions(gate).elements()) == {"0": TASKS, "1": TASKS}
    assert (report["executions"], report["disputes"], report["repair_bytes"]) == (2 * TASKS, 0, 0)
    assert per_cloud(report, "containers_requested") == [1, 1, 0]
    assert 0 < report["digest_bytes"] < 8000 * TASKS
    assert not own_processes()


@pytest.mark.parametrize("liar", [0, 1])
def test_one_corrupt_map_costs_one_more_execution(books, gate, liar):
    options, expected = books
    result = newt.run(Count(gate, lie={liar: ["map 2"]}), **options, **PATIENT)
    assert_right(result, expected, options["output"])
    assert executions(gate).total() == result.report["executions"] == 2 * TASKS + 1
    assert losers(result.report) == [(liar, "map 2")]
    assert result.report["repair_bytes"] > 0


@pytest.mark.parametrize(("lies", "count"), [(["map"], MAPS), (["reduce"], REDUCERS), (["map", "reduce"], TASKS)])
def test_a_cloud_that_corrupts_everything(books, lies, count):
    options, expected = books
    result = newt.run(Count(lie={0: lies}), **options, **PATIENT)
    assert_right(result, expected, options["output"])
    assert result.report["disputes"] == count


def test_without_repair_no_data_crosses_clouds(books):
    options, expected = books
    result = newt.run(Count(lie={0: ["map 2", "reduce 1"]}, once=True), **options, **PATIENT, repair=False)
    assert_right(result, expected, options["output"])
    assert (result.report["disputes"], result.report["repair_bytes"]) == (2, 0)


def test_without_repair_a_cloud_that_cannot_get_a_map_right_gives_way(books):
    options, expected = books
    handle = newt.submit(Count(lie={0: ["map 2"]}), **options, **PATIENT, repair=False)
    assert_right(handle.result(), expected, options["output"])
    assert "[cloud 0] this cloud runs no more replicas" in handle.logs()


def test_output_that_is_altered_after_voting_is_repaired_before_it_is_published(books, gate):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["reduce 2"]), **options, **PATIENT)
    certified(handle, TASKS - 1)
    (stored,) = Path(handle.job_dir).glob("cloud-0/gen-*/parts/*.part-00000")
    stored.write_bytes(stored.read_bytes().replace(b"w", b"v"))
    (gate / "open").touch()
    result = handle.result()
    assert_right(result, expected, options["output"])
    assert read_text(next(Path(handle.job_dir).glob("cloud-0/gen-*/output"))) == expected
    assert result.report["repair_bytes"] > 0


def test_the_client_turns_to_another_cloud_and_may_come_back_much_later(books):
    options, expected = books
    paths = ("--input", options["input"], "--output", options["output"], "--split-size", 5000)
    job_dir = newt_command("run", f"{ROOT}/tests/jobs.py:Count", *paths, "--clouds", 3, "--detach").stdout.strip()
    until(lambda: not own_processes(), "the job to end by itself")
    for part in Path(job_dir).glob("cloud-0/gen-*/output/part-*"):
        part.write_bytes(part.read_bytes().replace(b"w", b"v"))
    assert_right(newt.attach(job_dir).result(), expected, options["output"])


def test_a_stale_copy_of_the_input_is_blamed_as_such(books, gate, tmp_path):
    """Local clouds share their input, so it is changed while the first reads it."""
    options, expected = books
    book = options["input"] / "3.txt"
    fresh = book.read_bytes()
    book.write_bytes(fresh.replace(b"w", b"v"))
    handle = newt.submit(HoldsOthers(gate), **options, **PATIENT)
    started(gate, "map 4")
    book.write_bytes(fresh)
    (gate / "open").touch()
    result = handle.result()
    assert_right(result, expected, options["output"])
    assert [lost["cause"] for lost in result.report["lost_votes"]] == ["it read a different copy of the input"]


class HoldsOthers(Count):
    def setup(self):
        self.hold = ["map"] if newt.context().cloud else []
        super().setup()


@pytest.mark.parametrize(("cloud", "blow"), [(0, signal.SIGKILL), (1, signal.SIGSTOP), (2, signal.SIGKILL)])
def test_a_whole_cloud_killed_or_frozen_midway(books, gate, cloud, blow):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["reduce 1"]), **options, **PATIENT)
    certified(handle, MAPS + 1)
    victims = processes_of(handle, cloud)
    signal_all(victims, signal.SIGSTOP)
    signal_all(victims, blow)
    (gate / "open").touch()
    result = handle.result()
    assert_right(result, expected, options["output"])
    assert per_cloud(result.report, "state")[cloud] != "finished"
    if cloud != 2:  # the standby computes the maps again, rather than fetch them
        assert executions(gate)["2", "map 0"] == 1


class SlowCloud(Count):
    def setup(self):
        super().setup()
        if newt.context().cloud == 0:
            time.sleep(1000)


def test_a_cloud_that_is_merely_slow(books, gate):
    options, expected = books
    result = newt.run(SlowCloud(gate), **options, clouds=3, vote_timeout=1)
    assert_right(result, expected, options["output"])
    assert executions(gate)["2", "reduce 0"] == 1


def test_a_master_that_comes_back_at_a_new_address(books, gate):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["map 3"]), **options, **PATIENT)
    certified(handle, 3)
    os.kill(handle.status()["clouds"][0]["master"]["pid"], signal.SIGKILL)
    (gate / "open").touch()
    until(lambda: not own_processes(), "the job to end with no client to introduce the new master")
    result = handle.result()
    assert_right(result, expected, options["output"])
    assert per_cloud(result.report, "published")[0]
    assert list(Path(handle.job_dir).glob("cloud-0/gen-2"))


def test_one_outage_together_with_one_corruption(books, gate):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["map"], lie={1: ["map 2"]}, once=True), **options, **PATIENT)
    until(lambda: handle.status()["clouds"][1].get("links", {}).get("cloud-0") == "up", "the clouds to meet")
    kill_all(processes_of(handle, 0))
    (gate / "open").touch()
    result = handle.result()
    assert_right(result, expected, options["output"])
    assert losers(result.report) == [(1, "map 2")]


def test_five_clouds_of_which_two_collude_with_all_three_of_their_replicas(books):
    options, expected = books
    result = newt.run(Count(lie={0: ["map 1"], 1: ["map 1"]}), **options, clouds=5, faults=3, vote_timeout=60)
    assert_right(result, expected, options["output"])
    assert losers(result.report)[:3] == [(0, "map 1"), (0, "map 1"), (1, "map 1")]


@pytest.mark.parametrize("delay_s", [None, 4.0], ids=["cut", "slow"])
def test_votes_and_data_go_round_a_bad_link(books, gate, delay_s):
    """The first cloud gets the standby's votes, and the reduces that it corrupts, only through the second."""
    options, expected = books
    handle = newt.submit(Count(gate, hold=["map"], lie={0: ["map 2"], 1: ["reduce 1"]}), **options, **PATIENT)
    with rerouted(handle, [(0, 1)], delay_s) as proxies:
        until(lambda: all(proxy.connections for proxy in proxies), "the masters to take the new routes")
        until(lambda: handle.status()["clouds"][0]["links"] == {"cloud-1": "down", "cloud-2": "up"}, "the link to fail")
        (gate / "open").touch()
        result = handle.result()
    assert_right(result, expected, options["output"])
    assert result.report["relayed_bytes"] > 0
    assert result.report["executions"] == 2 * TASKS + 2
    assert "is silent" not in handle.logs()


def withholds(impostor, peer):
    return []


def forges(impostor, peer):
    own = impostor.vote(MAPS - 1)
    yield [[own, Signed(cloud=2 - peer, body=own.body, signature=own.signature)]]


def replays_another_jobs(impostor, peer):
    yield [[impostor.vote(MAPS - 1, keyring=Keyring(b"another job", impostor.clouds, impostor.key))]]


def votes_from_many_hosts(impostor, peer):
    yield [[impostor.vote(MAPS - 1, host=host)] for host in "abc"]
    yield [[impostor.vote(MAPS - 1, host=host) for host in "de"]]


def floods(impostor, peer):
    bundles = [[impostor.vote(number % TASKS, lie=b"%d" % number)] for number in range(256)]
    for _ in range(2000):
        yield bundles


def tells_peers_different_things(impostor, peer):
    yield [[impostor.vote(task, lie=b"for %d" % peer)] for task in range(MAPS)]


@pytest.mark.parametrize(
    "misdeed", [withholds, forges, replays_another_jobs, votes_from_many_hosts, floods, tells_peers_different_things]
)
def test_a_byzantine_master(books, gate, misdeed):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["map 5"]), **options, clouds=3, workers=1, vote_timeout=2)
    kill_all(processes_of(handle, 1))
    with Impostor(handle, 1, misdeed) as impostor:
        until(lambda: impostor.told == {0, 2}, "both peers to hear it")
        (gate / "open").touch()
        result = handle.result()
    assert_right(result, expected, options["output"])
    assert {cloud for cloud, _ in losers(result.report)} <= {1}
    assert sum(path.stat().st_size for path in Path(handle.job_dir).glob("cloud-0/gen-*/votes/*")) < 30_000


def test_a_cloud_that_serves_wrong_bytes_to_a_fetch(books, gate):
    options, expected = books
    handle = newt.submit(
        Count(gate, hold=["map 5"], lie={0: ["map 1"]}), **options, clouds=3, workers=1, vote_timeout=6
    )
    certified(handle, MAPS - 1)
    kill_all(processes_of(handle, 1))
    with Impostor(handle, 1, withholds) as impostor:
        until(lambda: impostor.told == {0, 2}, "both peers to hear it")
        (gate / "open").touch()
        result = handle.result()
    assert_right(result, expected, options["output"])
    assert impostor.fetches
    assert "cloud 1 sent a partition that does not match its certificate" in handle.logs()


class Dice(newt.MapReduce):
    def map(self, line):
        yield line, 1

    def reduce(self, line, ones):
        yield line, random.SystemRandom().random() if line.startswith("w1") else 0


@pytest.mark.parametrize("how", [{"clouds": 3}, {"faults": 1}])
def test_a_job_that_is_not_deterministic_ends_undecided_and_points_to_the_cause(books, how):
    options, _ = books
    with pytest.raises(newt.UndecidedError, match=r"(?s)reduce \d is undecided.*cloud 0, host.*newt check") as raised:
        newt.run(Dice(), **options, **how)
    assert raised.value.report["state"] == "undecided"
    assert not options["output"].exists()
    difference = newt_json("check", raised.value.report["job_dir"], status=1)["difference"]
    assert difference["task"] == "reduce 0"
    assert difference["first"].startswith("('w1")


class LiesItsOwnWay(Count):
    def map(self, line):
        wrong = not Path(self.gate, "mended").exists() and newt.context().task == "map 2"
        yield from super().map(line + f" cloud{newt.context().cloud}" * wrong)


def test_more_faults_than_promised_end_undecided_and_the_job_can_be_resumed(books, gate):
    options, expected = books
    handle = newt.submit(LiesItsOwnWay(gate), **options, **PATIENT)
    with pytest.raises(newt.UndecidedError, match="map 2 is undecided"):
        handle.result()
    (gate / "mended").touch()
    assert_right(newt.resume(handle.job_dir).result(), expected, options["output"])


def rewrite(path, change):
    body = documents.decode(path.read_bytes(), dict, path)
    path.write_bytes(documents.encode(body | change(body)))


def test_no_one_cloud_decides_what_is_checked_or_resumed(books, gate, tmp_path):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["map"]), **options, **PATIENT)
    handle.cancel()
    (gate / "open").touch()
    top = Path(handle.job_dir)
    for name, change in [
        ("job.json", lambda job: {"options": job["options"] | {"input": [str(tmp_path / "another")]}}),
        ("job.json", lambda _: {"cwd": str(tmp_path / "elsewhere")}),
        ("launch-1.json", lambda _: {"installed": {"json": "another digest"}}),
        ("launch-1.json", lambda _: {"number": 2**32}),
    ]:
        right = (path := top / "cloud-0" / name).read_bytes()
        rewrite(path, change)
        assert list(newt.attach(top).clouds) == [1, 2], name
        assert stored_job(str(top), None)[1].input == (str(options["input"]),)
        (top / "cloud-2").rename(top / "away")
        for act in (newt.resume, lambda place: stored_job(str(place), None)):
            with pytest.raises(newt.ClusterError, match="2 of the job's 3 clouds must hold the same job"):
                act(top)
        (top / "away").rename(top / "cloud-2")
        path.write_bytes(right)
    rewrite(top / "cloud-0/launch-1.json", lambda _: {"installed": {"json": "another digest"}})
    resumed = newt.resume(top)
    assert_right(resumed.result(), expected, options["output"])
    assert "cloud 0 is left out" in resumed.notes[0]


def test_two_lost_clouds_of_three_end_undecided(books, gate):
    handle = newt.submit(Count(gate, hold=["map"]), **books[0], clouds=3, vote_timeout=3)
    kill_all([*processes_of(handle, 1), *processes_of(handle, 2)])
    (gate / "open").touch()
    with pytest.raises(newt.UndecidedError, match="cloud 1 is silent; cloud 2 is silent"):
        handle.result()


class Raises(Count):
    def reduce(self, word, counts):
        assert not self.lies, "a bug"
        yield from super().reduce(word, counts)


def test_an_exception_is_voted_on_like_any_outcome(books):
    options, expected = books
    with pytest.raises(newt.ProgramError, match=r"(?s)^Traceback.*a bug"):
        newt.run(Raises(lie=dict.fromkeys(range(3), ("reduce 1",))), **options, **PATIENT)
    result = newt.run(Raises(lie={0: ["reduce 1"]}), **options, **PATIENT)
    assert_right(result, expected, options["output"])
    assert "AssertionError" in result.report["lost_votes"][0]["cause"]


class BadHost(Count):
    """The host that is first to run map 0 gets everything wrong."""

    def setup(self):
        super().setup()
        mark, context = Path(self.gate, "bad host"), newt.context()
        if (context.task, context.attempt) == ("map 0", 0):
            mark.write_text(context.host)
        self.lies = mark.exists() and mark.read_text() == context.host
        if self.lies:
            Path(self.gate, f"lied on {context.task}").touch()


def test_voting_within_one_cluster_names_and_drops_a_bad_host(books, gate):
    options, expected = books
    result = newt.run(BadHost(gate), **options, faults=1, workers=2)
    assert_right(result, expected, options["output"])
    assert {lost["host"] for lost in result.report["lost_votes"]} == {(gate / "bad host").read_text()}
    assert not list(gate.glob("lied on reduce*"))


@pytest.mark.parametrize(
    ("how", "complaint"),
    [
        ({"clouds": 2}, "odd number"),
        ({"clouds": 5, "faults": 1}, "too few for 5 clouds"),
        ({"faults": 2, "workers": 2}, "3 workers"),
    ],
)
def test_an_impossible_vote_is_refused(books, how, complaint):
    with pytest.raises(newt.NewtError, match=complaint):
        newt.run(Count(), **books[0], **how)


def test_verify_accepts_a_copy_and_rejects_any_changed_byte(books, tmp_path):
    options, _ = books
    report = newt.run(Count(lie={0: ["map 1"]}), **options, **PATIENT).report
    assert "cloud 0, host" in newt_command("verify", report["job_dir"]).stdout
    copy, output = tmp_path / "copy", tmp_path / "moved"
    shutil.copytree(Path(report["job_dir"], "cloud-1"), copy)
    options["output"].rename(output)
    assert newt_json("verify", copy, "--output", output)["disputes"] == 1
    for path in (output / "part-00001", copy / "manifest.json", *copy.glob("gen-*/votes/*"), *copy.glob("code-*")):
        right = path.read_bytes()
        path.write_bytes(right[:-9] + bytes([right[-9] ^ 1]) + right[-8:])
        assert newt_json("verify", copy, "--output", output, status=1)["error_type"] == "IntegrityError", path
        path.write_bytes(right)
    (output / "part-00009").write_text("extra\t1\n")
    assert "part-00009" in newt_command("verify", copy, "--output", output, status=1).stderr


class FollowsHashOrder(Count):
    def map(self, line):
        yield "all", " ".join(set(line.split()))

    def reduce(self, key, lines):
        yield key, sum(1 for _ in lines)


def test_check_finds_a_map_that_depends_on_the_hash_seed(books):
    arguments = ("--input", books[0]["input"], "--split-size", 5000)
    assert newt_json("check", f"{ROOT}/tests/jobs.py:Count", *arguments)["deterministic"]
    shown = newt_command("check", f"{__name__}:FollowsHashOrder", *arguments, status=1, cwd=ROOT).stdout
    assert shown.startswith("map 0 is not deterministic. Its record ")


def test_plan_gives_the_papers_counts_and_takes_a_past_job(books, tmp_path):
    figures = ["--maps", 400, "--reducers", 100, "--map-seconds", 16, "--reduce-seconds", 12, "--workers", 20]
    schemes = newt_json("plan", *figures, "--wrong", 1)["schemes"]
    assert [(one["executions"], one["seconds"]) for one in schemes] == [
        (500, 380),
        (1001, 396),
        (1500, 380),
        (1500, 760),
    ]
    (tmp_path / "report.json").write_text(json.dumps(report := newt.run(Count(), **books[0]).report))
    assert (report["t"], report["f"], report["local"]) == (0, 0, True)
    past = newt_json("plan", tmp_path / "report.json")
    assert past == newt_json("plan", report["job_dir"])
    assert [one["executions"] for one in past["schemes"]] == [TASKS, 2 * TASKS, 3 * TASKS, 2 * TASKS]


def test_the_demo():
    shown = newt_command("demo").stdout
    assert "after 1 recovery, the same bits" in shown
    assert "cloud 0 lost the vote on map 1" in shown


def test_one_clouds_job_directory_cannot_spoil_a_finished_job(books):
    options, expected = books
    job_dir = newt.run(Count(), **options, **PATIENT).report["job_dir"]
    (verdict,) = Path(job_dir).glob("cloud-1/gen-*/verdict-1.json")
    verdict.write_bytes(documents.encode({"x": 1}))
    (verdict,) = Path(job_dir).glob("cloud-2/gen-*/verdict-1.json")
    rewrite(verdict, lambda _: {"seconds": {}, "supersteps": 99})
    assert "finished in" in newt_command("attach", job_dir).stderr
    manifest = Path(job_dir, "cloud-0/manifest.json")
    signed = documents.decode(manifest.read_bytes(), SignedManifest, manifest)
    manifest.write_bytes(documents.encode(msgspec.structs.replace(signed, signature=bytes(64))))
    assert_right(newt.resume(job_dir).result(), expected, options["output"])
