import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import newt_yarn as newt
from newt_yarn.algorithms.pagerank import pagerank
from newt_yarn.mapreduce.formats import lines
from tests.reading import write

DATA = Path(__file__).parents[3] / "shared" / "data" / "graphs"

# With loops, repeated edges and dangling vertices, and long enough to reach past a file's head.
EDGES = np.random.default_rng(0).integers(0, [40, 50], (1500, 2)).tolist()
WORDS = [[f"é{source}", f"é{target}"] for source, target in EDGES]


def solved(edges, extra=(), damping=0.85):
    """By a dense linear solve."""
    ids = sorted({*extra, *(end for edge in edges for end in edge)})
    links = np.zeros((len(ids), len(ids)))
    for source, target in edges:
        links[ids.index(target), ids.index(source)] += 1
    links[:, ~links.any(axis=0)] = 1
    system = np.eye(len(ids)) - damping * links / links.sum(axis=0)
    return ids, np.linalg.solve(system, np.full(len(ids), (1 - damping) / len(ids)))


def assert_ranks(found, edges, **how):
    ids, scores = solved(edges, **how)
    assert found.vertices.tolist() == ids
    np.testing.assert_allclose(found.scores, scores, atol=1e-8)
    assert found.report["result"]["edges"] == len(edges)


def text(top, line, edges=EDGES):
    return top + "".join(line.format(i=i + 1, s=source, t=target) for i, (source, target) in enumerate(edges))


@pytest.fixture
def file(tmp_path):
    return lambda content, name="edges.txt": write(tmp_path / name, content)


@pytest.mark.skipif(not DATA.exists(), reason="the public data is not here")
@pytest.mark.parametrize("ranks", [1, 2, 23])
def test_gives_the_answer_of_ldbc(tmp_path, ranks):
    graph, output = DATA / "example-directed", tmp_path / "scores"
    pagerank(f"{graph}.e", iterations=2, vertices=f"{graph}.v", inline=True, ranks=ranks, output=output)
    np.testing.assert_allclose(np.loadtxt(output), np.loadtxt(f"{graph}-PR"), rtol=1e-12)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(
    "rename",
    [int, lambda v: v - 25, lambda v: (v - 25) * 2**58, lambda v: str(v + 2**63), "v {}".format, "{:03}".format],
    ids=["small", "negative", "sparse", "past 64 bits", "text", "leading zeros"],
)
def test_any_ids(file, rename, ranks):
    edges = [[rename(source), rename(target)] for source, target in EDGES]
    assert_ranks(pagerank(edges, inline=True, ranks=ranks), edges)
    assert_ranks(pagerank(file(text("", "{s}\t{t}\n", edges)), inline=True, ranks=ranks), edges)


def test_many_sparse_ids_rank_as_dense_ones_do():
    edges = np.random.default_rng(1).integers(0, 9000, (120_000, 2))
    dense, sparse = (pagerank(edges * scale, iterations=3, inline=True, ranks=1) for scale in (1, 10**12))
    assert (sparse.vertices.tolist(), sparse.scores.tolist()) == (
        (dense.vertices * 10**12).tolist(),
        dense.scores.tolist(),
    )


@pytest.mark.parametrize("odd", ["07", "0x7", "-0", "seven"])
def test_one_late_text_id_makes_all_ids_text(file, odd):
    edges = [[str(source), str(target)] for source, target in [*EDGES, (7, odd)]]
    assert_ranks(pagerank(file(text("", "{s} {t}\n", edges)), inline=True, ranks=3), edges)


FORMS = {
    "comments": ("# Directed graph\n% more\n# From\tTo\n", "{s}\t{t}\n#1\t2\n"),
    "windows": ("\ufeffsource,target\r\n", "{s},{t}\r\n"),
    "lone CR": ("", "{s} {t}\r"),
    "aligned": ("", "  {s:>4} \t{t:<4} \n\n"),
    "weights": ("u;v;w\n", "{s};{t};0,05\n"),
    "networkx": ("", "{s} {t} {{'weight': 1, 'a': 2}}\n"),
    "quoted": ('"from","to"\n', '"{s}","{t}"\n'),
    "padded": ("", "{s}, {t}\n,\n"),
    "other order": ("id,Target,Source\n", "{i},{t},{s}\n"),
    "pandas": (",a,b\n", "{i},{s},{t}\n"),
    "R": ('"from" "to"\n', '"{i}" {s} {t}\n'),
    "title": ("Links in 2024,\n,\nsource,target\n", "{s},{t}\n"),
    "repeated header": ("", "src dst\n{s} {t}\n"),
}


@pytest.mark.parametrize("edges", [EDGES, WORDS], ids=["numbers", "words"])
@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(file, form, edges):
    assert_ranks(pagerank(file(text(*FORMS[form], edges)), inline=True, ranks=3), edges)


@pytest.mark.parametrize("line", ["{s:.18e} {t:.18e}\n", "{s},{t}.0\n"])
def test_whole_numbers_written_as_floats(file, line):
    assert_ranks(pagerank(file(text("", line)), inline=True), EDGES)


