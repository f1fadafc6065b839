"""Hadoop's configuration files, for a cloud's clients and for each of its daemons."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from xml.etree import ElementTree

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


def write_configuration(cloud: Cloud) -> None:
    queues = {f"yarn.scheduler.capacity.{name}": value for name, value in _QUEUES.items()}
    _write_xml(cloud.conf / "core-site.xml", _core(cloud))
    _write_xml(cloud.conf / "hdfs-site.xml", _hdfs(cloud.namenode, cloud.datanode))
    _write_xml(cloud.conf / "yarn-site.xml", _yarn(cloud))
    _write_xml(cloud.conf / "capacity-scheduler.xml", queues)
    log4j = resources.files(__package__).joinpath("log4j.properties")
    (cloud.conf / log4j.name).write_bytes(log4j.read_bytes())
    for node in cloud.nodemanagers:
        _write_xml(node.conf / "yarn-site.xml", {**_yarn(cloud), **_node(node)})
    # The Maven jars lack HDFS's web pages, and its daemons refuse to start without these folders.
    for daemon, webapp in ((cloud.namenode, "hdfs"), (cloud.datanode, "datanode")):
        for folder in (webapp, "static"):
            (daemon.conf / "webapps" / folder).mkdir(parents=True, exist_ok=True)


def _core(cloud: Cloud) -> Settings:
    return {
        "fs.defaultFS": f"hdfs://{cloud.namenode.address('rpc')}",
        "hadoop.tmp.dir": cloud.home / "tmp",
    }


def _hdfs(namenode: Daemon, datanode: Daemon) -> Settings:
    return {
        "dfs.replication": 1,
        "dfs.webhdfs.user.provider.user.pattern": ".+",
        "dfs.namenode.name.dir": f"file://{namenode.data}",
        "dfs.namenode.rpc-address": namenode.address("rpc"),
        "dfs.namenode.http-address": namenode.address("http"),
        "dfs.datanode.data.dir": f"file://{datanode.data}",
        "dfs.datanode.hostname": "localhost",
        "dfs.datanode.address": datanode.address("data"),
        "dfs.datanode.ipc.address": datanode.address("rpc"),
        "dfs.datanode.http.address": datanode.address("http"),
    }


def _yarn(cloud: Cloud) -> Settings:
    manager = cloud.resourcemanager
    return {
        "yarn.application.classpath": ",".join(cloud.classpath),
        "yarn.log-aggregation-enable": True,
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
        "yarn.nodemanager.admin-env.JDK_JAVA_OPTIONS": f"-javaagent:{cluster.loopback_agent}",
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
