"""`newt pam`: k-medoids."""

from typing import Any

import click

from newt_yarn.cli.jobs import bsp_flags, run_job


@click.command()
@click.argument("points")
@click.option("-k", type=int, required=True, help="How many clusters.")
@click.option(
    "--metric", type=click.Choice(["euclidean", "manhattan", "cosine"]), default="euclidean", show_default=True
)
@click.option("--labels", "--output", "output", metavar="FILE", help="For each row's cluster: one a line, or .npy.")
@click.option("--columns", metavar="A,B,...", help="The coordinates, by name or by place from 0. Default: the numbers.")
@click.option("--header/--no-header", default=None, help="Whether the first row holds names. Default: as it looks.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark. Default: as the numbers show.")
@click.option("--encoding", help="Of text. Default: UTF-8.")
@bsp_flags
def pam(points: str, k: int, metric: str, columns: str | None, **flags: Any) -> None:
    """Cluster points around k of them, the medoids.

    POINTS has one point a row: delimited text, Parquet or .npy, or a folder of such files.
    """
    from newt_yarn.algorithms.pam import Pam

    reading = {name: flags.pop(name) for name in ("header", "decimal", "encoding")}
    chosen = [name.strip() for name in columns.split(",")] if columns else None
    run_job(lambda: (Pam(points, k, metric, columns=chosen, **reading), {"input": [points]}), flags, _show)


def _show(result: dict[str, Any]) -> str:
    shown = {
        "medoids (rows, from 0)": result["medoids"],
        "loss": [f"{result['loss']:.10g}"],
        "columns": result["columns"],
        "ignored columns": result["ignored_columns"],
    }
    return "\n".join(f"{name}: {', '.join(map(str, items))}" for name, items in shown.items() if items)
