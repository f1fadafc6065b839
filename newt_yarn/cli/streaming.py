"""`newt streaming`: Hadoop Streaming's command line."""

from typing import Any

import click

from newt_yarn.cli.jobs import mapreduce_flags, run_job
from newt_yarn.errors import InputError


class _HadoopCommand(click.Command):
    """Takes Hadoop's options out before click sees the rest, since they follow other rules."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        from newt_yarn.cli import hadoop_line

        try:
            context.meta[__name__], ours = hadoop_line.separate(arguments)
        except InputError as error:
            raise click.UsageError(str(error), context) from None
        return super().parse_args(context, ours)


@click.command(cls=_HadoopCommand)
@mapreduce_flags
@click.pass_context
def streaming(context: click.Context, /, **flags: Any) -> None:
    """Run shell commands as a MapReduce job, with Hadoop Streaming's options.

    \b
    -input PATH...           files, folders or globs; with --on, bare paths are on HDFS
    -output DIR
    -mapper COMMAND
    -reducer COMMAND         default: none, and the output is sorted; NONE: map-only
    -combiner COMMAND
    -numReduceTasks N        default: 1; 0: map-only
    -file PATH...            ship to the commands' working folder
    -files PATH[#NAME],...   the same, with another name if given
    -archives PATH#NAME,...  ship, and unpack into the folder NAME
    -cmdenv NAME=VALUE
    -partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner
    -D NAME=VALUE            key fields, separators and sort order, as in Hadoop
    """
    from newt_yarn.cli import hadoop_line

    run_job(lambda: hadoop_line.job_and_options(hadoop_line.parse(context.meta[__name__]), flags), flags)
