import hashlib
import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from newt_yarn.errors import InputError
from newt_yarn.mapreduce import sources
from newt_yarn.mapreduce.formats import lines
from tests.reading import chunks_of, places_of, plan_of, records_of, tables_of, write

JSON_ROWS = [
    '{"id": 123456789012345678901234567890, "x": 1.0, "n": -0, "z": -0.0}',
    '{"x": NaN, "y": 1e999}',
    '{"text": "\\ud800 \u2028", "day": "2024-01-02"}',
    '[1, {"a": 1, "a": null}]',
    "-9223372036854775809",
]


def test_json_rows_are_what_json_gives_at_every_split_size(tmp_path):
    text = "\r\n \n".join(JSON_ROWS)
    path = write(tmp_path / "a.jsonl", text)
    for size in range(1, len(text) + 1):
        assert repr(records_of(path, split_size=size)) == repr([json.loads(row) for row in JSON_ROWS])
    assert places_of(path)[1] == f"{path}, byte offset {len(JSON_ROWS[0]) + 4}"


@pytest.mark.parametrize("read", [records_of, tables_of])
@pytest.mark.parametrize("broken", ['{"a": 1,}', '{\n"a": 1}', '{"a": 1} {"a": 2}'])
def test_broken_json_names_its_line(tmp_path, read, broken):
    with pytest.raises(InputError, match="byte offset 9: not JSON Lines"):
        read(write(tmp_path / "a.jsonl", '{"a": 1}\n' + broken))


def test_json_tables_share_one_schema(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 8)
    path = write(tmp_path / "a.jsonl", '{"a": 1, "b": null}\n{"b": {"c": []}}\n{"a": 0.5, "b": {"c": ["2024-01-02"]}}')
    assert pa.concat_tables(tables_of(path, split_size=4)).to_pylist() == [
        {"a": 1.0, "b": None},
        {"a": None, "b": {"c": []}},
        {"a": 0.5, "b": {"c": ["2024-01-02"]}},
    ]


def test_json_files_share_one_schema_that_is_stored_once(tmp_path):
    write(tmp_path / "a.jsonl", '{"a": 1}')
    write(tmp_path / "b.jsonl", '{"b": 2}')
    assert pa.concat_tables(tables_of(tmp_path, split_size=8)).to_pydict() == {"a": [1, None], "b": [None, 2]}
    assert sum(source.schema is not None for source in plan_of(tmp_path).sources) == 1


@pytest.mark.parametrize(
    ("late", "survey", "cause"),
    [
        ('{"a": "x"}', 1000, "keep one type"),
        ('{"a": 0.5}', 1, "byte offset 18.*keep one type"),
        ('{"b": 1}', 1, "byte offset 18.*unexpected field"),
        ('{"a": 12345678901234567891}', 1000, "byte offset 18: 12345678901234567891 would be rounded"),
    ],
)
def test_json_that_fits_no_table_is_refused(tmp_path, monkeypatch, late, survey, cause):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 8)
    monkeypatch.setattr(sources, "SURVEY_BYTES", survey)
    with pytest.raises(InputError, match=cause):
        tables_of(write(tmp_path / "a.jsonl", '{"a": 1}\n' * 2 + late))


@pytest.fixture
def parquet(tmp_path):
    rows = [{"n": n, "tags": ["x"] * (n % 3), "zip": f"0{n}"} for n in range(20)]
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=6)
    return tmp_path / "a.parquet", rows


def test_every_row_group_is_read_once(parquet):
    path, rows = parquet
    for size in range(17, path.stat().st_size + 100, 97):
        assert records_of(path, split_size=size) == rows
    assert places_of(path, split_size=100) == [f"{path}, row {number}" for number in range(1, 21)]


def test_the_digest_of_parquet_follows_its_bytes(parquet):
    def digest():
        chunks_of(plan_of(parquet[0]), found := hashlib.sha256())
        return found.digest()

    before = digest()
    assert digest() == before
    write(parquet[0], parquet[0].read_bytes().replace(b"019", b"018"))
    assert digest() != before


def test_truncated_parquet_is_refused(parquet):
    with pytest.raises(InputError, match="truncated, damaged or not Parquet"):
        records_of(write(parquet[0], parquet[0].read_bytes()[:-20]))


def test_long_strings_in_a_dictionary_come_in_small_chunks(tmp_path):
    pyarrow.parquet.write_table(pa.table({"text": ["x" * 2000] * 10_000}), tmp_path / "a.parquet")
    assert max(table.nbytes for table in tables_of(tmp_path)) < 5_000_000
