"""Hadoop's jars: those of an installation, or else those that Maven fetches."""

import logging
import os
import shutil
import subprocess
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from newt_yarn.errors import ClusterError

from .cache import cached

_log = logging.getLogger(__name__)

_INSTALLED_FOLDERS = (
    "common/lib",
    "common",
    "hdfs/lib",
    "hdfs",
    "mapreduce",
    "yarn/lib",
    "yarn",
    "yarn/timelineservice",
)


@dataclass(frozen=True)
class Jars:
    root: Path
    folders: list[str]  # Relative to the root, in class path order.


def find_jars(java_home: Path) -> Jars:
    if home := os.environ.get("HADOOP_HOME"):
        share = Path(home, "share", "hadoop").absolute()
        if share.is_dir():
            return _installed(share)
    pom = resources.files(__package__).joinpath("pom.xml").read_text()
    return Jars(cached("hadoop", pom, lambda folder: _fetch(pom, folder, java_home)), ["jars"])


def _installed(share: Path) -> Jars:
    for needed in ("common/hadoop-common", "hdfs/hadoop-hdfs", "yarn/hadoop-yarn-server-resourcemanager"):
        if not any(share.glob(f"{needed}-[0-9]*.jar")):
            raise ClusterError(
                f"the Hadoop in HADOOP_HOME has no {share / needed}-VERSION.jar. "
                "Unset HADOOP_HOME to have Maven fetch Hadoop"
            )
    return Jars(share, [folder for folder in _INSTALLED_FOLDERS if (share / folder).is_dir()])


def _fetch(pom: str, folder: Path, java_home: Path) -> None:
    maven = shutil.which("mvn")
    if maven is None:
        raise ClusterError(
            "the mini-cluster needs Maven to fetch Hadoop once, and there is no mvn on PATH. "
            "Install Maven, or set HADOOP_HOME to an installed Hadoop"
        )
    _log.info("Fetching Hadoop with Maven (100 MB, only this once)")
    (folder / "pom.xml").write_text(pom)
    fetch = subprocess.run(
        [
            maven,
            "--batch-mode",
            "--quiet",
            "--strict-checksums",
            "dependency:copy-dependencies",
            "-DincludeScope=runtime",
            "-DoutputDirectory=jars",
        ],
        cwd=folder,
        env={**os.environ, "JAVA_HOME": str(java_home)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if fetch.returncode != 0:
        lines = fetch.stdout.strip().splitlines()
        cause = next((line for line in lines if "[ERROR]" in line), "\n".join(lines[-5:]))
        raise ClusterError(f"Maven could not fetch Hadoop: {cause}")
