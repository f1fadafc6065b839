"""`newt minicluster`: real YARN and HDFS on this machine."""

import logging
import signal
from pathlib import Path

import click

_directory = click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))


@click.group()
def minicluster() -> None:
    """Run real YARN and HDFS on this machine, on loopback."""


@minicluster.command()
@_directory
@click.option("--clouds", type=click.IntRange(min=1), default=1, show_default=True, help="Separate Hadoop clusters.")
@click.option("--nodes", type=click.IntRange(min=1), default=2, show_default=True, help="NodeManagers in each cloud.")
def up(directory: Path, clouds: int, nodes: int) -> None:
    """Start a mini-cluster in DIR, and leave it running.

    DIR is new, empty or a stopped mini-cluster, whose HDFS data is kept. Needs a JDK, 17 or later, and
    either Maven or a Hadoop in HADOOP_HOME.
    """
    from newt_yarn.clusters import minicluster as cluster

    progress = logging.getLogger(cluster.__name__)
    progress.setLevel(logging.INFO)
    progress.addHandler(logging.StreamHandler())
    # Unwind as after Ctrl-C, so that a half-started cluster is stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cluster.up(directory, clouds=clouds, nodes=nodes)
    root = directory.resolve()
    click.echo(
        "The mini-cluster is up.\n"
        f"  Run a job on it:      newt ... --on {root}/clusters.yaml\n"
        f"  Point a shell at it:  . {root}/env.sh\n"
        f"  Stop it:              newt minicluster down {root}"
    )


@minicluster.command()
@_directory
def down(directory: Path) -> None:
    """Stop the mini-cluster in DIR and its containers. Its HDFS data stays."""
    from newt_yarn.clusters import minicluster as cluster

    cluster.down(directory)
    click.echo(f"No mini-cluster is running in {directory} now.")
