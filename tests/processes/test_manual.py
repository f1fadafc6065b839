"""The manual's whole programs run, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.parametrize(("page", "printed"), [("README.md", "3.1"), ("docs/bsp.md", "[rank 3] hello")])
def test_the_first_example_runs(tmp_path, page, printed):
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1])
    assert printed in subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path, text=True)


def test_links():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
