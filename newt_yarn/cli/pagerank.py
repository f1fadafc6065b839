"""`newt pagerank`."""

from typing import Any

import click

from newt_yarn.cli.jobs import bsp_flags, run_job


@click.command()
@click.argument("edges")
@click.option("--output", metavar="FILE", help="For each vertex and its score: tab-separated, .csv or .parquet.")
@click.option("--damping", type=float, default=0.85, show_default=True, help="The chance of following an edge.")
@click.option("--iterations", type=int, metavar="N", help="Stop after this many.")
@click.option("--tol", type=float, help="Stop once the scores change by less, in sum. Default: 1e-9, or --iterations.")
@click.option("--vertices", metavar="FILE", help="One id a line: adds the vertices that no edge touches.")
@click.option("--header/--no-header", default=None, help="Whether EDGES starts with names. Default: as it looks.")
@click.option("--encoding", help="Of text. Default: UTF-8.")
@bsp_flags
def pagerank(edges: str, **flags: Any) -> None:
    """Rank the vertices of a directed graph.

    EDGES has a source and a target in each row: delimited text or Parquet, or a folder of such files.
    """
    from newt_yarn.algorithms.pagerank import PageRank

    own = {name: flags.pop(name) for name in ("damping", "iterations", "tol", "vertices", "header", "encoding")}

    def make() -> tuple[PageRank, dict[str, Any]]:
        program = PageRank(edges, **own)
        return program, {"input": program.inputs}

    run_job(make, flags, _show)


def _show(result: dict[str, Any]) -> str:
    counts = "{vertices:,} vertices, {edges:,} edges, {iterations:,} iterations; the highest scores:".format_map(result)
    return "\n".join([counts, *(f"{vertex}\t{score:.6g}" for vertex, score in result["top"])])
