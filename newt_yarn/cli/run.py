"""`newt run`: a user's class, from a file."""

from typing import Any

import click

from newt_yarn.cli.jobs import all_flags, run_job


@click.command()
@click.argument("target", metavar="FILE.py:Class")
@click.option("--arg", "arguments", multiple=True, metavar="NAME=VALUE", help="An argument of the class's __init__.")
@click.option("--input", multiple=True, metavar="PATH", help="A file, folder or glob to read.")
@click.option("--output", metavar="PATH", help="A MapReduce job's folder, or a file for a program's write_output.")
@all_flags
def run(target: str, arguments: tuple[str, ...], **flags: Any) -> None:
    """Run a BSP program or a MapReduce job. Arguments are converted by the annotations of its __init__."""
    from newt_yarn.cli.loading import instantiate, load_class

    run_job(lambda: (instantiate(load_class(target), arguments), {}), flags)
