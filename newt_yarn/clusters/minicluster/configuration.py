"""Hadoop's configuration files, for a cloud's clients and for each of its daemons."""

import getpass
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from xml.etree import ElementTree

from . import realm
from .layout import Cloud, Daemon
from .processes import MARKER

Settings = Mapping[str, str | int | bool | Path]

NODE_MEMORY_MIB = 16 * 1024
NODE_CORES = 16

_QUEUES: Settings = {
    "maximum-am-resource-percent": 1,
    "node-locality-delay": -1,
    "root.queues": "default,small",
    "root.default.capacity": 90,
    "root.default.maximum-capacity": 100,
    "root.default.user-limit-factor": 2,  # Or one user would be held to the queue's 90%.
    "root.small.capacity": 10,
    "root.small.maximum-capacity": 10,
}


_FILES = {  # By how a setting's name begins. The first match counts.
    "yarn.scheduler.capacity.": "capacity-scheduler.xml",
    "yarn.": "yarn-site.xml",
    "dfs.": "hdfs-site.xml",
    "": "core-site.xml",
}

_NAMED_VISITORS: Settings = {
    "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer,"
    "org.apache.hadoop.http.lib.StaticUserWebFilter"
}
"""Makes ?user.name= count. A secured YARN would take every visitor for the same user."""


def write_configuration(cloud: Cloud, overrides: Settings) -> None:
    queues = {f"yarn.scheduler.capacity.{name}": value for name, value in _QUEUES.items()}
    files: dict[str, dict[str, str | int | bool | Path]] = {name: {} for name in _FILES.values()}
    for part in (_core(cloud), _hdfs(cloud), _ha(cloud), _yarn(cloud), _security(cloud), queues, overrides):
        for name, value in part.items():
            files[_file_of(name)][name] = value
    for name, settings in files.items():
        _write_xml(cloud.conf / name, settings)
    log4j = resources.files(__package__).joinpath("log4j.properties")
    (cloud.conf / log4j.name).write_bytes(log4j.read_bytes())
    for node in cloud.nodemanagers:
        _write_xml(node.conf / "yarn-site.xml", {**_node(node), **files["yarn-site.xml"]})
    for namenode in cloud.namenodes:
        _write_xml(namenode.conf / "hdfs-site.xml", {**_namenode(namenode), **files["hdfs-site.xml"]})
    # The Maven jars lack HDFS's web pages, and its daemons refuse to start without these folders.
    for daemon in (*cloud.namenodes, cloud.datanode):
        for folder in ("datanode" if daemon == cloud.datanode else "hdfs", "static"):
            (daemon.conf / "webapps" / folder).mkdir(parents=True, exist_ok=True)


def _file_of(setting: str) -> str:
    return next(name for prefix, name in _FILES.items() if setting.startswith(prefix))


def _core(cloud: Cloud) -> Settings:
    return {
        "fs.defaultFS": f"hdfs://{cloud.name if cloud.cluster.record.ha else cloud.namenodes[0].address('rpc')}",
        "hadoop.tmp.dir": cloud.home / "tmp",
        "hadoop.http.staticuser.user": _user(cloud),  # Or a browser would be dr.who, who may see no job's page.
    }


def _user(cloud: Cloud) -> str:
    return realm.USER_PRINCIPAL.partition("@")[0] if cloud.cluster.record.kerberos else getpass.getuser()


def _hdfs(cloud: Cloud) -> Settings:
    datanode = cloud.datanode
    addresses: dict[str, str] = {}
    for namenode in cloud.namenodes:
        suffix = f".{cloud.name}.{namenode.short_name}" if cloud.cluster.record.ha else ""
        addresses |= {f"dfs.namenode.{port}-address{suffix}": namenode.address(port) for port in ("rpc", "http")}
    return {
        **addresses,
        "dfs.replication": 1,
        "dfs.webhdfs.user.provider.user.pattern": ".+",
        "dfs.datanode.data.dir": f"file://{datanode.data}",
        "dfs.datanode.hostname": "localhost",
        "dfs.datanode.address": datanode.address("data"),
        "dfs.datanode.ipc.address": datanode.address("rpc"),
        "dfs.datanode.http.address": datanode.address("http"),
    }


def _namenode(namenode: Daemon) -> Settings:
    own_id = {"dfs.ha.namenode.id": namenode.short_name} if namenode.cloud.cluster.record.ha else {}
    return {"dfs.namenode.name.dir": f"file://{namenode.data}", **own_id}


