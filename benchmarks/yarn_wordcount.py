"""Word count on a mini-cluster, from submitting to output on HDFS, beside PySpark RDD and Hadoop's Java MapReduce.

python -m benchmarks.yarn_wordcount [--megabytes 250]

Each gets two one-core workers and two reducers, and finds its runtime already on the nodes. Needs Maven and a JDK.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import hadoop_mapreduce
from benchmarks.harness import NEWT, mini_cluster, row, scratch, timed
from newt_yarn.clusters.minicluster.layout import Cloud, Cluster
from newt_yarn.storage import StoredPath, locate

WORKERS = 2
VOCABULARY = 200_000
WORDS_IN_A_LINE = 12

NEWT_JOB = """\
import newt_yarn as newt

class WordCount(newt.MapReduce):
    def map(self, line):
        for word in line.split():
            yield word, 1

    def reduce(self, word, counts):
        yield word, sum(counts)

    combine = reduce
"""
SPARK_JOB = f"""\
import sys
from operator import add
from pyspark import SparkContext

with SparkContext() as spark:
    counts = spark.textFile(sys.argv[1]).flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add, {WORKERS})
    counts.map(lambda pair: "%s\\t%d" % pair).saveAsTextFile(sys.argv[2])
"""


def zipf_text(size: int) -> Iterator[bytes]:
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (VOCABULARY, 10), np.uint8)
    lengths = rng.integers(2, 11, VOCABULARY)
    words = np.array([word[:length].tobytes() for word, length in zip(letters, lengths, strict=True)], object)
    weights = 1 / np.arange(1, VOCABULARY + 1)
    while size > 0:
        lines = rng.choice(words, (20_000, WORDS_IN_A_LINE), p=weights / weights.sum())
        yield (part := b"".join(b" ".join(line) + b"\n" for line in lines.tolist()))
        size -= len(part)


def newt(on: Path, folder: Path, source: StoredPath, output: StoredPath) -> float:
    (folder / "count.py").write_text(NEWT_JOB)
    flags = ["--on", on, "--workers", WORKERS, "--reducers", WORKERS, "--input", source, "--output", output]
    return timed([*NEWT, "run", f"{folder / 'count.py'}:WordCount", *flags])[0]


def spark(cloud: Cloud, folder: Path, source: StoredPath, output: StoredPath) -> float:
    import pyspark

    (folder / "spark_count.py").write_text(SPARK_JOB)
    home = Path(pyspark.__file__).parent
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.executor.cores": 1,
        "spark.executor.instances": WORKERS,
        "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.pyspark.python": sys.executable,
        "spark.ui.enabled": "false",
        "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
        "spark.yarn.jars": f"local:{home}/jars/*",
        "spark.yarn.populateHadoopClasspath": "false",
    }
    flags = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    variables = {"HADOOP_CONF_DIR": str(cloud.conf), "SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1"}
    command = [home / "bin" / "spark-submit", "--master", "yarn", *flags, folder / "spark_count.py", source, output]
    return timed(command, env=os.environ | variables, cwd=folder)[0]


def lines_of(output: StoredPath) -> list[bytes]:
    return sorted(line for name in output.files() for line in (output / name).read().splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=250)
    megabytes = parser.parse_args().megabytes
    with scratch() as folder, mini_cluster(folder) as on:
        cloud = Cluster.load(on.parent).clouds[0]
        java = hadoop_mapreduce.word_count(cloud, hadoop_mapreduce.install(cloud), folder, WORKERS)
        home = locate("hdfs:///tmp/wordcount", str(cloud.conf))
        home.mkdir(parents=True)
        text = home / "text"
        text.create(zipf_text(megabytes * 10**6))
        peers = {
            "spark": ("PySpark RDD on YARN", spark(cloud, folder, text, home / "spark"), "0.5"),
            "java": ("Hadoop's Java MapReduce", timed([*java, text, home / "java"])[0], "0.33"),
        }
        ours = newt(on, folder, text, home / "newt")
        counts = lines_of(home / "newt")
        for name, (peer, theirs, target) in peers.items():
            if not counts or lines_of(home / name) != counts:
                raise RuntimeError(f"{peer} gave other counts")
            row(f"word count of {megabytes} MB on the mini-cluster", ours, peer, theirs, target=target)


if __name__ == "__main__":
    main()
