"""Starting Skein's Java driver for one cluster."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from newt_yarn.clusters import skein_jar
from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.skein_support import environment, skein, without_proxies
from newt_yarn.errors import ClusterError
from newt_yarn.protocol import credentials
from newt_yarn.storage import hadoop_conf, kerberos, reach

SKEIN_PEER = "skein-internal"

# The driver is short-lived, so its start matters and its peak speed does not.
_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx256m")


class _Client(skein.Client):  # type: ignore[misc]
    def close(self) -> None:
        """The driver holds nothing between calls, and would take a third of a second to leave by itself."""
        if hasattr(self, "_proc"):  # not if it failed to start
            self._proc.kill()
            super().close()


def start(cluster: Cluster) -> Any:
    """A `skein.Client`. What would make the driver hang is refused first."""
    conf = cluster.hadoop_conf
    reach_resource_manager(conf)
    kerberos.principal(conf)
    key, certificate = credentials.generate(SKEIN_PEER)
    security = skein.Security(cert_bytes=certificate, key_bytes=key)
    with _arguments(cluster) as arguments, tempfile.NamedTemporaryFile() as log:
        try:
            return _Client(security=security, log=log.name, **arguments)
        except skein.DriverError:
            said = log.read()[-1500:].decode(errors="replace")
            raise ClusterError(f"Skein's Java driver did not start:\n{said}") from None


def reach_resource_manager(conf: str) -> None:
    """Hadoop's own client would keep trying for a quarter of an hour."""
    if addresses := hadoop_conf.resource_managers(hadoop_conf.settings(conf)):
        reach.first_answering("ResourceManager", addresses)


def find_yarn(conf: str) -> str:
    folders = [os.path.join(os.path.dirname(conf), "bin"), os.environ.get("PATH", "")]
    if home := os.environ.get("HADOOP_HOME"):
        folders.append(os.path.join(home, "bin"))
    if yarn := shutil.which("yarn", path=os.pathsep.join(folders)):
        return yarn
    raise ClusterError(
        "Hadoop's `yarn` command is not on PATH, and Skein needs it to find Hadoop's jars; add it, or set HADOOP_HOME"
    )


@contextmanager
def _arguments(cluster: Cluster) -> Iterator[dict[str, Any]]:
    """Skein takes the rest from the environment and from a global, which the environment's lock guards too."""
    conf = cluster.hadoop_conf
    login = kerberos.login_for(conf)
    options = [*_OPTIONS, *os.environ.get("SKEIN_DRIVER_JAVA_OPTIONS", "").split()]
    if krb5_conf := login.krb5_conf or os.environ.get("KRB5_CONFIG", "").partition(":")[0]:
        options.append(f"-Djava.security.krb5.conf={krb5_conf}")  # Java ignores the variable
    path = os.pathsep.join((os.path.dirname(find_yarn(conf)), os.environ.get("PATH", "")))
    with without_proxies(), environment({"HADOOP_CONF_DIR": conf, "YARN_CONF_DIR": None, "PATH": path}):
        stock = skein.core._SKEIN_JAR
        if cluster.arm or not skein_jar.stock_runs_here():
            skein.core._SKEIN_JAR = str(skein_jar.portable(Path(stock)))
        try:
            yield {"java_options": options, "principal": login.principal, "keytab": login.keytab}
        finally:
            skein.core._SKEIN_JAR = stock
