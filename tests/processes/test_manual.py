"""The manual's whole programs run, and its links lead somewhere."""

import json
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, newt_json


def test_the_first_example_runs(tmp_path):
    (tmp_path / "example.py").write_text(
        re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    )
    assert "3.1" in subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path, text=True)


def test_the_bsp_guide_runs_from_top_to_bottom_and_so_does_its_command(tmp_path):
    text = (ROOT / "docs/bsp.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    (tmp_path / "average.py").write_text(blocks[0])
    (tmp_path / "guide.py").write_text("".join(blocks))
    printed = subprocess.check_output([sys.executable, "guide.py"], cwd=tmp_path, text=True)
    first, so_far, later = (json.loads(line) for line in printed.splitlines() if "hello" not in line)
    assert (first, so_far, later) == ([pytest.approx(0.5, abs=0.03)] * 4, [], [pytest.approx(0.5, abs=0.03)] * 2)
    assert newt_json(*re.search(r"`newt (run .*?)`", text)[1].split(), cwd=tmp_path)["result"] == first


def test_links():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
