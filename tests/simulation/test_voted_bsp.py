"""Voted BSP jobs pass their seeds, and fail them when a rule is broken."""

import dataclasses
import re
from collections import Counter

import pytest

from newt_yarn.appmaster.voted_bsp import conductor
from newt_yarn.appmaster.voted_bsp.conductor import Conductor
from newt_yarn.appmaster.voted_bsp.replica import Replica
from newt_yarn.appmaster.voted_bsp.storage import StateStore
from newt_yarn.client.certified.stretches import CertifiedStretches
from tests.simulation.run import simulate

FAULTS = {
    *(f"{part} flipped{when}" for part in ("state", "constant", "message") for when in ("", " in the last stretch")),
    *("container killed", "container frozen", "process killed", "launch failed", "link broken", "stream stalled"),
    *("master killed", "master paused", "master overtaken", "job resumed", "link cut", "cloud cut off", "cloud lost"),
    *(
        "storage error",
        "storage slowed",
        "read unanswered",
        "file damaged",
        "clock read",
        "rank slowed",
        "transfers slowed",
    ),
    *("a copy of the result damaged", "result lost"),
    *("vote withheld", "Byzantine agree", "Byzantine lie", "Byzantine claim a bug", "Byzantine forge certificate"),
}


def test_every_seed_is_safe_and_finishes_and_every_kind_of_fault_fires():
    fired, together = Counter(), set()
    for seed in range(200):
        run = simulate(seed, voted_bsp=True)
        if run.failure:
            pytest.fail(run.story(), pytrace=False)
        fired += run.world.fired
        if any("flipped" in kind for kind in run.world.fired):
            together.update(run.world.fired)
    assert fired.keys() >= FAULTS
    assert together >= {"process killed", "container killed", "master killed", "cloud lost", "file damaged"}


def keep_a_state_that_lost(real, self, replica):
    made = dict(replica.made)
    cast = real(self, replica)
    if replica.astray:
        self._states.here |= {stretch: one.checkpoint for stretch, one in made.items() if one.checkpoint}
    return cast


def run_ahead_without_a_bound(real, self):
    real(self)
    for replica in self._roster.running:
        if replica.next > self._roster.open + conductor.AHEAD:
            replica.go_on(self._now)


def delete_old_constants(real, self, command):
    real(self, dataclasses.replace(command, kept=frozenset()))


def go_on_without_a_checkpoint(real, self, command):
    events = real(self, command)
    if any(hasattr(event, "report") for event in events):
        self._send(command.container, command.command)
        return []
    return events


def look_in_one_cloud_only(real, self, name, read):
    for cloud in self.clouds.values():
        if (cloud.place.generation() / name).exists():
            return read(cloud.place.generation() / name)
    return real(self, name, read)


@pytest.mark.parametrize(
    ("owner", "name", "sabotage", "caught_by"),
    [
        (Conductor, "_vote", keep_a_state_that_lost, "uncertified state"),
        (Conductor, "_arrange", run_ahead_without_a_bound, "stretches ahead"),
        (StateStore, "_delete", delete_old_constants, "needed was deleted"),
        (CertifiedStretches, "_from_any", look_in_one_cloud_only, "cannot read the result"),
        (Replica, "_execute", go_on_without_a_checkpoint, "a sound replica was wrong"),
    ],
)
def test_a_broken_rule_is_caught(monkeypatch, owner, name, sabotage, caught_by):
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: sabotage(real, *arguments))
    runs = (simulate(seed, voted_bsp=True) for seed in range(500))
    caught = next((run for run in runs if re.search(caught_by, run.failure)), None)
    assert caught
    assert "--voted-bsp" in caught.story()
    monkeypatch.undo()
    assert not simulate(caught.seed, voted_bsp=True).failure