def test_a_header_of_numbers_is_skipped_once(file):
    edges = [[0, 1], [1, 2], [0, 1], [0, 2]]
    assert_ranks(pagerank(file(text("0,1\n", "{s},{t}\n", edges)), header=True, inline=True, ranks=9), edges)


def test_other_containers(file, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 500)
    content = text("a b\n", "{s} {t}\n")
    assert_ranks(pagerank(file(gzip.compress(content.encode()), "e.gz"), inline=True, ranks=3), EDGES)
    assert_ranks(pagerank(file(content.encode("utf-16")), encoding="utf-16", inline=True), EDGES)
    frame = pd.DataFrame(EDGES, columns=["src", "dst"])[["dst", "src"]]
    frame.to_parquet(tmp_path / "e.parquet", row_group_size=400)
    for source in (frame, tmp_path / "e.parquet", np.array(EDGES, float)):
        assert_ranks(pagerank(source, inline=True, ranks=3), EDGES)


@pytest.mark.parametrize("parts", [2, 9])
def test_a_folder(file, tmp_path, parts):
    for part in range(parts):
        file(text("from,to\n", "{s},{t}\n", EDGES[part::parts]), f"part-{part}")
    file("from,to\n", "part-empty")
    assert_ranks(pagerank(tmp_path, inline=True), EDGES)


def test_listed_vertices_join_the_graph(file):
    for vertices in ([99, 1], file("id\n99\n1\n")):
        assert_ranks(pagerank(EDGES, 0.5, vertices=vertices, inline=True), EDGES, extra=[99], damping=0.5)
    edges = [["New York", "Oslo"]]
    assert_ranks(pagerank(edges, vertices=file("Oslo\nSan Jose\n"), inline=True), edges, extra=["San Jose"])
    assert_ranks(pagerank([], vertices=[1, 2], inline=True), [], extra=[1, 2])


def test_when_it_stops():
    def iterations(**limits):
        return pagerank(EDGES, inline=True, **limits).report["result"]["iterations"]

    assert [iterations(iterations=count) for count in (0, 60)] == [0, 60]
    assert iterations(iterations=60, tol=1e-3) == iterations(tol=1e-3) < iterations() < 60
    assert iterations(tol=1e-300, damping=0.1) <= 303
    assert iterations(damping=0) == 1


def test_the_report_has_the_highest_scores():
    found = pagerank(EDGES, inline=True, ranks=3)
    order = np.argsort(-found.scores)[:10]
    assert found.report["result"]["top"] == [[found.vertices[i], found.scores[i]] for i in order]


@pytest.mark.parametrize("name", ["out.txt", "out.csv", "out.parquet"])
def test_the_output_keeps_every_id_and_bit(tmp_path, name):
    found = pagerank([["a,b", 'c"d'], ["e\tf", "a,b"]], inline=True, output=tmp_path / name)
    if name.endswith("parquet"):
        rows = pd.read_parquet(tmp_path / name).to_numpy().tolist()
    else:
        rows = [*csv.reader((tmp_path / name).read_text().splitlines(), delimiter="," if "csv" in name else "\t")][-3:]
    assert [(vertex, float(score)) for vertex, score in rows] == [*zip(found.vertices, found.scores, strict=True)]


def test_an_unknown_header_over_text_needs_a_decision(file):
    path = file(text("payer payee\n", "{s} {t}\n", WORDS[:300]))
    with pytest.raises(newt.InputError, match=r"line 1.*--header"):
        pagerank(path, inline=True)
    assert_ranks(pagerank(path, header=True, inline=True), WORDS[:300])
    assert_ranks(pagerank(path, header=False, inline=True), [["payer", "payee"], *WORDS[:300]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text("", "{s} {t}\n") + "7\n", "line 1501.*lacks a source or a target"),
        (text("", "{s},{t}\n", WORDS) + "a,\n", "line 1501.*lacks"),
        ("1,2\n2,NA\n3,1\n", "line 2.*lacks"),
        ("1\n2\n", "line 1.*lacks"),
        ("Oslo Rome\nNew York Oslo\nRome Oslo\n", "line 2.*ids that hold spaces"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", "Matrix Market"),
        (text("", "{s} {t}\n", WORDS).encode() * 2 + b"caf\xe9 a\n", "offset.*--encoding"),
        ("# nothing\n", "no edges"),
        ("", "no edges"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named(file, content, message):
    with pytest.raises(newt.InputError, match=message):
        pagerank(file(content), inline=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"damping": 1}, "damping"),
        ({"damping": float("nan")}, "damping"),
        ({"tol": 0}, "tol"),
        ({"iterations": -1}, "iterations"),
        ({"edges": [[1, 2], [3]]}, "rows of one length"),
        ({"edges": [[1, None]]}, "missing"),
        ({"edges": np.array([[1, 2.5]])}, "whole numbers"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(newt.InputError, match=message):
        pagerank(**{"edges": EDGES} | arguments, inline=True)
