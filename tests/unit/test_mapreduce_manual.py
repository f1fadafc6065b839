"""The examples in the pages on MapReduce, input and Streaming run as they are printed, in this process."""

import re
import shlex
from functools import partial

import pandas as pd
import pytest
from click.testing import CliRunner

import newt_yarn as newt
from newt_yarn.cli.streaming import streaming
from tests.reading import write
from tests.support import ROOT

MAP = "#!/usr/bin/env python\nimport sys\nfor word in sys.stdin.read().split(): print(word)\n"
SUM = "#!/usr/bin/env python\nwords = open(0).read().split()\nfor word in set(words): print(word, words.count(word))\n"


@pytest.fixture(autouse=True)
def _books(tmp_path, monkeypatch, isolated):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(newt, "run", partial(newt.run, inline=True))
    for name, text in {"books/a.txt": "b a b\n", "map.py": MAP, "sum.py": SUM}.items():
        write(tmp_path / name, text)


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def executed(code):
    exec(code, names := {"newt": newt})
    return names


def test_mapreduce():
    per_record, batch = map(executed, blocks("mapreduce.md"))
    assert dict(per_record["result"].records()) == {"a": 1, "b": 2}
    assert dict(newt.run(batch["WordCount"](), input="books/").records()) == {"a": 1, "b": 2}


def test_inputs():
    pd.DataFrame({"day": "2026-01-01", "price": [1, 2]}).to_parquet("orders", partition_cols="day")
    pd.DataFrame({"day": "2026-01-02", "price": [2.5], "discount": 1}).to_parquet("orders", partition_cols="day")
    (example,) = map(executed, blocks("inputs.md"))
    assert dict(example["result"].records()) == {"2026-01-01": 3, "2026-01-02": 1.5}


@pytest.mark.parametrize("language", ["python", "sh"])
def test_streaming(tmp_path, language):
    (example,) = blocks("streaming.md", language)
    if language == "sh":
        assert CliRunner().invoke(streaming, [*shlex.split(example)[2:], "--inline"]).exit_code == 0
    else:
        executed(example)
    lines = [line for part in tmp_path.glob("counts/part-*") for line in part.read_text().splitlines()]
    assert sorted(lines) == ["a 1\t", "b 2\t"]
