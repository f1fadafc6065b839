"""The programming model, with ranks that take turns in one process."""

import dataclasses
import math
import threading

import numpy as np
import pytest
import scipy.sparse

import newt_yarn as newt
from newt_yarn.container.stray_files import StrayFiles


def run(*steps, ranks=3, **options):
    """Runs functions of (state, comm) as the steps start, second, ... Each returns what its step does."""
    kind = type("Steps", (newt.Program,), dict(zip(("start", "second", "third"), map(newt.step, steps), strict=False)))
    return newt.run(kind(), ranks=ranks, inline=True, **options)


def test_messages_come_by_sender_then_in_send_order_and_last_one_superstep():
    def start(self, comm):
        comm.send(0, f"a{comm.rank}")
        comm.send_all(f"b{comm.rank}")
        comm.send(np.int64(0), f"c{comm.rank}")
        comm.send(0, "other", tag=("x", 1))
        return "second"

    def second(self, comm):
        self.seen = comm.received(), comm.messages(("x", 1))
        return self.third

    result = run(start, second, lambda self, comm: newt.done((*self.seen, comm.received())))
    in_order = [f"{letter}{rank}" for rank in range(3) for letter in "abc"]
    assert result.values[0] == (in_order, [(rank, "other") for rank in range(3)], [])
    assert result.values[2] == (["b0", "b1", "b2"], [], [])
    assert result.report["supersteps"] == 3


@pytest.mark.parametrize(
    ("op", "values", "expected"),
    [
        ("sum", [2**70, 1, np.int8(100)], 2**70 + 101),
        ("sum", [np.array([100, 1], np.int8)] * 3, [300, 3]),
        ("sum", [np.array([True, False])] * 3, [3, 0]),
        ("prod", [2, 0.5, 3j], 3j),
        ("min", [1.0, math.nan, 0.0], math.nan),
        ("max", [[1, 5], [7, 2], [3, 3.5]], [7, 5]),
        ("any", [0, 0.0, 3], True),
        ("all", [np.array([1, 1]), np.array([1, 0]), np.array([2, 2])], [True, False]),
    ],
)
def test_reductions(op, values, expected):
    def start(self, comm):
        comm.reduce("x", values[comm.rank], op)
        return "second"

    for value in run(start, lambda self, comm: newt.done(comm.reduced("x"))).values:
        np.testing.assert_equal(value, expected)


def test_a_finished_rank_is_skipped():
    def start(self, comm):
        return newt.done("early") if comm.rank == 1 else "second"

    def second(self, comm):
        comm.reduce("ranks", comm.rank)
        comm.reduce("ranks", 10)
        comm.send_all(comm.rank)
        return "third"

    result = run(start, second, lambda self, comm: newt.done((comm.reduced("ranks"), comm.received())))
    assert result.values == [(22, [0, 2]), "early", (22, [0, 2])]


def second_step(action):
    def start(self, comm):
        return newt.done() if comm.rank == 0 else "second"

    def second(self, comm):
        action(self, comm)
        return "third"

    return start, second, lambda self, comm: newt.done()


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ([lambda self, comm: None], "rank 0 at label 'start' in superstep 0 returned None"),
        ([lambda self, comm: "secnod"], "rank 0 at label 'start' in superstep 0 returned 'secnod', an unknown label"),
        (
            second_step(lambda _, comm: comm.send(0, 1)),
            "rank 1 at label 'second' in superstep 1 sent to rank 0, which had",
        ),
        ([lambda self, comm: 3], r"returned 3, which is no step; to finish, return newt.done\(value\)"),
        ([lambda self, comm: (yield)], "yields; a step must return"),
        ([lambda self, comm: setattr(self, "start", 0.0) or self.start], "self.start hides the step"),
        (second_step(lambda _, comm: comm.send(3, 1)), "cannot send to rank 3"),
        (second_step(lambda _, comm: comm.send(np.ones(2), 1)), "takes the receiver's rank first"),
        (second_step(lambda _, comm: comm.reduce("r", 1) or comm.reduced("r")), "the next step can read it"),
        (
            second_step(lambda _, comm: comm.reduce(f"r{comm.rank}", 1)),
            "superstep 1: rank . at label 'second' reduced 'r",
        ),
        (second_step(lambda _, comm: comm.reduce("r", np.ones(comm.rank))), r"mismatched.*shape \(.,\).*shape \(.,\)"),
        (second_step(lambda _, comm: comm.rank == 1 and comm.reduce("r", 1)), "mismatched.*reduced nothing"),
        (second_step(lambda _, comm: comm.reduce("r", 1, "mean")), "unknown reduction 'mean'"),
        (second_step(lambda _, comm: comm.reduce("r", "text")), "only numbers"),
        (second_step(lambda _, comm: comm.reduced("r")), "'r' was not reduced in the last superstep"),
        (
            second_step(lambda self, _: setattr(self, "lock", threading.Lock())),
            r"superstep 1: Steps\.lock cannot be pickled",
        ),
        ([lambda self, comm: newt.done(threading.Lock())], r"gave done\(\) a value that cannot be pickled"),
    ],
)
def test_a_broken_rule_is_named(steps, complaint):
    with pytest.raises(newt.ProgramError, match=complaint):
        run(*steps)


