"""The Skein spec of a launch.

YARN pastes scripts, variables and file names into bash unescaped, so they hold nothing of the
user's but the path of the interpreter. All else is in the launch file.
"""

import math
import random
import shlex
from typing import Any

from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.skein_support import SERVICE, skein
from newt_yarn.storage.jobdir import Job, JobDir, Launch
from newt_yarn.units import MIB

MASTER_MIB = 768
"""Skein's JVM, the supervisor and the master share one container."""

_ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
_SPARE_NODES = 4
_LAUNCH_FILE = "launch.json"


def master_mib(containers: int) -> int:
    return MASTER_MIB + containers // 4


def build(job_dir: JobDir, job: Job, launch: Launch, cluster: Cluster, nodes: list[str], security: Any) -> Any:
    options, python = job.options, cluster.python
    files = {_LAUNCH_FILE: _file(str(job_dir.launch_file(launch.number)), "FILE")}
    if python.endswith(_ARCHIVES):
        files["environment"] = _file(python, "ARCHIVE")
        python = "environment/bin/python"

    def script(module: str) -> str:
        quoted = shlex.quote(python)
        missing = shlex.quote(f"newt-yarn: there is no Python at {python} on this node; set `environment`")
        return f"[ -x {quoted} ] || {{ echo {missing} >&2; exit 127; }}\nexec {quoted} -P -m {module} {_LAUNCH_FILE}"

    def service(instances: int, **placement: Any) -> Any:
        return skein.Service(
            resources=skein.Resources(memory=math.ceil(launch.memory / MIB), vcores=options.cores),
            script=script("newt_yarn.container"),
            files=files,
            instances=instances,
            max_restarts=0,
            allow_failures=True,
            **placement,
        )

    services = {SERVICE: service(launch.containers)}
    if launch.hosts > 1 or options.faults:  # Skein has no anti-affinity, but a service can be tied to a node
        pinned = random.sample(nodes, min(len(nodes), 2 * launch.hosts + _SPARE_NODES))
        services |= {f"node-{n}": service(0, nodes=[node], relax_locality=False) for n, node in enumerate(pinned)}
    master = skein.Master(
        resources=skein.Resources(memory=master_mib(launch.containers), vcores=1),
        script=script("newt_yarn.clusters.supervisor"),
        files=files,
        security=security,
    )
    return skein.ApplicationSpec(
        name=job.name,
        queue=cluster.queue or "default",
        tags=["newt-yarn"],
        acls=skein.ACLs(enable=True, view_users=list(options.viewers), ui_users=list(options.viewers)),
        max_attempts=10,  # the cluster's own limit applies
        master=master,
        services=services,
    )


def _file(source: str, kind: str) -> Any:
    return skein.File(source, type=kind)
