"""The built-in MapReduce jobs."""

from typing import Any

import click

from newt_yarn.cli.jobs import mapreduce_flags, run_job

_inputs = click.argument("inputs", metavar="IN...", nargs=-1, required=True)
_output = click.argument("output", metavar="OUT")


@click.command()
@_inputs
@_output
@mapreduce_flags
def wordcount(inputs: tuple[str, ...], output: str, **flags: Any) -> None:
    """Count the words of text files, folders or globs."""
    from newt_yarn.algorithms.wordcount import WordCount

    run_job(lambda: (WordCount(), {"input": inputs, "output": output, "format": flags["format"] or "text"}), flags)


@click.command()
@_inputs
@_output
@mapreduce_flags
def sort(inputs: tuple[str, ...], output: str, **flags: Any) -> None:
    """Sort lines, in order across the parts."""
    from newt_yarn.algorithms.sort import Sort

    run_job(lambda: (Sort(), {"input": inputs, "output": output, "format": flags["format"] or "text"}), flags)


COMMANDS = (wordcount, sort)
