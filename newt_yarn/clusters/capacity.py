"""What a cluster's queue and nodes could ever give a job. YARN would let a job that needs more wait for ever."""

import math
from typing import Any, NamedTuple, Self

from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import ClusterError
from newt_yarn.storage import hadoop_conf
from newt_yarn.units import MIB, show_size

_NO_LABEL = "<DEFAULT_PARTITION>"


class Node(NamedTuple):
    id: str
    mib: int


class Capacity(NamedTuple):
    queue: str
    nodes: list[Node]
    """Those that the job may use."""
    queue_mib: float | None
    """The most that the queue may use, if YARN says."""
    container_mib: int | None
    """The most for one container, if the client's configuration says."""

    @classmethod
    def of(cls, cluster: Cluster, nodes: list[Any], queues: list[Any]) -> Self:
        """From Skein's reports of running nodes and of queues."""
        if not nodes:
            raise ClusterError(f"cluster {cluster.name!r} has no running node; `yarn node -list -all` shows why")
        name = cluster.queue or "default"
        queue = next((found for found in queues if name in (found.name, found.name.removeprefix("root."))), None)
        if queue is None and cluster.queue and not any(found.name == name.rpartition(".")[2] for found in queues):
            known = ", ".join(found.name for found in queues)
            raise ClusterError(f"cluster {cluster.name!r} has no queue {name!r}; its queues are {known}")
        if queue and queue.state != "RUNNING":
            raise ClusterError(f"queue {name!r} of cluster {cluster.name!r} is stopped; choose another `queue`")
        label = cluster.node_label or (queue.default_node_label if queue else "")
        if label := label.removeprefix(_NO_LABEL):
            if not any(label in node.labels for node in nodes):
                known = ", ".join(sorted({one for node in nodes for one in node.labels})) or "none"
                raise ClusterError(
                    f"no running node of cluster {cluster.name!r} has the label {label!r}; "
                    f"the labels for `node_label` are: {known}"
                )
            nodes = [node for node in nodes if label in node.labels]
        usable = [Node(node.id, node.total_resources.memory) for node in nodes]
        # YARN reports a queue's share of the unlabelled nodes only.
        share = queue.max_capacity / 100 if queue and not label else 0
        queue_mib = sum(node.mib for node in usable) * share if share > 0 else None
        most = hadoop_conf.settings(cluster.hadoop_conf).get("yarn.scheduler.maximum-allocation-mb", "")
        return cls(name, usable, queue_mib, int(most) if most.isdigit() else None)

    def require(self, containers: int, memory: int, master_mib: int) -> None:
        mib = math.ceil(memory / MIB)
        if self.container_mib and mib > self.container_mib:
            raise ClusterError(
                f"the job needs containers of {mib} MiB, but the cluster grants at most {self.container_mib} MiB"
            )
        wanted = f"{containers} containers of {show_size(memory)}"
        room = sum(node.mib // mib for node in self.nodes)
        if room < containers:
            largest = show_size(max((node.mib for node in self.nodes), default=0) * MIB)
            raise ClusterError(
                f"the job needs {wanted}, but the cluster's {len(self.nodes)} nodes, of at most {largest}, hold {room}"
            )
        # A queue may be overdrawn by one container.
        if self.queue_mib and (containers - 1) * mib + master_mib > self.queue_mib:
            raise ClusterError(
                f"the job needs {wanted} and {master_mib} MiB for its master, "
                f"but queue {self.queue!r} may use only {show_size(self.queue_mib * MIB)}"
            )
