import csv
import gzip
import io
import random

import pytest

from newt_yarn.errors import InputError
from newt_yarn.mapreduce import sources
from newt_yarn.mapreduce.formats import lines
from tests.reading import chunks_of, places_of, plan_of, records_of, tables_of, write


def random_csv(rng):
    """Also quotes in the middle of unquoted fields, which no writer makes but people do."""
    cells = ["x", "", '""', '"x,"', '"\n"', '"x\r\n2,x"', '"x""\n"""', "5'1\"", '"x"y"', "é", "\ufeffx"]
    end = rng.choice(["\n", "\r\n", "\r"])
    text = end.join(["id,text", *(f"{rng.choice(cells)},{rng.choice(cells)}" for _ in range(8))]) + rng.choice(
        ["", end]
    )
    return text, list(csv.DictReader(io.StringIO(text, "")))


@pytest.mark.parametrize("seed", range(6))
def test_quoted_newlines_at_every_split_size(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(lines, "BLOCK_BYTES", rng.randint(8, 30))
    text, expected = random_csv(rng)
    path = write(tmp_path / "a.csv", text)
    for size in range(1, len(text) + 1):
        assert records_of(path, split_size=size) == expected
    assert len(plan_of(path, split_size=1).splits) > 1


def test_a_cut_within_quotes_beyond_the_survey_is_never_misread(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 8)
    monkeypatch.setattr(sources, "SURVEY_BYTES", 1)
    text = "a,b\n" + "x,y\n" * 6 + 'x,"one\nx,y\nx,two"\nx,y\n'
    path, outcomes = write(tmp_path / "a.csv", text), set()
    for size in range(1, len(text) + 1):
        try:
            outcomes.add(records_of(path, split_size=size) == list(csv.DictReader(io.StringIO(text))))
        except InputError as error:
            outcomes.add(str(error).rpartition(", ")[2])
    assert outcomes == {True, f"keep the file whole with split_size={len(text)}"}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2", "", "NA", " 3 "], [1, -2, None, None, 3]),
        (["1", "2", "0.5", "+1", "0e0"], [1.0, 2.0, 0.5, 1.0, 0.0]),
        (["", "", "7"], [None, None, 7]),
        (["true", "", "FALSE"], [True, None, False]),
        (["1", "9223372036854775807"], [1, 2**63 - 1]),
        (["90210", "01234"], None),
        (["1.5", "-007"], None),
        (["1", "12345678901234567890"], None),
        (["9007199254740993", "0.5"], None),
        (["1", "0x1F"], None),
        (["1", "+15551234"], None),
        (["1", "NA", "", "oops"], None),
        (["1", "true"], None),
        (["NA", ""], None),
        (["2024-01-02"], None),
    ],
)
@pytest.mark.parametrize("block", [4, 1000])
def test_a_column_has_one_type_that_damages_no_value(tmp_path, monkeypatch, cells, values, block):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    path = write(tmp_path / "a.csv", "a,b\n" + "".join(f"x,{cell}\n" for cell in cells))
    for size in (3, 1000):
        assert repr([row["b"] for row in records_of(path, split_size=size)]) == repr(values or cells)


def test_types_are_shared_by_files(tmp_path):
    write(tmp_path / "part-0", "id,n\n1,1\n")
    write(tmp_path / "part-1.gz", gzip.compress(b"n;id\n2.5;02\n"))
    assert repr(records_of(tmp_path, format="csv")) == repr([{"id": "1", "n": 1.0}, {"n": 2.5, "id": "02"}])


@pytest.mark.parametrize("late", ["0.5", "01234", "oops"])
def test_a_misfit_beyond_the_survey_is_an_error(tmp_path, monkeypatch, late):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 16)
    monkeypatch.setattr(sources, "SURVEY_BYTES", 1)
    with pytest.raises(InputError, match=f"byte offset 42: '{late}' does not fit the column 'n'"):
        tables_of(write(tmp_path / "a.csv", "n\n" + "1\n" * 20 + late + "\n2\n"))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname,price\r\nZoë,1.5\r\nBo,2\r\n",
        "\n\nname,price\n\nZoë,1.5\n   \nBo,2\n\n",
        "name;price\nZoë;1,5\nBo;2",
        "sep=;\nname;price\nZoë;1.5\nBo;2\n",
        "name\tprice\nZoë\t1.5\nBo\t2\n",
        "price, name\n1.5, Zoë\n2, Bo\n",
        "name,price,\nZoë,1.5,\nBo,2,\n",
        '"name"|"price"\n"Zoë"|"1.5"\n"Bo"|"2"\n',
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    expected = [{"name": "Zoë", "price": 1.5}, {"name": "Bo", "price": 2.0}]
    assert records_of(write(tmp_path / "a.csv", text), split_size=5) == expected
    assert records_of(write(tmp_path / "a.csv", text.lstrip("\ufeff").encode("utf-16")), encoding="utf-16") == expected


def test_booleans_and_missing_values_after_a_space(tmp_path):
    path = write(tmp_path / "a.csv", "id, paid, n\n1, false, NA\n2, true, 3\n3, , \n")
    assert [(row["paid"], row["n"]) for row in records_of(path)] == [(False, None), (True, 3), (None, None)]


def test_row_labels_are_kept(tmp_path):
    assert records_of(write(tmp_path / "a.csv", ",n\nx,1\n")) == [{"column_1": "x", "n": 1}]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a,b\n1,2\n \n\n3\n", r"byte offset 11: the row '3' has 1 field\(s\)"),
        ('a,b\n1,2\n3,"x\n4,5\n', "byte offset 8: a quote in this row is not closed"),
        ("Report,\na,b\n1,2\n", "column 2 has values, but no name"),
        ("1.5,2\n3,4\n", "starts with numbers"),
        ("a,a\n1,2\n", "names the column 'a' twice"),
        (b"a,b\n1,caf\xe9\n", "byte offset 9: not valid UTF-8"),
    ],
)
def test_broken_files_are_refused_with_the_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        chunks_of(plan_of(write(tmp_path / "a.csv", data)))


def test_a_broken_row_among_small_files_names_its_own(tmp_path):
    write(tmp_path / "a.csv", "a,b\n1,2")
    write(tmp_path / "b.csv", "a,b\n3\n")
    with pytest.raises(InputError, match=r"b\.csv, byte offset 4: the row '3'"):
        plan_of(tmp_path)


def test_rows_know_their_offsets(tmp_path):
    path = write(tmp_path / "a.csv", 'a,b\n1,"x\ny"\n\n \n2,z\n')
    assert places_of(path) == [f"{path}, byte offset 4", f"{path}, byte offset 15"]
