"""`newt pagerank` beside one SciPy process and a Spark DataFrame loop. Each reads the text and writes the scores."""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import newt_command, row, scratch, timed

# It knows that the ids are small integers, and it may use every core to parse. Like ours, it keeps the
# matrix in coordinate form, since converting to CSR costs more than it saves.
SCIPY = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv as csv, scipy.sparse
path, output, iterations = sys.argv[1], sys.argv[2], int(sys.argv[3])
table = csv.read_csv(path, csv.ReadOptions(column_names=["s", "t"]), csv.ParseOptions(delimiter="\\t"))
sources, targets = table["s"].to_numpy(), table["t"].to_numpy()
present = np.zeros(max(sources.max(), targets.max()) + 1, bool)
present[sources] = present[targets] = True
ids, place = np.flatnonzero(present), np.cumsum(present, dtype=np.int32) - 1
sources, targets, n = place[sources], place[targets], len(ids)
degree = np.bincount(sources, minlength=n)
links = scipy.sparse.coo_array(((0.85 / np.maximum(degree, 1))[sources], (targets, sources)), shape=(n, n))
dangling, x = np.flatnonzero(degree == 0), np.full(n, 1 / n)
for _ in range(iterations):
    new = links @ x
    new += (0.15 + 0.85 * x[dangling].sum()) / n
    x, change = new, np.abs(new - x).sum()
csv.write_csv(pa.table({"id": ids, "x": x}), output, csv.WriteOptions(include_header=False, delimiter="\\t"))
"""

SPARK = """
import sys
from pyspark.sql import SparkSession, functions as F
path, output, iterations = sys.argv[1], sys.argv[2], int(sys.argv[3])
spark = (
    SparkSession.builder.master("local[2]").config("spark.driver.memory", "4g").config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.sql.shuffle.partitions", 2).getOrCreate()
)
edges = spark.read.csv(path, sep="\\t", schema="id int, target int").repartition("id").cache()
ends = edges.select("id", F.lit(1).alias("out")).union(edges.select("target", F.lit(0)))
vertices = ends.groupBy("id").agg(F.sum("out").alias("degree")).cache()
n = vertices.count()
scores = vertices.withColumn("score", F.lit(1 / n))
for _ in range(iterations):
    dangling = scores.where("degree = 0").agg(F.sum("score")).first()[0] or 0.0
    shares = scores.where("degree > 0").select("id", (F.col("score") / F.col("degree")).alias("share"))
    sums = edges.join(shares.hint("shuffle_hash"), "id").groupBy(F.col("target").alias("id")).sum("share")
    score = (0.15 + 0.85 * dangling) / n + 0.85 * F.coalesce("sum(share)", F.lit(0.0))
    scores = vertices.join(sums.hint("shuffle_hash"), "id", "left").select("id", "degree", score.alias("score"))
    scores = scores.localCheckpoint()
scores.select("id", "score").write.csv(output, sep="\\t")
"""


def write_graph(path: Path, edges: int) -> Path:
    """Like a crawl: ten edges a vertex, listed by source. Most go to nearby ids, and the rest to popular ones."""
    rng, vertices = np.random.default_rng(0), edges // 10
    weights = rng.pareto(2, vertices) * (rng.random(vertices) > 0.1)
    sources = np.repeat(np.arange(vertices), rng.multinomial(edges, weights / weights.sum()))
    nearby = (sources + rng.integers(-500, 500, edges)) % vertices
    popular = rng.permutation(vertices)[(vertices * rng.random(edges) ** 3).astype(int)]
    table = pa.table({"source": sources, "target": np.where(rng.random(edges) < 0.7, nearby, popular)})
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(include_header=False, delimiter="\t"))
    return path


def check_same(ours: Path, theirs: Path) -> None:
    first, second = (
        np.concatenate([np.loadtxt(part) for part in sorted(path.glob("part-*")) or [path]]) for path in (ours, theirs)
    )
    np.testing.assert_allclose(first, second[np.argsort(second[:, 0])], rtol=1e-9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--no-spark", action="store_true")
    arguments = parser.parse_args()
    with scratch() as folder:
        graph, count = write_graph(folder / "edges.tsv", arguments.edges), arguments.iterations
        work = f"PageRank, {arguments.edges:,} edges, {count} iterations, whole command"
        ours, theirs = [], []
        for run in range(3):
            flags = ["--output", folder / f"ours{run}", "--job-dir", folder / f"job{run}", "--ranks", 2]
            ours.append(newt_command("pagerank", graph, "--iterations", count, *flags)[0])
            theirs.append(timed([sys.executable, "-c", SCIPY, graph, folder / "scipy", count])[0])
        check_same(folder / "ours0", folder / "scipy")
        row(work, min(ours), "one SciPy process", min(theirs), target="1")
        if not arguments.no_spark:
            variables = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
            seconds, _ = timed([sys.executable, "-c", SPARK, graph, folder / "spark", count], env=variables, cwd=folder)
            check_same(folder / "ours0", folder / "spark")
            row(work, min(ours), "Spark DataFrame loop", seconds, target="0.1")


if __name__ == "__main__":
    main()
