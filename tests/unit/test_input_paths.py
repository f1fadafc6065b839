import os

import pytest

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.listing import list_files
from newt_yarn.mapreduce.plan import Piece, Source
from newt_yarn.mapreduce.sources import find_sources
from newt_yarn.mapreduce.splits import plan_splits
from newt_yarn.storage import locate
from newt_yarn.units import MIB
from tests.reading import records_of, write


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *paths: [write(tmp_path / path, path) for path in paths]


def names(*patterns):
    return [source.name for source in find_sources(patterns, None, locate)]


def test_hidden_children_are_skipped_unless_named(make):
    make(*(f"_data/{name}" for name in ("part-1", "part-0", "_SUCCESS", ".part-0.crc", "_logs/a", "day=1/part-0")))
    visible = ["_data/day=1/part-0", "_data/part-0", "_data/part-1"]
    assert names("_data") == names("_data/") == names("_data/*") == visible
    assert names("_data/_SUCCESS", "_data/_l*") == ["_data/_SUCCESS", "_data/_logs/a"]


@pytest.mark.parametrize("name", ["a b", "100%41", "k=v+w", "$HOME", 'it\'s "x"', "café", "a[1]", "{a,b}", "*", "a:b"])
def test_names_round_trip_and_win_over_globs(make, name):
    make(f"{name}/{name}.txt", "a1/a1.txt", "a/a.txt")
    for pattern in (name, f"{name}/{name}.txt", f"{name}/*.txt"):
        assert names(pattern) == records_of(pattern) == [f"{name}/{name}.txt"]


def test_globs_keep_the_users_spelling(make, tmp_path):
    make("logs/01/a.txt", "logs/02/a.txt", "logs/02/b.log", "logs/13/a.txt", "logs/file")
    assert names("./logs/0?/*.txt") == ["./logs/01/a.txt", "./logs/02/a.txt"]
    assert names("logs/{13,01}") == ["logs/01/a.txt", "logs/13/a.txt"]
    assert names("logs/[^0]*/a.txt") == ["logs/13/a.txt"]
    assert names(f"file://{tmp_path}/*/*/*.log") == [f"file://{tmp_path}/logs/02/b.log"]


def test_what_cannot_be_read_is_refused(make):
    make("a.txt", "b.xz", "c.parquet")
    os.mkfifo("pipe")
    causes = {
        "*.csv": "matches no file",
        "x": "does not exist",
        "pipe": "is a pipe",
        "b.xz": r"\.xz files",
        "": "empty",
    }
    for pattern, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            names("a.txt", pattern)
    with pytest.raises(InputError, match="is Parquet, and this job reads text"):
        find_sources(["c.parquet"], "text", locate)


def test_formats_come_from_extensions(make):
    make("a.CSV", "b.ndjson.gz", "c.snappy.parquet", "part-00000")
    found = find_sources(["."], None, locate, tables=False)
    assert [source.format for source in found] == ["csv", "jsonl", "parquet", "text"]


def test_small_files_are_packed_and_compressed_ones_stay_whole():
    sources = [Source(name, size, "text") for name, size in [("a", 30), ("b", 70), ("c.gz", 250), ("d", 150)]]
    assert plan_splits(sources, 100, "utf-8", open) == [
        [Piece(0, 0, 30), Piece(1, 0, 70)],
        [Piece(2, 0, 250)],
        [Piece(3, 0, 100)],
        [Piece(3, 100, 50)],
    ]


@pytest.mark.parametrize(("size", "count"), [(MIB, 1), (250 * MIB, 8), (2560 * MIB, 20)])
def test_default_split_sizes(size, count):
    assert len(plan_splits([Source("a", size, "text")], None, "utf-8", open)) == count


def test_too_many_splits_are_refused():
    with pytest.raises(InputError, match="more than 1,000,000 splits"):
        plan_splits([Source("a", 10**15, "text")], 64, "utf-8", open)


@pytest.mark.parametrize("inner", ["*", "day=1", "day=1/", "day=1/*.parquet", "*/*"])
def test_a_part_of_a_delta_table_is_refused_like_the_whole(tmp_path, inner):
    for folder in ("_delta_log", "day=1"):
        (tmp_path / folder).mkdir()
    (file := tmp_path / "day=1/a.parquet").touch()
    with pytest.raises(InputError, match="is a Delta Lake table"):
        list_files(f"{tmp_path}/{inner}", locate)
    assert list_files(str(file), locate) == [(str(file), 0)]
