"""Plain MapReduce on real processes."""

import os
import random
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import newt_yarn as newt
from tests.jobs import MAPS, TASKS, Count, assert_right, executions, started
from tests.support import kill_all, newt_json, own_processes, shared_data, status_when, tree, until
from tests.support import newt as newt_command


def done(handle, phase, count):
    status_when(handle, lambda status: status["phases"][phase]["done"] == count, f"{count} tasks of phase {phase}")


@pytest.mark.parametrize("how", [{}, {"inline": True}])
def test_a_word_count(books, how):
    options, expected = books
    result = newt.run(Count(), **options, **how)
    assert_right(result, expected, options["output"])
    assert sorted(os.listdir(options["output"])) == ["_SUCCESS", "part-00000", "part-00001", "part-00002"]
    assert (result.report["tasks"], result.report["executions"]) == (TASKS, TASKS)
    assert result.report["result"] == {"output": str(options["output"]), "records": len(expected)}


def test_an_existing_output_is_refused_before_any_work(books, tmp_path):
    options, _ = books
    options["output"].mkdir()
    with pytest.raises(newt.InputError, match="exists, and is never overwritten"):
        newt.run(Count(), **options, job_dir=tmp_path / "job")
    assert not (tmp_path / "job").exists()


def test_an_output_that_appears_meanwhile_is_left_alone_and_nothing_is_lost(books, gate):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["reduce 2"]), **options)
    options["output"].mkdir()
    (gate / "open").touch()
    with pytest.raises(newt.InputError, match="now exists"):
        handle.result()
    options["output"].rmdir()
    assert_right(newt.resume(handle.job_dir).result(), expected, options["output"])
    assert set(executions(gate).values()) == {1}


def test_an_output_on_another_disk(books):
    options, expected = books
    output = Path(f"/dev/shm/newt-test-{os.getpid()}")
    try:
        assert_right(newt.run(Count(), **options | {"output": output}), expected, output)
    finally:
        shutil.rmtree(output)


def test_a_lost_container_costs_only_its_own_tasks_and_outputs(books, gate):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["map 5"]), **options, workers=2)
    victim = psutil.Process(started(gate, "map 5"))
    done(handle, 0, MAPS - 1)
    its_maps = {f"map {index}" for index in range(MAPS) if started(gate, f"map {index}") == victim.pid}
    kill_all(tree(victim.ppid()))
    started(gate, "map 5", attempt=1)
    (gate / "open").touch()
    assert_right(handle.result(), expected, options["output"])
    assert {task for (_, task), count in executions(gate).items() if count > 1} == its_maps


def test_a_killed_worker_process_leaves_its_containers_outputs(books, gate):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["reduce 0"]), **options, workers=1)
    os.kill(started(gate, "reduce 0"), signal.SIGKILL)
    (gate / "open").touch()
    result = handle.result()
    assert_right(result, expected, options["output"])
    assert result.report["executions"] == TASKS + 1


def test_a_damaged_map_output_is_made_again(books, gate):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["map 5"]), **options)
    done(handle, 0, MAPS - 1)
    stored = next(Path(handle.job_dir).glob("scratch-*/*/outputs/*/partitions"))
    stored.write_bytes(bytes(byte ^ 1 for byte in stored.read_bytes()))
    (gate / "open").touch()
    assert_right(handle.result(), expected, options["output"])
    assert "does not match its certificate" in handle.logs()


@pytest.mark.parametrize("everything", [False, True])
def test_finished_reduces_outlive_their_master(books, gate, everything):
    options, expected = books
    handle = newt.submit(Count(gate, hold=["reduce 2"]), **options)
    until(lambda: len(handle.certified().course.certified) == TASKS - 1, "two reduces to be stored")
    kill_all(own_processes() if everything else [psutil.Process(handle.status()["master"]["pid"])])
    (gate / "open").touch()
    if everything:
        until(lambda: not own_processes(), "all processes to die")
        handle = newt.resume(handle.job_dir)
    assert_right(handle.result(), expected, options["output"])
    assert [executions(gate)["0", f"reduce {index}"] for index in (0, 1)] == [1, 1]
    assert executions(gate)["0", "map 0"] == 2


class SlowOnce(Count):
    def setup(self):
        super().setup()
        if (newt.context().task, newt.context().attempt) == ("map 3", 0):
            time.sleep(1000)


def test_a_laggard_gets_a_copy(books):
    options, expected = books
    handle = newt.submit(SlowOnce(), **options, workers=2)
    assert_right(handle.result(), expected, options["output"])
    assert "map 3 is slow" in handle.logs()


class Scatters(Count):
    """Not deterministic: each execution sends its records to other reducers."""

    def map(self, line):
        yield random.SystemRandom().randrange(1000), 1


def test_a_job_that_is_not_deterministic_stays_consistent_when_a_map_is_run_again(books, gate):
    handle = newt.submit(Scatters(gate, hold=["reduce 2"]), **books[0], workers=1)
    kill_all(tree(psutil.Process(started(gate, "reduce 2")).ppid()))
    (gate / "open").touch()
    assert sum(count for _, count in handle.result().records()) == 500 * MAPS
    assert "gave another output this time" in handle.logs()


