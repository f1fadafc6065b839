"""PageRank by power iteration, as LDBC Graphalytics defines it.

Each rank owns a range of the ids, and the edges that leave its vertices. An iteration is one
superstep: a rank sums what its edges carry to each target, and sends those sums to the targets' owners.
A vertex with no edge out spreads its score over all vertices.
"""

import math
import numbers
import os
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

import newt_yarn as newt
from newt_yarn.algorithms import edges as reading
from newt_yarn.algorithms import vertex_ids
from newt_yarn.algorithms.vertex_ids import Ids, Integers
from newt_yarn.mapreduce.formats.names import canonical_encoding

Rows = str | os.PathLike[str] | Iterable[Any]

_DEFAULT_TOL = 1e-9
_SAMPLED_EDGES = 1000
_TOP = 10


class Ranking(NamedTuple):
    vertices: NDArray[Any]
    """In order: integers if every id is one, and otherwise strings."""
    scores: NDArray[np.float64]
    report: dict[str, Any]


class PageRank(newt.Program):
    """Each rank's value is its vertices and their scores. Give `inputs` as the job's `input`."""

    links: newt.Constant[Any]
    """From own vertices to their targets, as a SciPy matrix that holds the share which each edge carries."""
    cuts: newt.Constant[list[int]]
    """Where each rank's vertices start among the targets."""
    vertices: newt.Constant[Ids]
    places: newt.Constant[dict[int, Integers]]
    """For each rank that has edges to here, the vertices that its sums are for."""
    senders: newt.Constant[Integers]
    """The vertices with edges out, which are the columns of `links`."""
    dangling: newt.Constant[Integers]

    def __init__(
        self,
        edges: Rows,
        damping: float = 0.85,
        iterations: int | None = None,
        tol: float | None = None,
        vertices: Rows | None = None,
        *,
        header: bool | None = None,
        encoding: str | None = None,
    ) -> None:
        if not 0 <= damping <= 1 or (damping == 1 and iterations is None):
            raise newt.InputError(f"damping must be from 0 to below 1, or 1 with a number of iterations, not {damping}")
        if iterations is not None and not (isinstance(iterations, numbers.Integral) and iterations >= 0):
            raise newt.InputError(f"iterations must be a whole number, at least 0, not {iterations!r}")
        if tol is not None and not 0 < tol < math.inf:
            raise newt.InputError(f"tol must be above 0, not {tol}")
        self.damping, self.tol = float(damping), tol or (_DEFAULT_TOL if iterations is None else 0)
        # The change shrinks by the damping factor or more each time. What is left after that is rounding.
        self.limit = 2 + max(0, math.log(self.tol / 2, damping) if damping else 0) if iterations is None else iterations
        self.given = [
            reading.given(edges, 2),
            [np.empty(0, np.int32)] if vertices is None else reading.given(vertices, 1),
        ]
        self.inputs = [source for source in self.given if isinstance(source, str)]
        self.header, self.encoding = header, canonical_encoding(encoding or "utf-8")
        self.iterations = 0

    @newt.step
    def start(self, comm: "newt.Comm") -> object:
        edges, vertices = vars(self).pop("given")
        share = reading.read(edges, 2, self.header, self.encoding, comm.rank, comm.size)
        self.read = [*share.columns, *reading.read(vertices, 1, None, self.encoding, comm.rank, comm.size).columns]
        self.facts: dict[str, Any] = {"header": share.header}
        sources, targets, listed = self.read
        # Ranges are cut so that each has as many edges as the next, with some weight on the targets too.
        wanted = ((sources, _SAMPLED_EDGES), (targets, _SAMPLED_EDGES // 8), (listed, _SAMPLED_EDGES // 8))
        sample = [vertex_ids.take(ids, comm.rng.integers(len(ids), size=n)) for ids, n in wanted if len(ids)]
        comm.send(0, vertex_ids.joined(sample))
        comm.reduce("edges", len(sources))
        return self.choose_ranges

    @newt.step
    def choose_ranges(self, comm: "newt.Comm") -> object:
        self.facts["edges"] = comm.reduced("edges")
        if comm.rank == 0:
            distinct, places = vertex_ids.factorize(vertex_ids.joined(comm.received()))
            if not len(distinct):
                raise newt.InputError(f"there are no edges in {self.inputs[0] if self.inputs else 'the graph'}")
            comm.send_all(
                vertex_ids.take(distinct, np.sort(places)[np.arange(1, comm.size) * len(places) // comm.size])
            )
        return self.deal_edges

    @newt.step
    def deal_edges(self, comm: "newt.Comm") -> object:
        (self.bounds,) = comm.received()
        read = vars(self).pop("read")
        # If any rank has seen text, all ids are text.
        sources, targets, listed = map(vertex_ids.as_text, read) if vertex_ids.is_text(self.bounds) else read
        for owner, (its_sources, its_targets) in enumerate(vertex_ids.split(self.bounds, sources, targets)):
            if owner == comm.rank:
                self.kept = its_sources, its_targets
            elif len(its_sources):
                comm.send(owner, its_sources, "sources")
                comm.send(owner, its_targets, "targets")
        self._tell_owners(comm, listed, "listed")
        return self.link

    @newt.step
    def link(self, comm: "newt.Comm") -> object:
        sources, targets = vars(self).pop("kept")
        self.sources, columns = vertex_ids.factorize(vertex_ids.joined([sources, *comm.received("sources")]))
        distinct, rows = vertex_ids.factorize(vertex_ids.joined([targets, *comm.received("targets")]))
        self.numbered = rows, columns
        self.listed = vertex_ids.joined(comm.received("listed"))
        self.cuts = np.cumsum([0, *self._tell_owners(comm, distinct, "targets")]).tolist()
        return self.number_vertices

    @newt.step
    def number_vertices(self, comm: "newt.Comm") -> object:
        from scipy.sparse import coo_array

        sources, listed, (rows, columns) = map(vars(self).pop, ("sources", "listed", "numbered"))
        targets = dict(comm.messages("targets"))
        parts = [sources, listed, *targets.values()]
        self.vertices, places = vertex_ids.factorize(vertex_ids.joined(parts))
        self.senders, _, *of_targets = np.split(places.astype(np.intp), np.cumsum([len(ids) for ids in parts[:-1]]))
        self.places = dict(zip(targets, of_targets, strict=True))
        self.dangling = np.delete(np.arange(len(self.vertices)), self.senders)
        # Edges stay in the order they came: sorting them into rows would cost more than it saves.
        shares = self.damping / np.bincount(columns)
        self.links = coo_array((shares[columns], (rows, columns)), shape=(self.cuts[-1], len(sources)))
        comm.reduce("vertices", len(self.vertices))
        return self.begin

    @newt.step
    def begin(self, comm: "newt.Comm") -> object:
        self.facts["vertices"] = comm.reduced("vertices")
        self.scores = np.full(len(self.vertices), 1 / self.facts["vertices"])
        return self._spread(comm, math.inf)

    @newt.step
    def iterate(self, comm: "newt.Comm") -> object:
        change = comm.reduced("change")
        if change < self.tol or self.iterations >= self.limit:
            self.facts |= {"iterations": self.iterations, "change": change if self.iterations else None}
            best = np.flatnonzero(self.scores >= np.sort(self.scores)[-_TOP:].min(initial=1))
            best = best[np.argsort(-self.scores[best], kind="stable")[:_TOP]]
            ids = vertex_ids.to_numpy(vertex_ids.take(self.vertices, best))
            comm.send(0, list(zip(ids.tolist(), self.scores[best].tolist(), strict=True)))
            return self.finish
        newt.context().progress(iteration=self.iterations, change=change)
        everywhere = (1 - self.damping + self.damping * comm.reduced("dangling")) / self.facts["vertices"]
        scores = np.full(len(self.scores), everywhere)
        for sender, sums in comm.messages():
            # An array that was pickled has a copy of its dtype, which takes `at` off its fast path.
            np.add.at(scores, self.places[sender], sums.view(np.float64))
        difference = np.subtract(self.scores, scores, out=self.scores)
        self.scores = scores
        self.iterations += 1
        return self._spread(comm, np.abs(difference, out=difference).sum())

    @newt.step
    def finish(self, comm: "newt.Comm") -> object:
        top = sorted((pair for pairs in comm.received() for pair in pairs), key=lambda pair: -pair[1])[:_TOP]
        return newt.done((self.vertices, self.scores), summary=self.facts | {"top": top} if comm.rank == 0 else None)

    @classmethod
    def write_output(cls, values: Sequence[Any], file: BinaryIO, name: str) -> None:
        ids, scores = _gathered(values)
        table = pa.Table.from_arrays([vertex_ids.to_arrow(ids), vertex_ids.to_arrow(scores)], names=["vertex", "score"])
        if name.lower().endswith(".parquet"):
            import pyarrow.parquet as pq

            pq.write_table(table, file)
            return
        is_csv = name.lower().endswith(".csv")
        delimiter = "," if is_csv else "\t"
        quoted = vertex_ids.is_text(ids) and vertex_ids.any_matches(ids, f'["\r\n{delimiter}]')
        file.write(b"vertex,score\n" * is_csv)
        style = "needed" if quoted else "none"
        pyarrow.csv.write_csv(
            table, file, pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter, quoting_style=style)
        )

    def _tell_owners(self, comm: "newt.Comm", ids: Ids, tag: str) -> list[int]:
        """Sends each id to its owner, and gives how many each rank got."""
        groups = [group for (group,) in vertex_ids.split(self.bounds, ids)]
        for owner, group in enumerate(groups):
            if len(group):
                comm.send(owner, group, tag)
        return [len(group) for group in groups]

    def _spread(self, comm: "newt.Comm", change: float) -> object:
        sums = np.atleast_1d(self.links @ self.scores[self.senders])
        for owner, (start, stop) in enumerate(pairwise(self.cuts)):
            if start < stop:
                comm.send(owner, sums[start:stop])
        comm.reduce("dangling", self.scores[self.dangling].sum())
        comm.reduce("change", change)
        return self.iterate


def _gathered(values: Sequence[Any]) -> tuple[Ids, NDArray[np.float64]]:
    ids, scores = zip(*values, strict=True)
    return vertex_ids.joined(ids), np.concatenate(scores)


def pagerank(
    edges: Rows,
    damping: float = 0.85,
    iterations: int | None = None,
    tol: float | None = None,
    vertices: Rows | None = None,
    *,
    header: bool | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Ranking:
    """Ranks the vertices of a file of edges, an array, a data frame or pairs. `options` are those of `newt.run`."""
    program = PageRank(edges, damping, iterations, tol, vertices, header=header, encoding=encoding)
    result = newt.run(program, input=program.inputs, **options)
    ids, scores = _gathered(result.values)
    return Ranking(vertex_ids.to_numpy(ids), scores, result.report)
