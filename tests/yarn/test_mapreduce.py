"""Plain MapReduce, and voting within one cluster, on real YARN and HDFS."""

import pytest

import newt_yarn as newt
from newt_yarn.storage import bundles, locate
from tests.jobs import Count, assert_right
from tests.processes.test_mapreduce import STREAMING_COUNT, BatchCount, book_counts, kill_a_worker_midway
from tests.reading import write
from tests.support import shared_data


def put(folder, url, conf):
    target = locate(url, conf)
    target.mkdir(parents=True)
    for path in folder.iterdir():
        (target / path.name).create([path.read_bytes()])
    return url


@pytest.mark.parametrize("job", [Count(), BatchCount(), STREAMING_COUNT], ids=["record", "batch", "streaming"])
def test_the_books_through_each_interface_with_a_worker_killed_midway(yarn, job):
    folder = f"hdfs:///{type(job).__name__} é+$x"
    books = put(shared_data("books"), f"{folder}/books", yarn.confs[0])
    handle = newt.submit(job, on=yarn.on, input=books, output=f"{folder}/counts", split_size=10_000, workers=2)
    kill_a_worker_midway(handle)
    result = handle.result()
    assert {word: int(count) for word, count in result.records()} == book_counts()
    assert result.report["executions"] > result.report["tasks"]
    assert result.report["local_maps"] > 0
    assert sorted(locate(f"{folder}/counts", yarn.confs[0]).list()) == ["_SUCCESS", "part-00000"]


class Sizes(newt.MapReduce):
    def map(self, row):
        with newt.context().open(newt.context().source) as file:
            yield row["day"], (row["n"], len(file.read()))


def test_small_files_are_uploaded_together(yarn, tmp_path):
    sizes = [2 * bundles.SMALL_BYTES if day == 7 else 10 + day for day in range(50)]
    for day, size in enumerate(sizes):
        write(tmp_path / f"in/day={day}/a.csv", f"n\n{day}".ljust(size, "\n"))
    handle = newt.submit(Sizes(), on=yarn.on, input=tmp_path / "in", workers=1)
    assert len(locate(f"{handle.job_dir}/inputs", yarn.confs[0]).list()) == 2
    assert dict(handle.result().records()) == dict(enumerate(enumerate(sizes)))


def test_replicas_within_one_cluster_run_on_distinct_nodes(yarn, books):
    options, expected = books
    with pytest.raises(newt.ClusterError, match="3 distinct hosts, but cluster 'cloud0' has 2"):
        newt.submit(Count(), **options, on=yarn.on, faults=2)
    handle = newt.submit(Count(), **options, on=yarn.on, faults=1, workers=2)
    assert_right(handle.result(), expected, options["output"])
    for certificate in handle.certified().course.certified.values():
        assert len({ballot.vote.host for ballot in certificate.ballots}) == 2
