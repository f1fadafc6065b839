"""Matrix and vector files as people save them."""

import bz2
import gzip
import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import newt_yarn as newt
from newt_yarn.algorithms import matrix_files, matrix_market, matrix_npz
from newt_yarn.algorithms.cg import solve

DENSE = np.array([[4, -1, 0, 2], [-1, 5, 0, 0], [0, 0, 6, 1], [2, 0, 1, 70]])
X = np.array([1.0, -2.0, 3.0, 0.5])
B = DENSE @ X
CLEAN = (
    b"%%MatrixMarket matrix coordinate real symmetric\n4 4 7\n1 1 4.0\n2 1 -1\n2 2 5\n3 3 6\n4 1 2\n4 3 1\n4 4 7.0e+1\n"
)


def written(write, value, **options):
    file = io.BytesIO()
    write(file, value, **options)
    return file.getvalue()


def market(matrix, **options):
    return written(scipy.io.mmwrite, matrix, **options)


def npz(matrix, **options):
    return written(scipy.sparse.save_npz, matrix, **options)


def solved(folder, matrix=CLEAN, rhs=None, ranks=3):
    (folder / "A").write_bytes(matrix)
    (folder / "b").write_bytes(rhs or written(np.save, B))
    return solve(folder / "A", folder / "b", 1e-12, ranks=ranks, inline=True).x


MATRICES = {
    "clean": CLEAN,
    "general": market(scipy.sparse.coo_array(DENSE * 1.0), symmetry="general"),
    "integer": market(scipy.sparse.coo_array(DENSE), field="integer"),
    "dense": market(DENSE, symmetry="general"),
    "dense symmetric": market(DENSE, symmetry="symmetric"),
    "upper triangle": CLEAN.replace(b"\n2 1", b"\n1 2").replace(b"\n4 1", b"\n1 4").replace(b"\n4 3", b"\n3 4"),
    "duplicates": CLEAN.replace(b"4 4 7\n", b"4 4 8\n").replace(b"3 3 6", b"3 3 2\n3 3 4"),
    "gzip": gzip.compress(CLEAN, mtime=0),
    "gzip members": gzip.compress(CLEAN[:70], mtime=0) + gzip.compress(CLEAN[70:], mtime=0),
    "bzip2": bz2.compress(CLEAN),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "comments": CLEAN.replace(b"\n", b"\n% na\xefve, 1 2 3\n"),
    "blank lines": CLEAN.replace(b"\n", b"\n\n \t\r\n"),
    "padding": CLEAN.replace(b"\n", b" \n  ").replace(b"2 2 5", b"2\t2\t5"),
    "no final newline": CLEAN.rstrip(),
    "byte order mark": b"\xef\xbb\xbf" + CLEAN,
    "capitals": CLEAN.upper(),
    "fortran exponent": CLEAN.replace(b"e+1", b"D+01"),
    "plus sign": CLEAN.replace(b" 5", b" +5"),
    **{layout: npz(scipy.sparse.coo_array(DENSE).asformat(layout)) for layout in ("csr", "csc", "coo", "dia")},
    "bsr": npz(scipy.sparse.bsr_array(DENSE, blocksize=(2, 2))),
    "uncompressed float32": npz(scipy.sparse.csr_matrix(DENSE, dtype=np.float32), compressed=False),
}


@pytest.mark.parametrize("form", MATRICES)
def test_every_form_of_a_matrix_gives_the_same_answer(tmp_path, form):
    assert solved(tmp_path, MATRICES[form]) == pytest.approx(X)


class Shares(newt.Program):
    def __init__(self, path):
        self.path = str(path)

    @newt.step
    def start(self, comm):
        pieces = matrix_files.read_share(self.path, comm.rank, comm.size).pieces
        return newt.done([entry for piece in pieces for entry in zip(*piece, strict=True)])


