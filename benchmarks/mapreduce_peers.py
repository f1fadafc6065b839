"""The peers of `benchmarks.mapreduce`, each a whole command on two cores.

python benchmarks/mapreduce_peers.py FUNCTION INPUT OUTPUT
"""

import os
import sys
from operator import add
from typing import Any

CORES = 2


def spark(source: str) -> Any:
    from pyspark.sql import SparkSession

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.local.dir": os.path.dirname(source),
        "spark.sql.shuffle.partitions": CORES,  # faster here than the default of 200
        "spark.ui.enabled": "false",
    }
    return SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate()


def lines(source: str) -> Any:
    return spark(source).sparkContext.textFile(source)


def save(pairs: Any, output: str) -> None:
    pairs.map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(output)


def rdd_wordcount(source: str, output: str) -> None:
    save(lines(source).flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add), output)


def rdd_longest(source: str, output: str) -> None:
    def lengths(line: str) -> list[tuple[str, int]]:
        length = len(line)
        return [(word, length) for word in line.split()]

    save(lines(source).flatMap(lengths).reduceByKey(max), output)


def rdd_index(source: str, output: str) -> None:
    def postings(line: str) -> list[tuple[str, int]]:
        number, *words = line.split()
        document = int(number)
        return [(word, document) for word in set(words)]

    grouped = lines(source).flatMap(postings).groupByKey()
    save(grouped.mapValues(lambda documents: str(sorted(documents)).replace(" ", "")), output)


def rdd_sort(source: str, output: str) -> None:
    lines(source).sortBy(lambda line: line).saveAsTextFile(output)


def frame_wordcount(source: str, output: str) -> None:
    from pyspark.sql import functions as f

    words = spark(source).read.text(source).select(f.explode(f.split("value", " ")).alias("word"))
    words.groupBy("word").count().write.csv(output, sep="\t")


def frame_aggregate(source: str, output: str) -> None:
    from pyspark.sql import functions as f

    stores = spark(source).read.parquet(source).groupBy("store")
    sale = f.col("price") * f.col("quantity")
    totals = f.count("*").alias("sales"), f.sum(sale).alias("revenue"), f.max("price").alias("top_price")
    stores.agg(*totals, f.mean(sale).alias("mean_sale")).write.parquet(output)


def duck(query: str, output: str, options: str) -> None:
    import duckdb

    os.mkdir(output)
    duckdb.connect(config={"threads": CORES}).execute(f"copy ({query}) to '{output}/part-0' ({options})")


def duck_wordcount(source: str, output: str) -> None:
    text = f"read_csv('{source}', columns = {{'line': 'varchar'}}, header = false, auto_detect = false)"
    words = f"select unnest(string_split(line, ' ')) as word from {text}"
    duck(f"select word, count(*) from ({words}) group by word", output, "format csv, delimiter '\t', header false")


def duck_aggregate(source: str, output: str) -> None:
    totals = "count(*) sales, sum(price * quantity) revenue, max(price) top_price, avg(price * quantity) mean_sale"
    duck(f"select store, {totals} from read_parquet('{source}') group by store", output, "format parquet")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
