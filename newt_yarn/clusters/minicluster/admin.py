"""What a cluster's administrator does."""

import os
import subprocess

from newt_yarn.errors import ClusterError

from . import realm
from .layout import Cloud, Daemon


def run(cloud: Cloud, command: str, *arguments: str) -> str:
    """Runs the cloud's `hdfs` or `yarn` as the superuser."""
    login = realm.log_in_superuser(cloud.cluster) if cloud.cluster.record.kerberos else {}
    ended = subprocess.run(
        [cloud.bin / command, *arguments],
        env=os.environ | login,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if ended.returncode != 0:
        raise ClusterError(f"{command} {' '.join(arguments)} failed in {cloud.name}: {ended.stderr.strip()[-1000:]}")
    return ended.stdout


def activate(namenode: Daemon) -> None:
    """The other NameNode must be dead or on standby: it is not asked."""
    run(namenode.cloud, "hdfs", "haadmin", "-transitionToActive", "--forceactive", namenode.short_name)


def deactivate(namenode: Daemon) -> None:
    run(namenode.cloud, "hdfs", "haadmin", "-transitionToStandby", namenode.short_name)
