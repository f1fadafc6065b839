"""`newt clean` on a local folder that stands for the one on HDFS."""

import os

import pytest

from newt_yarn.client import environments, unused_environments
from newt_yarn.client.inventory import Listed
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import ClusterError, IntegrityError
from newt_yarn.storage import documents, locate
from newt_yarn.storage.jobdir import JobDir, Launch
from newt_yarn.storage.local import LocalPath

NEEDED, UNUSED = "a" * 32 + ".tar.gz", "b" * 32 + ".tar.gz"
CLUSTER = Cluster(name="one", hadoop_conf="/nowhere")


class Folder(LocalPath):
    def modified(self):
        return {name: os.path.getmtime((self / name).path) for name in self.list()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := Folder(str(tmp_path / "environments"))).mkdir()
    for name in (NEEDED, UNUSED):
        (folder / name).create([])
        os.utime((folder / name).path, (0, 0))
    monkeypatch.setattr(environments, "folder_of", lambda _: folder)
    monkeypatch.setattr(unused_environments, "HdfsPath", Folder)
    return folder


def archives(folder):
    return [name for name in folder.list() if name.endswith(".tar.gz")]


def test_a_job_whose_state_is_unknown_keeps_its_archive(folder, tmp_path):
    """As one of release 0.1.0, which left no loan, while YARN does not answer."""
    (place := JobDir(locate(str(tmp_path / "job")))).root.mkdir()
    launch = Launch(1, str(place), "", {}, {}, 1, CLUSTER, 0.0, 1, archives={"environment": str(folder / NEEDED)})
    documents.write(place.launch_file(1), launch)
    (tmp_path / "notes.txt").touch()
    jobs = [Listed(str(one), "unreadable") for one in (place, tmp_path / "notes.txt", folder)]
    unused_environments.plan(CLUSTER, jobs, 0).carry_out()
    assert archives(folder) == [NEEDED]

    (tmp_path / "job" / "launch-2.json").write_text("damaged")
    with pytest.raises(IntegrityError):
        unused_environments.plan(CLUSTER, jobs, 0)


def test_nothing_goes_from_a_cluster_whose_jobs_could_not_be_listed(folder):
    with pytest.raises(ClusterError, match="could not be listed"):
        unused_environments.plan(CLUSTER, [Listed(CLUSTER.name, "unreadable")], 0)


def test_an_archive_that_is_lent_while_clean_waits_for_an_answer_stays(folder):
    plan = unused_environments.plan(CLUSTER, [], 0)
    documents.write(folder / "loan-1.json", environments.Loan("job", [NEEDED]))
    plan.carry_out()
    assert archives(folder) == [NEEDED]
