"""`--arg NAME=VALUE`."""

import sys
from pathlib import Path

import numpy as np
import pytest

from newt_yarn import InputError, ProgramError
from newt_yarn.cli.loading import instantiate, load_class

WEIGHTS = np.ones(2)


class Takes:
    def __init__(
        self,
        paths: list[Path] | None = None,
        shape=(1, 1),
        pattern: bytes = b"",
        weights=WEIGHTS,
        names: list[str] | None = None,
        name: str | None = None,
        limit: int | None = 3,
        free=None,
    ):
        self.given = locals()


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("paths=a.csv,2020", [Path("a.csv"), Path("2020")]),
        ("shape=20,30", (20, 30)),
        ("pattern=ACGT", b"ACGT"),
        ("weights=[1,2.5]", np.array([1, 2.5])),
        ("weights=1,2", np.array([1, 2])),
        ("names=007,no", ["007", "no"]),
        ("name=none", "none"),
        ("limit=None", None),
        ("free=a,b", "a,b"),
        ("free=1e3", 1000.0),
    ],
)
def test_a_value_follows_its_annotation_or_default(argument, value):
    assert repr(instantiate(Takes, [argument]).given[argument.partition("=")[0]]) == repr(value)


@pytest.mark.parametrize("argument", ["limit=1.5", "limit=yes", "weights=a,b"])
def test_one_that_does_not_fit_is_refused(argument):
    with pytest.raises(InputError, match="is not a valid"):
        instantiate(Takes, [argument])


def test_a_module_in_this_folder_is_found_and_cannot_start_a_job_as_it_loads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "unguarded.py").write_text("import newt_yarn as newt\nnewt.run(newt.Program())")
    with pytest.raises(ProgramError, match="put it under `if __name__"):
        load_class("unguarded:Any")
