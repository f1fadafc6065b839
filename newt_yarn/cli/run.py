"""`newt run`: a user's class, from a file."""

from typing import Any

import click

from newt_yarn.cli.jobs import bsp_flags, run_job


@click.command()
@click.argument("target", metavar="FILE.py:Class")
@click.option("--arg", "arguments", multiple=True, metavar="NAME=VALUE", help="An argument of the class's __init__.")
@click.option("--input", multiple=True, metavar="PATH", help="A file or folder for newt.context().open.")
@click.option("--output", metavar="PATH", help="A file for the class's write_output.")
@bsp_flags
def run(target: str, arguments: tuple[str, ...], **flags: Any) -> None:
    """Run a program. Arguments are converted by the annotations of its __init__."""
    from newt_yarn.cli.loading import instantiate, load_class

    run_job(lambda: (instantiate(load_class(target), arguments), {}), flags)