@pytest.mark.parametrize("form", ["text", "crlf", "gzip", "csr", "csc", "coo"])
@pytest.mark.parametrize("block", [1, 7, 64])
def test_shares_hold_every_entry_once(tmp_path, monkeypatch, form, block):
    monkeypatch.setattr(matrix_market, "_BLOCK_BYTES", block)
    monkeypatch.setattr(matrix_npz, "_PIECE_ENTRIES", block)
    matrix = scipy.sparse.random_array((30, 20), density=0.05, random_state=np.random.default_rng(0))
    text = market(matrix)
    forms = {"text": text, "crlf": text.replace(b"\n", b"\r\n"), "gzip": gzip.compress(text)}
    (tmp_path / "A").write_bytes(forms.get(form) or npz(matrix.asformat(form)))
    for ranks in (1, 3, 40):
        shares = newt.run(Shares(tmp_path / "A"), ranks=ranks, inline=True).values
        assert sorted(entry for share in shares for entry in share) == sorted(
            zip(matrix.row, matrix.col, matrix.data, strict=True)
        )
        assert max(map(len, shares)) <= matrix.nnz / ranks + 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.rpartition(b"4 4")[0], "declares 7 entries but holds 6; was it cut short"),
        (CLEAN + b"3 3 1\n", "declares 7 entries but holds 8"),
        (CLEAN[:-8], "the line '4 4' should hold a row, a column and a value"),
        (CLEAN[:48], "ends before"),
        (MATRICES["dense"][:-3], "Truncated"),
        (MATRICES["gzip"][:-12], "cut short"),
        (MATRICES["csr"][:-40], "cut short"),
        (CLEAN.replace(b"4.0", b"4,5"), "'1 1 4,5' should hold"),
        (CLEAN.replace(b"4.0", b"nan"), "'1 1 nan' should hold .* a finite number"),
        (CLEAN.replace(b"4.0", b"4.0 1.0"), "'1 1 4.0 1.0' should hold"),
        (CLEAN.replace(b"4.0", b"4.0-100"), "'1 1 4.0-100' should hold"),
        (CLEAN.replace(b"1 1 4", b"0 0 4"), "'0 0 4.0' is not a valid entry: Row index out of bounds"),
        (CLEAN.replace(b"4 4 7\n", b""), "should give the numbers of rows, columns and entries"),
        (CLEAN.replace(b"real", b"pattern"), "is a pattern matrix"),
        (CLEAN.replace(b"real", b"complex"), "is a complex matrix"),
        (CLEAN.replace(b"symmetric", b"general"), "not symmetric"),
        (MATRICES["general"].replace(b"general", b"symmetric"), "both sides of the diagonal"),
        (CLEAN.replace(b"\n", b"\r"), "carriage return"),
        (CLEAN.decode().encode("utf-16"), "ASCII text"),
        (written(np.savez, DENSE), "scipy.sparse.save_npz"),
        (b"", "it is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_matrix_file_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(newt.InputError, match=cause):
        solved(tmp_path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(newt.InputError, match=r"nowhere\.mtx"):
        solve(tmp_path / "nowhere.mtx", inline=True)


VECTORS = {
    "lines": written(np.savetxt, B, header="b"),
    "one line": written(np.savetxt, [B]),
    "windows": b"\xef\xbb\xbf" + written(np.savetxt, B, newline="\r\n\r\n"),
    "gzip": gzip.compress(written(np.savetxt, B)),
    "npy column": written(np.save, B[:, None]),
    "market dense": market(B[:, None]),
    "market sparse": market(scipy.sparse.coo_array(B[:, None])),
}


@pytest.mark.parametrize("form", VECTORS)
def test_every_form_of_a_vector_gives_the_same_answer(tmp_path, monkeypatch, form):
    monkeypatch.setattr(matrix_files, "_BATCH_NUMBERS", 3)
    assert solved(tmp_path, rhs=VECTORS[form], ranks=2) == pytest.approx(X)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1\n2,5\n3\n4\n", "line 2: '2,5' is not a number"),
        (b"b\n1\n2\n3\n4\n", "line 1: 'b' is not a number"),
        (b"1\n2\n3\n", "holds 3 numbers, but the matrix has 4 rows"),
        (b"0 7\n1 8\n", "several columns"),
        ("1\n2\n3\n4\n".encode("utf-16"), "not UTF-8"),
        (written(np.save, np.eye(2)), "holds 2 by 2 numbers"),
        (written(np.save, B)[:-4], "cut short"),
        (written(np.save, B.astype(object)), "pickled objects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_vector_file_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(newt.InputError, match=cause):
        solved(tmp_path, rhs=content)
