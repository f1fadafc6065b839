import bz2
import gzip
import hashlib
import itertools
import random
import subprocess
import sys

import pyarrow as pa
import pytest

from newt_yarn.errors import InputError
from newt_yarn.mapreduce.formats import lines
from tests.reading import chunks_of, places_of, plan_of, records_of, tables_of, write

CODECS = {".gz": gzip.compress, ".bz2": bz2.compress, ".zst": lambda data: pa.compress(data, "zstd", asbytes=True)}


@pytest.mark.parametrize("seed", range(25))
def test_every_line_is_read_once_at_every_split_size(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(lines, "BLOCK_BYTES", rng.randint(1, 9))
    monkeypatch.setattr(lines, "_PROBE_BYTES", rng.randint(1, 5))
    data = "".join(rng.choices(["a", "é", "\n", "\r", "\r\n", "\x0b\u2028", "long line"], k=16)).encode()
    path = write(tmp_path / "text", data)
    expected = [line.decode() for line in data.splitlines()]
    offsets = list(itertools.accumulate(map(len, data.splitlines(keepends=True)), initial=0))[:-1]
    for size in range(1, len(data) + 2):
        digest = hashlib.sha256()
        chunks = chunks_of(plan_of(path, split_size=size), digest)
        assert [line for chunk in chunks for line in chunk.records()] == expected
        assert [line for chunk in chunks for line in chunk.table()["line"].to_pylist()] == expected
        assert b"".join(chunk.lines() for chunk in chunks).decode() == "".join(f"{line}\n" for line in expected)
        assert digest.digest() == hashlib.sha256(data).digest()
    assert places_of(path, split_size=7) == [f"{path}, byte offset {offset}" for offset in offsets]


@pytest.mark.parametrize("size", range(1, 12))
def test_a_byte_order_mark_is_dropped_at_the_start_only(tmp_path, size):
    assert records_of(write(tmp_path / "text", "\ufeffa\n\ufeffb"), split_size=size) == ["a", "\ufeffb"]


def test_empty_files_give_one_empty_split(tmp_path):
    for name in ("a.txt", "b.gz", "c.csv", "d.jsonl", "e.parquet"):
        write(tmp_path / name, "")
    assert plan_of(tmp_path).splits == [[]]
    assert records_of(write(tmp_path / "mark", "\ufeff")) == []


@pytest.mark.parametrize("read", [records_of, tables_of])
@pytest.mark.parametrize(("data", "offset"), [(b"one\ncaf\xe9\n", 7), ("one\n".encode("utf-16"), 0)])
def test_invalid_utf8_names_the_place_and_the_option(tmp_path, read, data, offset):
    with pytest.raises(InputError, match=rf"text, byte offset {offset}: not valid UTF-8.*encoding"):
        read(write(tmp_path / "text", data), split_size=4)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "utf-8-sig", "gb18030", "iso2022_jp"])
@pytest.mark.parametrize("extension", ["", ".gz"])
def test_other_encodings(tmp_path, monkeypatch, encoding, extension):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 3)
    data = "上\r\n日本\rb\n".encode(encoding)
    path = write(tmp_path / f"text{extension}", CODECS.get(extension, bytes)(data))
    assert records_of(path, encoding=encoding, split_size=2) == ["上", "日本", "b"]


def test_wrong_encodings_are_refused(tmp_path):
    path = write(tmp_path / "text", "ab".encode("utf-16")[:-1])
    with pytest.raises(InputError, match="byte offset 4: not valid UTF-16"):
        records_of(path, encoding="utf-16")
    with pytest.raises(InputError, match="'base64' is not a text encoding"):
        records_of(path, encoding="base64")


@pytest.mark.parametrize("extension", CODECS)
def test_all_members_are_read_and_truncation_is_an_error(tmp_path, extension):
    first, second = CODECS[extension](b"one\ntw"), CODECS[extension](b"o\nthree\n")
    path = tmp_path / f"text{extension}"
    assert records_of(write(path, first + second), split_size=5) == ["one", "two", "three"]
    for kept in range(1, len(second)):
        with pytest.raises(InputError, match="truncated"):
            records_of(write(path, first + second[:kept]))


def test_a_large_compressed_file_comes_in_small_chunks(tmp_path):
    chunks = chunks_of(plan_of(write(tmp_path / "text.gz", gzip.compress(b"123456789\n" * 1_000_000, 1))))
    sizes = [len(chunk.lines()) for chunk in chunks]
    assert sum(sizes) == 10_000_000
    assert max(sizes) <= lines.BLOCK_BYTES + 10


def test_a_changed_file_is_refused(tmp_path):
    plan = plan_of(write(tmp_path / "text", "one\n"))
    write(tmp_path / "text", "one\ntwo\n")
    with pytest.raises(InputError, match="has 8 bytes, but had 4"):
        chunks_of(plan)


def test_plain_text_needs_no_pyarrow(tmp_path):
    script = (
        "import sys; from tests.reading import records_of; print(records_of(sys.argv[1]), 'pyarrow' in sys.modules)"
    )
    command = [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}; {script}", write(tmp_path / "text", "a")]
    assert subprocess.check_output(command, text=True) == "['a'] False\n"
