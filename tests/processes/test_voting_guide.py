"""The examples of docs/voting.md run. Local clouds stand in for clusters; tests/yarn has the real ones."""

import re
import shlex
import shutil

import pytest

from newt_yarn.clusters import config
from tests.jobs import read_text
from tests.reading import write
from tests.support import ROOT, newt_json

LOCALLY = {"--on three.yaml": "--clouds 3", "--on yarn": "", "hdfs:///": ""}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/voting.md").read_text(), re.DOTALL)


def test_the_commands(tmp_path):
    text = "".join(blocks("sh"))
    for written, local in LOCALLY.items():
        text = text.replace(written, local)
    write(tmp_path / "books/one.txt", "to be or not to be\n")
    write(tmp_path / "A.mtx", "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 2\n2 1 1\n2 2 3\n")
    job_dir = None
    for line in dict.fromkeys(tuple(shlex.split(line, comments=True)[1:]) for line in text.splitlines()):
        if line[0] == "wordcount":
            shutil.rmtree(tmp_path / "counts", ignore_errors=True)
        found = newt_json(*(job_dir if word == "JOB_DIR" else word for word in line), cwd=tmp_path)
        assert found["f"] == 1, line
        if line[0] == "wordcount":
            job_dir = found["job_dir"]
            assert read_text(tmp_path / "counts") == {"to": 2, "be": 2, "or": 1, "not": 1}
    assert list(map(float, (tmp_path / "x.txt").read_text().split())) == pytest.approx([1, 1])


def test_the_file_of_clusters(tmp_path):
    (text,) = blocks("yaml")
    for folder in re.findall(r"/etc/(\w+/conf)", text):
        write(tmp_path / folder / "core-site.xml", "<configuration/>")
    clusters = config.load(str(write(tmp_path / "three.yaml", text.replace("/etc/", ""))))
    assert [cluster.name for cluster in clusters] == ["east", "west", "north"]