@dataclasses.dataclass
class Holds(newt.Program):
    table: newt.Constant[dict]
    change: object = None

    @newt.step
    def start(self, comm):
        self.change(self)
        return newt.done(self.table["a"].sum())


def test_a_constant_is_set_once_and_read_only_but_the_callers_array_is_not():
    table = {"a": np.ones(3)}
    assert newt.run(Holds(table, lambda _: None), inline=True).values == [3, 3]
    with pytest.raises(newt.ProgramError, match=r"Holds\.table is a Constant"):
        newt.run(Holds(table, lambda self: setattr(self, "table", {})), inline=True)
    with pytest.raises(newt.ProgramError, match="read-only"):
        newt.run(Holds(table, lambda self: self.table["a"].fill(0)), inline=True)
    assert table["a"].flags.writeable


def test_state_that_cannot_be_pickled_is_refused_on_the_client():
    with pytest.raises(newt.ProgramError, match=r"Holds\.change cannot be pickled"):
        newt.submit(Holds({}, threading.Lock()))


def test_generators_follow_the_seed_and_the_rank():
    def draw(self, comm):
        return newt.done((comm.rng.random(), np.random.random()))

    first = run(draw, seed=1).values
    assert first[:2] == run(draw, seed=1, ranks=2).values
    assert len({number for pair in first + run(draw, seed=2).values for number in pair}) == 12


def test_the_report_is_strict_json_however_large_or_odd_the_values():
    values = [np.zeros((100, 100)), {"nan": math.nan, 3: np.arange(2), "set": {1}}, object]
    assert run(lambda self, comm: newt.done(values[comm.rank])).report["result"] == [
        "<ndarray of shape (100, 100)>",
        {"nan": "nan", "3": [0, 1], "set": [1]},
        "<type>",
    ]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"rank": 2}, "did you mean 'ranks'"),
        ({"ranks": 2.5}, "ranks=2.5 is not valid"),
        ({"ranks": 10**6}, "<= 4096"),
        ({"memory": "lots"}, "not a size"),
        ({"reducers": 2}, "an option of MapReduce jobs only"),
    ],
)
def test_a_wrong_option_is_named(options, complaint):
    with pytest.raises(newt.InputError, match=complaint):
        newt.submit(Holds({}), **options)


class Aliases(newt.Program):
    first: newt.Constant[np.ndarray]
    factor: newt.Constant[object]

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "factor"}

    @newt.step
    def start(self, comm):
        self.first, self.factor = np.zeros((2, 2)), threading.Lock()
        self.now = self.first.ravel()
        return self.add

    @newt.step
    def add(self, comm):
        self.now += 1


def test_a_constant_cannot_be_written_through_a_view_and_may_be_left_out_of_the_state():
    with pytest.raises(newt.ProgramError, match="read-only"):
        newt.run(Aliases(), inline=True)


def test_a_placeholder_that_later_holds_what_cannot_be_pickled():
    def start(self, comm):
        self.lock = threading.Lock() if comm.superstep > 2 else None
        return newt.done() if comm.superstep == 9 else "start"

    with pytest.raises(newt.ProgramError, match=r"Steps\.lock cannot be pickled"):
        run(start)


def test_a_mask_is_not_dropped_silently():
    with pytest.raises(newt.ProgramError, match="would drop its mask"):
        run(lambda self, comm: comm.reduce("x", np.ma.masked_less([1, 2], 2)))


def with_class_attribute(value, change):
    def start(self, comm):
        change(self)
        return newt.done(1) if comm.superstep else "start"

    return newt.run(type("Keeps", (newt.Program,), {"start": newt.step(start), "kept": value})(), inline=True)


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ([], lambda self: self.kept.append(1)),
        ({"energy": []}, lambda self: self.kept["energy"].append(1)),
        (np.zeros(3), lambda self: self.kept.fill(1)),
        (0, lambda self: setattr(type(self), "kept", self.kept + 1)),
    ],
)
def test_state_in_the_class_is_refused(value, change):
    with pytest.raises(newt.ProgramError, match=r"changed Keeps\.kept, which belongs to the class"):
        with_class_attribute(value, change)


@pytest.mark.parametrize(
    ("value", "change"),
    [
        (0, lambda self: setattr(self, "kept", self.kept + 1)),
        (np.ones(2), lambda self: self.kept.setflags(write=False)),
        (None, lambda self: setattr(type(self), "kept", threading.Lock())),
        ([scipy.sparse.csr_array(([1], [0], [0, 1])), np.empty(0), len], lambda self: self.kept[0].sum_duplicates()),
    ],
)
def test_defaults_tables_and_handles_may_be_in_the_class(value, change):
    assert with_class_attribute(value, change).values == [1, 1]


def test_a_file_that_will_go_with_its_container_is_mentioned_once(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "given.txt").touch()
    files = StrayFiles(watch=True)
    files.mention()
    for name in ("snap.npy", "later.npy"):
        (tmp_path / name).touch()
        files.mention()
    assert [line.partition(" will be deleted")[0] for line in capsys.readouterr().err.splitlines()] == ["snap.npy"]
