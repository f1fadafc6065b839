"""The checks that need no container. Each says what it found, or raises an error that says what to change."""

import os
import secrets
import shutil
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

from newt_yarn.clusters import skein_driver, skein_jar, spec
from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.yarn import YarnLauncher
from newt_yarn.doctor import trials
from newt_yarn.errors import ClusterError
from newt_yarn.storage import hadoop_conf, kerberos, locate, reach
from newt_yarn.units import MIB, show_size


def java() -> str:
    """The one that Skein would start."""
    command = f"{os.environ['JAVA_HOME']}/bin/java" if "JAVA_HOME" in os.environ else "java"
    advice = "install the Java that the cluster uses, and set JAVA_HOME to it"
    if shutil.which(command) is None:
        raise ClusterError(f"there is no {command}; {advice}")
    ended = subprocess.run([command, "-version"], capture_output=True, text=True, errors="replace")
    if ended.returncode:
        raise ClusterError(f"{command} does not run ({ended.stderr.strip()}); {advice}")
    version = next((line for line in ended.stderr.splitlines() if " version " in line), command)
    return version + ("" if skein_jar.stock_runs_here() else ", with Skein's jar patched for this machine")


def configuration(cluster: Cluster) -> str:
    conf = cluster.hadoop_conf
    settings = hadoop_conf.settings(conf)
    advice = "copy the cluster's client configuration there"
    if not settings.get("fs.defaultFS", "").startswith(("hdfs://", "viewfs://")):
        raise ClusterError(f"fs.defaultFS in {conf}/core-site.xml is not HDFS; {advice}")
    if not any(name.startswith(("yarn.resourcemanager.address", "yarn.resourcemanager.hostname")) for name in settings):
        raise ClusterError(f"{conf}/yarn-site.xml has no yarn.resourcemanager.hostname; {advice}")
    return f"{conf}, with {settings['fs.defaultFS']} and {skein_driver.find_yarn(conf)}"


def daemons(cluster: Cluster) -> str:
    settings = hadoop_conf.settings(cluster.hadoop_conf)
    url = urlsplit(settings["fs.defaultFS"])
    wanted = {
        "NameNode": [*hadoop_conf.namenodes(settings, url.netloc).values()] if url.scheme == "hdfs" else [],
        "ResourceManager": hadoop_conf.resource_managers(settings),
    }
    try:
        return ", ".join(f"{name} at {reach.first_answering(name, at)}" for name, at in wanted.items() if at)
    except ConnectionError as error:
        raise ClusterError(
            f"{error}; start it, open the port to this machine, or correct the address in {cluster.hadoop_conf}"
        ) from None


def credentials(cluster: Cluster) -> str:
    conf = cluster.hadoop_conf
    principal = kerberos.principal(conf)
    if (last_s := kerberos.tokens_last_s(conf)) is None:
        return "the cluster does not use Kerberos"
    who = f"{principal}, by {'keytab' if kerberos.login_for(conf).keytab else 'ticket'}" if principal else "tokens"
    return f"{who}; a job of more than {last_s / 3600:.3g} h needs `newt renew`, or a client that follows it"


def hdfs(cluster: Cluster) -> str:
    """Does all that a checkpoint needs."""
    home = kerberos.home(cluster.hadoop_conf)
    folder = locate(f"hdfs://{home}/.newt/doctor-{secrets.token_hex(4)}", cluster.hadoop_conf)
    try:
        folder.mkdir(parents=True)
        try:
            (folder / "file").publish([b"newt"])
            (folder / "file").append(b"-yarn")
            (folder / "file").read()
        finally:
            folder.delete()
    except OSError as error:
        if "Permission denied" in str(error):
            advice = f"Have an administrator make {home} with `hdfs dfs -mkdir`, and give it to you with `-chown`"
        else:
            advice = "Check quotas and safe mode, and that this machine can reach the DataNodes"
        raise ClusterError(f"{error}\n{advice}") from None
    return f"{home} can be written and read"


def queue(cluster: Cluster) -> str:
    with closing(YarnLauncher(cluster)) as launcher:
        room = launcher.capacity()
    try:
        room.require(trials.RANKS, trials.MEMORY, spec.master_mib(trials.RANKS))
    except ClusterError as error:
        raise ClusterError(f"{error}; choose another `queue` or `node_label`") from None
    total = room.queue_mib or sum(node.mib for node in room.nodes)
    each = f", at most {show_size(room.container_mib * MIB)} a container" if room.container_mib else ""
    return f"{room.queue!r} may use {show_size(total * MIB)} on {len(room.nodes)} node(s){each}"
