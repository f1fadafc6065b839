"""The `newt` command. Its modules import what a command needs only when that command runs."""

import os
import signal
import sys

import click

from newt_yarn.cli import algorithms, demo, doctor, life, mapreduce, minicluster, pack, run, spec, streaming, voting
from newt_yarn.cli.jobs import fail
from newt_yarn.errors import NewtError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="newt-yarn")
def newt() -> None:
    """Python computations on Hadoop YARN that survive lost machines."""


for _command in (
    run.run,
    streaming.streaming,
    *algorithms.COMMANDS,
    *mapreduce.COMMANDS,
    *life.COMMANDS,
    *voting.COMMANDS,
    pack.pack,
    *spec.COMMANDS,
    demo.demo,
    doctor.doctor,
    minicluster.minicluster,
):
    newt.add_command(_command)


def main() -> None:
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, signal.default_int_handler)
    try:
        sys.exit(newt.main(standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except NewtError as error:
        fail(error, as_json=False)
    except BrokenPipeError:
        os._exit(1)