class Chokes(Count):
    def map(self, line):
        if line == "poison":
            raise ValueError("cannot digest this")
        yield from super().map(line)


def test_a_failing_record_is_named_with_the_users_traceback(books):
    options, _ = books
    with open(options["input"] / "4.txt", "a") as book:
        book.write("poison\n")
    with pytest.raises(
        newt.ProgramError, match=r"(?s)^Traceback.*in map.*cannot digest this.*4\.txt.*5,?000"
    ) as raised:
        newt.run(Chokes(), **options)
    assert raised.value.report["state"] == "failed"
    assert not options["output"].exists()


class Stumbles(Count):
    def map(self, line):
        yield from super().map(line)
        if (newt.context().task, newt.context().attempt) == ("map 1", 0):
            print("stumbling")
            raise OSError("a passing glitch")


def test_a_passing_exception_is_retried_and_counters_stay_exact(books):
    options, expected = books
    handle = newt.submit(Stumbles(), **options)
    assert_right(handle.result(), expected, options["output"])
    assert handle.logs(task="map 1") == "[map 1] stumbling\n"


class Histogram(Count):
    def map(self, pair):
        yield pair[1], 1


class Labels(newt.MapReduce):
    def map(self, pair):
        with open("label.txt") as label:
            yield f"{label.read()}\t{pair[0]}", {pair[1]}


@pytest.mark.parametrize("how", [{}, {"inline": True}, {"clouds": 3}])
def test_a_chain_with_a_side_file_and_a_map_only_end(books, tmp_path, how):
    options, expected = books
    (tmp_path / "label.txt").write_text("seen")
    result = newt.run([Count(), Histogram(), Labels()], **options, files=[tmp_path / "label.txt"], **how)
    assert dict(result.records()) == {f"seen\t{n}": {times} for n, times in Counter(expected.values()).items()}


def test_a_damaged_part_within_a_chain_is_made_again(books, gate):
    options, expected = books
    handle = newt.submit([Count(gate, hold=["stage 1 reduce 2"]), Histogram()], **options)
    done(handle, 1, 2)
    next(Path(handle.job_dir).glob("gen-*/parts/*records-00000")).write_bytes(b"junk")
    (gate / "open").touch()
    assert dict(handle.result().records()) == Counter(expected.values())
    assert executions(gate)["0", "stage 1 reduce 0"] == 2


def test_no_record_is_given_out_of_a_changed_output(books):
    options, _ = books
    result = newt.run(Count(), **options)
    last = options["output"] / "part-00002"
    last.write_bytes(last.read_bytes().replace(b"w", b"v", 1))
    with pytest.raises(newt.IntegrityError, match="part-00002"):
        next(result.records())


class BatchCount(newt.BatchMapReduce):
    key = "word"

    def map(self, batch):
        words = pc.list_flatten(pc.utf8_split_whitespace(batch["line"]))
        counts = pc.value_counts(words.filter(pc.not_equal(words, "")))
        yield pa.table({"word": counts.field("values"), "count": counts.field("counts")})

    def reduce(self, table):
        yield table.group_by("word").aggregate([("count", "sum")])


STREAMING_COUNT = newt.Streaming(
    mapper='python3 -c "import sys; [print(w) for line in sys.stdin.buffer for w in line.decode().split()]"',
    reducer="uniq -c | awk '{print $2 \"\\t\" $1}'",
)


def book_counts():
    books = sorted(shared_data("books").iterdir())
    return Counter(word for book in books for word in book.read_text("utf-8-sig").split())


def test_the_built_ins(tmp_path):
    report = newt_json("wordcount", shared_data("books"), tmp_path / "counts", "--split-size", "200 KB")
    assert dict(newt.attach(report["job_dir"]).result().records()) == book_counts()
    newt_command("sort", shared_data("books") / "*.txt", tmp_path / "sorted", "--reducers", 3)
    lines = [line for book in shared_data("books").iterdir() for line in book.read_text("utf-8-sig").split("\n")[:-1]]
    assert "".join(part.read_text() for part in sorted(tmp_path.glob("sorted/part-*"))).split("\n")[:-1] == sorted(
        lines
    )


def kill_a_worker_midway(handle):
    """Kills a container that has made some map outputs and is making another."""

    def busy(status):
        return status["phases"][0]["done"] >= 2 and [one["pid"] for one in status["containers"] if one["task"]]

    kill_all(tree(busy(status_when(handle, busy, "some maps"))[0]))


@pytest.mark.parametrize("job", [Count(), BatchCount(), STREAMING_COUNT], ids=["record", "batch", "streaming"])
def test_the_books_through_each_interface_with_a_worker_killed_midway(job):
    handle = newt.submit(job, input=shared_data("books"), split_size=20_000, reducers=2)
    kill_a_worker_midway(handle)
    result = handle.result()
    assert {word: int(count) for word, count in result.records()} == book_counts()
    assert result.report["executions"] > result.report["tasks"]
