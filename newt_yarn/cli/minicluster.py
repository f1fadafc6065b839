"""`newt minicluster`: real YARN and HDFS on this machine."""

import logging
import signal
from pathlib import Path
from typing import Any

import click

_directory = click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))


def _settings(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if wrong := [one for one in given if one.find("=") < 1]:
        raise click.BadParameter(f"{wrong[0]!r} is not NAME=VALUE")
    return {name: value for name, _, value in (one.partition("=") for one in given)}


@click.group()
def minicluster() -> None:
    """Run real YARN and HDFS on this machine, on loopback."""


@minicluster.command()
@_directory
@click.option("--clouds", type=click.IntRange(min=1), default=1, show_default=True, help="Separate Hadoop clusters.")
@click.option("--nodes", type=click.IntRange(min=1), default=2, show_default=True, help="NodeManagers in each cloud.")
@click.option("--kerberos", is_flag=True, help="Secure it, with a KDC of its own. Needs MIT Kerberos.")
@click.option("--ha", is_flag=True, help="Give each cloud a standby NameNode.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", callback=_settings, help="A Hadoop setting.")
@click.option("--web-port", type=click.IntRange(1, 65000), help="Of YARN's page; +1 for each cloud. Default: any.")
def up(directory: Path, **options: Any) -> None:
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
    cluster.up(directory, **options)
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


@minicluster.command()
@_directory
@click.option("--cloud", type=int, default=0, show_default=True, help="Whose NameNodes.")
def failover(directory: Path, cloud: int) -> None:
    """Make the standby NameNode the active one, in a mini-cluster started with --ha."""
    from newt_yarn.clusters import minicluster as cluster

    click.echo(f"{cluster.fail_over(directory, cloud)} is active now.")
