import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest

from newt_yarn.clusters import config, minicluster, skein_jar
from newt_yarn.clusters.minicluster.layout import Cluster
from newt_yarn.clusters.skein_support import skein
from newt_yarn.storage import hadoop_conf
from tests.support import marked_processes, until


@pytest.fixture(scope="session", autouse=True)
def _tools():
    if missing := [tool for tool in ("java", "mvn") if shutil.which(tool) is None]:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"the mini-cluster needs {' and '.join(missing)}")


class Yarn:
    """A running mini-cluster."""

    def __init__(self, root: Path):
        self.root = root
        self.on = str(root / "clusters.yaml")
        self.confs = [cluster.hadoop_conf for cluster in config.load(self.on)]

    def applications(self, cloud=0, states="NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"):
        """By default, those that have not ended."""
        address = hadoop_conf.settings(self.confs[cloud])["yarn.resourcemanager.webapp.address"]
        url = f"http://{address}/ws/v1/cluster/apps?states={states}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return (json.load(answer)["apps"] or {}).get("app", [])

    def containers(self):
        """Every process that runs in a container."""
        found = []
        for process in marked_processes("NEWT_MINICLUSTER", str(self.root)):
            try:
                found += [process] if "CONTAINER_ID" in process.environ() else []
            except psutil.Error:
                continue
        return found

    def node_of(self, pid):
        """The name of the NodeManager that started a process."""
        above = psutil.Process(pid).parents()
        return next(name for name, daemon in minicluster.daemons(self.root).items() if daemon in above)

    def assert_idle(self):
        left = [(conf, app["id"]) for cloud, conf in enumerate(self.confs) for app in self.applications(cloud)]
        for conf, application in left:  # or every later test would fail too
            subprocess.run([Path(conf).parent / "bin/yarn", "application", "-kill", application], check=False)
        assert not left
        until(lambda: not self.containers(), "the containers to end", seconds=15)


def stock_skein():
    """Skein's own command; where its jar cannot run, with the patched one."""
    if skein_jar.stock_runs_here():
        return [Path(sys.executable).with_name("skein")]
    with_jar = "import sys, skein.cli, skein.core; skein.core._SKEIN_JAR = sys.argv.pop(1); skein.cli.main()"
    return [sys.executable, "-c", with_jar, skein_jar.portable(Path(skein.core._SKEIN_JAR))]


def running_cluster(root, **shape):
    """The one that NEWT_TEST_MINICLUSTER names, if it has this shape, or else a new one."""
    if given := os.environ.get("NEWT_TEST_MINICLUSTER"):
        record = Cluster.load(Path(given)).record
        if {"clouds": 1} | shape == {"clouds": record.clouds, "nodes": record.nodes}:
            yield Yarn(Path(given).resolve())
            return
    minicluster.up(root, **shape)
    try:
        yield Yarn(root)
    finally:
        minicluster.down(root)


@pytest.fixture(scope="session")
def _one_cluster(tmp_path_factory):
    yield from running_cluster(tmp_path_factory.mktemp("yarn"), nodes=2)


@pytest.fixture
def yarn(_one_cluster, isolated):
    """One cluster of two nodes. The test must leave no application or container on it."""
    yield _one_cluster
    _one_cluster.assert_idle()


@pytest.fixture(scope="session")
def _three_clusters(tmp_path_factory):
    yield from running_cluster(tmp_path_factory.mktemp("clouds"), clouds=3, nodes=1)


@pytest.fixture
def three_clouds(_three_clusters, isolated):
    """Three clusters of one node each."""
    yield _three_clusters
    _three_clusters.assert_idle()
