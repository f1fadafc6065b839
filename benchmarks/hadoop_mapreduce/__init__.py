"""Hadoop's Java MapReduce as a peer on the mini-cluster, which has neither its jars nor its shuffle service."""

import subprocess
import time
import zipfile
from pathlib import Path

from benchmarks.harness import timed
from newt_yarn.clusters import minicluster
from newt_yarn.clusters.minicluster import readiness
from newt_yarn.clusters.minicluster.cache import cached
from newt_yarn.clusters.minicluster.layout import Cloud

HERE = Path(__file__).parent
OPENS = "--add-opens=java.base/java.lang=ALL-UNNAMED"
SHUFFLE = "<property><name>yarn.nodemanager.aux-services</name><value>mapreduce_shuffle</value></property>"
ANY_PORT = "<configuration><property><name>mapreduce.shuffle.port</name><value>0</value></property></configuration>"
WILDCARD_LISTENERS = {
    "hadoop-mapreduce-client-app": "org/apache/hadoop/mapred/TaskAttemptListenerImpl.class",
    "hadoop-yarn-common": "org/apache/hadoop/yarn/webapp/WebApps$Builder.class",
}
"""The classes through which a job's master listens on 0.0.0.0, by jar. No setting changes that."""


def install(cloud: Cloud) -> list[str]:
    """Starts the NodeManagers again with the shuffle service. Gives the class path for jobs."""
    pom = (HERE / "pom.xml").read_text()
    jars = cached("mapreduce", pom, _fetch)
    on_loopback = _held_to_loopback(jars, cloud.home / "mapreduce-on-loopback.jar")
    classpath = [str(on_loopback), *cloud.classpath, *map(str, sorted(jars.glob("hadoop-mapreduce-*.jar")))]
    running, since, started = minicluster.daemons(cloud.cluster.root), time.time(), []
    for node in cloud.nodemanagers:
        site = node.conf / "yarn-site.xml"
        site.write_text(site.read_text().replace("<configuration>", f"<configuration>{SHUFFLE}"))
        (node.conf / "mapred-site.xml").write_text(ANY_PORT)
        old = running[node.name]
        (java, *arguments), environment = old.cmdline(), old.environ()
        old.kill()
        old.wait()
        # The shuffle service has no setting for its address; the agent holds it to loopback.
        command = [java, f"-javaagent:{cloud.cluster.loopback_agent}", *arguments]
        environment["CLASSPATH"] = ":".join([str(node.conf), *classpath])
        with node.log.open("wb") as log:
            process = subprocess.Popen(command, cwd=node.home, env=environment, stdout=log, stderr=log)
        node.pid_file.write_text(str(process.pid))
        started.append((node, process))
    readiness.wait_until_serving(started, since)
    return classpath


def word_count(cloud: Cloud, classpath: list[str], folder: Path, reducers: int) -> list[object]:
    """Compiles the job, and gives the command that runs it on an input and an output."""
    java, joined = cloud.cluster.java, ":".join(classpath)
    timed([java.with_name("javac"), "-proc:none", "-cp", joined, "-d", folder, HERE / "WordCount.java"])
    settings = {
        "mapreduce.framework.name": "yarn",
        "mapreduce.application.classpath": ",".join(classpath),
        "yarn.application.classpath": ",".join(classpath),  # it goes before the other
        "mapreduce.job.reduces": reducers,
        "mapreduce.client.progressmonitor.pollinterval": 200,
    }
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    return [java, OPENS, "-cp", f"{folder}:{joined}", "WordCount", *flags]


def _held_to_loopback(jars: Path, target: Path) -> Path:
    """A jar of the listening classes with their one constant changed, to come first on the class path."""

    def constant(text: bytes) -> bytes:
        return b"\1" + len(text).to_bytes(2) + text

    with zipfile.ZipFile(target, "w") as patched:
        for jar, name in WILDCARD_LISTENERS.items():
            with zipfile.ZipFile(next(jars.glob(f"{jar}-[0-9]*.jar"))) as original:
                before, after = original.read(name).split(constant(b"0.0.0.0"))
            patched.writestr(name, before + constant(b"127.0.0.1") + after)
    return target


def _fetch(folder: Path) -> None:
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
    timed(["mvn", "--batch-mode", "--quiet", "--strict-checksums", "--file", HERE / "pom.xml", *goal])
