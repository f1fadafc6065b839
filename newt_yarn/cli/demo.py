"""`newt demo`."""

import click

from newt_yarn.cli.jobs import on_flag


@click.command()
@on_flag
def demo(on: str | None) -> None:
    """A solve that loses a worker, and a word count with a corrupting cloud. Both end right."""
    from newt_yarn import demo as scenes

    scenes.run(on)
