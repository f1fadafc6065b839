"""The benchmarks and chaos runs are too long for this suite, but they must keep up with the code and the manual."""

import re
from importlib import import_module

from benchmarks.__main__ import RUNS
from tests.support import ROOT


def test_each_benchmark_loads_and_has_one_place_in_the_manual():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert sorted(re.findall(r"<!-- (.*) -->", manual)) == sorted(RUNS)
    for module, *_ in RUNS.values():
        assert import_module(f"benchmarks.{module}").__doc__


def test_the_chaos_runs_load():
    for name in ("endurance", "network", "storm"):
        assert import_module(f"tests.chaos.{name}").__doc__
