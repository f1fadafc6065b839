"""The files through which people and programs reach a mini-cluster."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

import yaml

from . import realm
from .java import QUICK_START
from .layout import Cloud, Cluster

_COMMANDS = {
    "yarn": {
        "application": "org.apache.hadoop.yarn.client.cli.ApplicationCLI application",
        "applicationattempt": "org.apache.hadoop.yarn.client.cli.ApplicationCLI applicationattempt",
        "container": "org.apache.hadoop.yarn.client.cli.ApplicationCLI container",
        "logs": "org.apache.hadoop.yarn.client.cli.LogsCLI",
        "node": "org.apache.hadoop.yarn.client.cli.NodeCLI",
        "queue": "org.apache.hadoop.yarn.client.cli.QueueCLI",
        "rmadmin": "org.apache.hadoop.yarn.client.cli.RMAdminCLI",
        "version": "org.apache.hadoop.util.VersionInfo",
    },
    "hdfs": {
        "dfs": "org.apache.hadoop.fs.FsShell",
        "dfsadmin": "org.apache.hadoop.hdfs.tools.DFSAdmin",
        "haadmin": "org.apache.hadoop.hdfs.tools.DFSHAAdmin",
        "version": "org.apache.hadoop.util.VersionInfo",
    },
}


def write_scripts(cluster: Cluster) -> None:
    for cloud in cluster.clouds:
        cloud.bin.mkdir(parents=True, exist_ok=True)
        for name, commands in _COMMANDS.items():
            (cloud.bin / name).write_text(_launcher(cloud, name, commands))
            (cloud.bin / name).chmod(0o755)
    first = cluster.clouds[0]
    variables, login = {"HADOOP_CONF_DIR": str(first.conf), "NEWT_ENVIRONMENT": sys.executable}, {}
    if cluster.record.kerberos:
        variables |= {
            "KRB5_CONFIG": str(cluster.krb5_conf),
            "KRB5CCNAME": f"FILE:{cluster.user_ticket}",
            "SKEIN_DRIVER_JAVA_OPTIONS": " ".join(cluster.java_options),
        }
        login = {
            "principal": realm.USER_PRINCIPAL,
            "keytab": str(cluster.user_keytab),
            "krb5_conf": str(cluster.krb5_conf),
        }
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    (cluster.root / "env.sh").write_text(f'{exports}export PATH={shlex.quote(str(first.bin))}:"$PATH"\n')
    entries = [
        {"name": cloud.name, "hadoop_conf": str(cloud.conf), "environment": sys.executable, **login}
        for cloud in cluster.clouds
    ]
    (cluster.root / "clusters.yaml").write_text(yaml.safe_dump({"clusters": entries}, sort_keys=False))


def _launcher(cloud: Cloud, name: str, commands: Mapping[str, str]) -> str:
    options = [*QUICK_START, "--add-opens=java.base/java.lang=ALL-UNNAMED", *cloud.cluster.java_options]
    java = shlex.join([str(cloud.cluster.java), *options])
    conf, *wildcards = cloud.classpath
    jars = [str(jar) for wildcard in wildcards for jar in sorted(Path(wildcard).parent.glob("*.jar"))]
    lines = [
        "#!/bin/sh",
        f"export HADOOP_CONF_DIR={shlex.quote(conf)}",
        f"export CLASSPATH={shlex.quote(':'.join([conf, *jars]))}",
        'case "$1" in',
        "  classpath) printf '%s\\n' \"$CLASSPATH\" ;;",
        *(f'  {command}) shift; exec {java} {main} "$@" ;;' for command, main in commands.items()),
        f"  *) echo 'usage: {name} classpath|{'|'.join(commands)} ...' >&2; exit 2 ;;",
        "esac",
    ]
    return "\n".join(lines) + "\n"