def _ha(cloud: Cloud) -> Settings:
    if not cloud.cluster.record.ha:
        return {}
    return {
        "dfs.nameservices": cloud.name,
        f"dfs.ha.namenodes.{cloud.name}": ",".join(namenode.short_name for namenode in cloud.namenodes),
        f"dfs.client.failover.proxy.provider.{cloud.name}": (
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        ),
        "dfs.namenode.shared.edits.dir": f"file://{cloud.home}/edits",
        "dfs.namenode.safemode.extension": 0,  # `dfsadmin -safemode leave` would need both NameNodes alive.
    }


def _security(cloud: Cloud) -> Settings:
    cluster = cloud.cluster
    if not cluster.record.kerberos:
        return {}
    return {
        "hadoop.security.authentication": "kerberos",
        "yarn.log-aggregation-enable": False,  # Under Kerberos it needs libhadoop, and kills a NodeManager without it.
        "dfs.block.access.token.enable": True,
        "dfs.data.transfer.protection": "authentication",
        "ignore.secure.ports.for.testing": True,  # Or the DataNode would want HTTPS, or ports that only root may bind.
        "dfs.web.authentication.kerberos.principal": realm.WEB_PRINCIPAL,
        **{f"dfs.{role}.kerberos.principal": realm.DAEMON_PRINCIPAL for role in ("namenode", "datanode")},
        **{f"dfs.{role}.keytab.file": cluster.daemon_keytab for role in ("namenode", "datanode")},
        **{f"yarn.{role}.principal": realm.DAEMON_PRINCIPAL for role in ("resourcemanager", "nodemanager")},
        **{f"yarn.{role}.keytab": cluster.daemon_keytab for role in ("resourcemanager", "nodemanager")},
    }


def _yarn(cloud: Cloud) -> Settings:
    manager = cloud.resourcemanager
    return {
        "yarn.application.classpath": ",".join(cloud.classpath),
        "yarn.log-aggregation-enable": True,
        # By default all ResourceManagers on a machine share these two folders, and race in them as they start.
        "yarn.node-attribute.fs-store.root-dir": f"file://{manager.home}/attributes",
        "yarn.node-labels.fs-store.root-dir": f"file://{manager.home}/labels",
        **(_NAMED_VISITORS if cloud.cluster.record.kerberos else {}),
        "yarn.resourcemanager.hostname": "localhost",
        "yarn.resourcemanager.address": manager.address("rpc"),
        "yarn.resourcemanager.webapp.address": manager.address("http"),
        "yarn.resourcemanager.scheduler.address": manager.address("scheduler"),
        "yarn.resourcemanager.resource-tracker.address": manager.address("tracker"),
        "yarn.resourcemanager.admin.address": manager.address("admin"),
        "yarn.scheduler.include-port-in-node-name": True,
        "yarn.scheduler.minimum-allocation-mb": 128,
        "yarn.scheduler.maximum-allocation-mb": 8 * 1024,
        "yarn.scheduler.maximum-allocation-vcores": NODE_CORES,
    }


def _node(node: Daemon) -> Settings:
    cluster = node.cloud.cluster
    return {
        "yarn.nodemanager.hostname": "localhost",
        "yarn.nodemanager.address": node.address("rpc"),
        "yarn.nodemanager.webapp.address": node.address("http"),
        "yarn.nodemanager.localizer.address": node.address("localizer"),
        "yarn.nodemanager.local-dirs": node.data,
        "yarn.nodemanager.log-dirs": node.home / "containers",
        "yarn.nodemanager.resource.memory-mb": NODE_MEMORY_MIB,
        "yarn.nodemanager.resource.cpu-vcores": NODE_CORES,
        "yarn.nodemanager.pmem-check-enabled": True,
        # At its default this leaves the check to cgroups, even when they are not in use.
        "yarn.nodemanager.resource.memory.enforced": False,
        "yarn.nodemanager.vmem-check-enabled": False,
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        "yarn.nodemanager.env-whitelist": "JAVA_HOME,HADOOP_CONF_DIR,PATH,LANG,TZ",
        f"yarn.nodemanager.admin-env.{MARKER}": cluster.root,
        "yarn.nodemanager.admin-env.JDK_JAVA_OPTIONS": " ".join(
            [f"-javaagent:{cluster.loopback_agent}", *cluster.java_options]
        ),
        "yarn.log-aggregation.enable-local-cleanup": False,
        # A node that starts before its ResourceManager would otherwise sleep for 30 s.
        "yarn.resourcemanager.connect.retry-interval.ms": 250,
        "ipc.client.connect.retry.interval": 250,
    }


def _write_xml(path: Path, settings: Settings) -> None:
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value).lower() if type(value) is bool else str(value)
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
