import pytest

from newt_yarn.appmaster.mapreduce.backlog import Backlog
from newt_yarn.voting.course import phases_of

HOSTS = {0: ["a"], 1: ["b"], 2: ["a", "b"], 3: ["b"]}


def order(backlog, machine, phase=0):
    return list(dict.fromkeys(backlog.candidates(phase, machine)))


@pytest.fixture(params=["located first", "located late"])
def backlog(request):
    backlog = Backlog(phases_of([("map", 4), ("reduce", 2)]))
    if request.param == "located first":
        backlog.locate(HOSTS)
    for task in range(6):
        backlog.put(task)
    if request.param == "located late":
        backlog.locate(HOSTS)
    return backlog


def test_a_machine_is_offered_its_own_blocks_first_and_then_the_rest(backlog):
    assert [order(backlog, machine) for machine in "abc"] == [[0, 2, 1, 3], [1, 2, 3, 0], [0, 1, 2, 3]]
    assert [backlog.is_near(task, "a") for task in range(5)] == [True, False, True, False, False]
    assert order(backlog, "b", phase=1) == [4, 5]


def test_a_task_that_was_taken_is_offered_nowhere_until_it_is_put_back(backlog):
    backlog.discard(2)
    assert (order(backlog, "a"), order(backlog, "b"), len(backlog)) == ([0, 1, 3], [1, 3, 0], 5)
    backlog.put(2)
    assert order(backlog, "a") == [0, 2, 1, 3]


def test_a_retry_goes_first_and_a_waiting_task_keeps_its_place(backlog):
    backlog.discard(3)
    backlog.put(3, first=True)
    backlog.put(1, first=True)
    assert order(backlog, "c") == [3, 0, 1, 2]
