import gzip

import numpy as np
import pandas as pd
import pytest

import newt_yarn as newt
from newt_yarn.algorithms.pam import pam
from tests.reading import write

POINTS = np.random.default_rng(0).normal(0, 20, (21, 2)).round(2)
FRAME = pd.DataFrame(POINTS, columns=["x", "y"])


def text(top, line):
    return top + "".join(line.format(i=i, j=i + 1, x=x, y=y) for i, (x, y) in enumerate(POINTS))


def cluster(source, **options):
    return pam(source, 3, inline=True, **options)


def assert_same(found, columns):
    clean = cluster(POINTS)
    assert (found.medoids, found.loss, found.labels.tolist()) == (clean.medoids, clean.loss, clean.labels.tolist())
    assert found.report["result"]["columns"] == columns


@pytest.fixture
def file(tmp_path):
    return lambda content, name="points.csv": write(tmp_path / name, content)


NAMED = {
    "plain": text("x,y\n", "{x},{y}\n"),
    "windows": text("\ufeffx,y\r\n", "{x},{y}\r\n"),
    "lone CR": text("x,y\r", "{x},{y}\r").rstrip(),
    "decimal commas": text("x;y\n", "{x};{y}\n").replace(".", ","),
    "quoted decimal commas": text('"x","y"\n', '"{x}","{y}"\n').replace(".", ","),
    "spaces and decimal commas": text("x y\n", "{x} {y}\n").replace(".", ","),
    "tabs, labels with numbers": text("site\tx\ty\n", "Site {i} a\t{x}\t{y}\n"),
    "labels with delimiters": text("x,y,kind\n", '{x},{y},"a;b, c|d\ne"\n'),
    "R table": text('"x" "y"\n', '"{j}"   {x} {y}\n'),
    "R csv": text('"","x","y"\n', '"{j}",{x},{y}\n'),
    "ids": text("Customer ID,x,y,label\n", "7{i},{x},{y},1\n"),
    "dates": text("day,x,y\n", "1.2.20{j:02},{x},{y}\n"),
    "titles and blank rows": text("Survey 2024,\n,\n# by us\nx, y\n\n", " {x} , {y}\n,\n\n"),
    "title over spaces": text("Points of our survey\nx y\n", "{x} {y}\n"),
    "trailing commas": text("x,y\n", "{x},{y},\n"),
    "repeated header": text("", "x,y\n{x},{y}\n"),
}
UNNAMED = {
    "plain": (text("", "{x},{y}\n"), [0, 1]),
    "savetxt": (text("# x y\n", "{x:.18e} {y:.18e}\n"), [0, 1]),
    "label first": (text("", "p{i};{x};{y}\n"), [1, 2]),
    "pandas": (pd.DataFrame(POINTS).to_csv(), ["0", "1"]),
}


@pytest.mark.parametrize("form", NAMED)
def test_tables_with_names(file, form):
    assert_same(cluster(file(NAMED[form])), ["x", "y"])


@pytest.mark.parametrize("form", UNNAMED)
def test_tables_without_names(file, form):
    content, columns = UNNAMED[form]
    assert_same(cluster(file(content)), columns)


def test_other_containers(file, tmp_path):
    assert_same(cluster(file(gzip.compress(NAMED["plain"].encode()), "p.csv.gz")), ["x", "y"])
    labelled = FRAME.assign(kind="a").set_index(np.arange(21) ** 2)
    assert_same(cluster(labelled), ["x", "y"])
    labelled.to_parquet(tmp_path / "p.parquet", row_group_size=5)
    assert_same(cluster(tmp_path / "p.parquet"), ["x", "y"])
    np.save(tmp_path / "p.npy", np.asfortranarray(POINTS))
    assert_same(cluster(tmp_path / "p.npy"), [0, 1])


def test_a_folder_is_its_files_in_order(file, tmp_path):
    file(FRAME[:5].to_csv(index=False), "part-0")
    file("", "part-1")
    file("x,y\n", "part-2")
    file(FRAME[5:].to_csv(index=False), "part-3")
    file("no table", "_SUCCESS")
    assert_same(cluster(tmp_path), ["x", "y"])
    file("y,x\n1,2\n", "part-4")
    with pytest.raises(newt.InputError, match="part-4 has the columns"):
        cluster(tmp_path)


@pytest.mark.parametrize(
    ("content", "message", "options", "columns"),
    [
        (text("", "{j},{x},{y}\n"), "counts the rows.*--columns 1,2", {"columns": ["1", 2]}, [1, 2]),
        (text("0,1\n", "{x},{y}\n"), "line 1.*--header", {"header": True}, ["0", "1"]),
        (text("x,2\n", "{x},{y}\n"), "line 1.*--header", {"header": True}, ["x", "2"]),
        (text("x,y,z\n", "{x},{y},$5\n"), "line 2: column 'z' holds '\\$5'", {"columns": ["x", "y"]}, ["x", "y"]),
        (NAMED["plain"].encode("utf-16"), "offset 0.*--encoding", {"encoding": "utf-16"}, ["x", "y"]),
        (NAMED["plain"].encode("utf-16-le"), "NUL.*--encoding", {"encoding": "utf-16-le"}, ["x", "y"]),
    ],
    ids=["row numbers", "numbers as names", "one number as a name", "money", "UTF-16", "UTF-16 unmarked"],
)
def test_a_doubtful_file_names_the_option_that_reads_it(file, content, message, options, columns):
    with pytest.raises(newt.InputError, match=message):
        cluster(file(content))
    assert_same(cluster(file(content), **options), columns)


def test_a_comma_before_three_digits_needs_a_decision(file):
    path = file("a\tb\n1,000\t0\n3,500\t0\n")
    with pytest.raises(newt.InputError, match="--decimal"):
        pam(path, 1, inline=True)
    assert [pam(path, 1, decimal=mark, inline=True).loss for mark in ",."] == [2.5, 2500]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n\n3,\n5,6\n7,8\n", "line 4: column 'y' is empty"),
        (",2.5\n3,4\n5,6\n7,8\n", "line 1: column 0 is empty"),
        ("x,y\nNA,NA\n3,4\n5,6\n7,8\n", "line 2: column 'x' holds 'NA'"),
        ("x,y\n1,2\n3,inf\n5,6\n", "line 3: column 'y' holds 'inf'"),
        ("1 2\n3\n5 6\n7 8\n", "line 2: it has 1 cells"),
        ("1,2\n3,4,9\n5,6\n7,8\n", "line 2: it has 3 cells"),
        ("1.5,2\n" * 1200 + "x,3\n", "line 1201: column 0 holds 'x'"),
        ("n,x\na,1\nb,2\nc,3\nTotal,6\n", "line 5.*totals"),
        ('1,2,a\n3,4,b\n5,6,"c\n7,8,d\n', "quote that is never closed"),
        ("a,b\nc,d\n", "no numbers"),
        ("x,y\n", "no points"),
        ("", "no points"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_is_named(file, content, message):
    with pytest.raises(newt.InputError, match=message):
        cluster(file(content))


def test_a_short_array_file_is_an_error(file, tmp_path):
    np.save(tmp_path / "whole.npy", POINTS)
    with pytest.raises(newt.InputError, match="shorter than its header"):
        cluster(file((tmp_path / "whole.npy").read_bytes()[:-8], "short.npy"))
