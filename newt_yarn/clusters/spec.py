"""The Skein spec of a launch.

YARN pastes scripts, variables and file names into bash unescaped, so they hold nothing of the
user's but the path of the interpreter. All else is in the launch file.
"""

import math
import random
import shlex
import sys
from importlib import metadata
from typing import Any

from newt_yarn.clusters.config import Cluster
from newt_yarn.clusters.skein_support import OPEN_JAVA_UTIL, SERVICE, skein
from newt_yarn.shipping.interpreter import HOW_TO_SHIP
from newt_yarn.storage import file_systems, hadoop_conf, kerberos
from newt_yarn.storage.jobdir import Job, JobDir, Launch
from newt_yarn.units import MIB

MASTER_MIB = 768
"""Skein's JVM, the supervisor and the master share one container."""

ARCHIVES = (".tar.gz", ".tgz", ".tar", ".zip")
ENVIRONMENT = "environment"
"""The name of the unpacked environment in a container."""

# Any Python can run this, however old, and it imports nothing slow.
_ASK_RUNTIME = """import os, sys
names = [name for folder in sys.path if os.path.isdir(folder) for name in os.listdir(folder)]
found = [name[10:-10] for name in names if name.startswith("newt_yarn-") and name.endswith(".dist-info")]
newt = "newt-yarn " + found[0] if found else "no newt-yarn"
print("%s on Python %d.%d" % (newt, sys.version_info[0], sys.version_info[1]))"""
_MASTER_JVM = f"-XX:+IgnoreUnrecognizedVMOptions {OPEN_JAVA_UTIL} -XX:TieredStopAtLevel=1"
"""Java 8 lacks the second option. Skein's JVM does little but start, which the optimising compiler only slows."""
_SPARE_NODES = 4
_LAUNCH_FILE = "launch.json"
_KEEP_STDERR = 'exec 2>>"${LOG_DIRS%%,*}/stderr"\n'
"""YARN tells the master how a failed container's file of this name ends, even if Python never started."""
_FAIL_ALOUD = "trap 'kill -USR1 $PPID; sleep 10' EXIT\n"
"""Skein reports only a script's exit status. If its JVM dies instead, YARN reports stderr. `exec` drops the trap."""


def master_mib(containers: int, tasks: int = 0) -> int:
    """A task takes about 5 KiB of a master's memory."""
    return MASTER_MIB + containers // 4 + tasks // 150


def build(job_dir: JobDir, job: Job, launch: Launch, cluster: Cluster, nodes: list[str], security: Any) -> Any:
    options = job.options
    files = {_LAUNCH_FILE: skein.File(str(job_dir.launch_file(launch.number)), type="FILE")}
    files |= archive_files(launch.archives)

    def script(module: str) -> str:
        return python_script(cluster, launch.runtime, "-m", module, _LAUNCH_FILE)

    def service(instances: int, **placement: Any) -> Any:
        return skein.Service(
            resources=skein.Resources(memory=math.ceil(launch.memory / MIB), vcores=options.cores),
            script=_KEEP_STDERR + script("newt_yarn.container"),
            files=files,
            instances=instances,
            max_restarts=0,
            allow_failures=True,
            **placement,
        )

    # A staged spec may be submitted twice by mistake. Its master finds that out before it asks for containers.
    services = {SERVICE: service(0 if launch.staged else launch.containers)}
    if launch.hosts > 1 or options.faults:  # Skein has no anti-affinity, but a service can be tied to a node
        pinned = random.sample(
            nodes, min(len(nodes), (2 * launch.hosts + _SPARE_NODES) * (options.ranks if job.kind == "bsp" else 1))
        )
        services |= {f"node-{n}": service(0, nodes=[node], relax_locality=False) for n, node in enumerate(pinned)}
    master = skein.Master(
        resources=skein.Resources(memory=master_mib(launch.containers, launch.tasks), vcores=1),
        script=_KEEP_STDERR + _FAIL_ALOUD + script("newt_yarn.clusters.supervisor"),
        files=files,
        env={"JAVA_TOOL_OPTIONS": _MASTER_JVM},
        security=security,
    )
    # Under Kerberos, Skein takes its container's account for the owner, but that may be the NodeManager's.
    conf = cluster.hadoop_conf
    owner = [kerberos.home(conf).rpartition("/")[2]] if kerberos.is_required(conf) else []
    visitors = [*owner, *options.viewers, *hadoop_conf.administrators(hadoop_conf.settings(conf))]
    return skein.ApplicationSpec(
        name=job.name,
        queue=cluster.queue or "default",
        node_label=cluster.node_label or "",
        file_systems=file_systems(str(job_dir), *options.input, options.output or ""),  # each needs a token
        tags=["newt-yarn"],
        acls=skein.ACLs(enable=True, view_users=list(options.viewers), ui_users=list(dict.fromkeys(visitors))),
        max_attempts=10,  # the cluster's own limit applies
        master=master,
        services=services,
    )


def runtime() -> str:
    """What a node's Python must answer to `_ASK_RUNTIME`. Pickled code runs on one minor version only."""
    return "newt-yarn {} on Python {}.{}".format(metadata.version("newt-yarn"), *sys.version_info)


def archive_files(archives: dict[str, str]) -> dict[str, Any]:
    """A node keeps a private file for its owner's later jobs."""
    return {name: skein.File(url, type="ARCHIVE", visibility="PRIVATE") for name, url in archives.items()}


def python_script(cluster: Cluster, wanted: str, *arguments: str) -> str:
    """Runs the cluster's Python, if it is the `wanted` runtime."""
    given = cluster.environment
    python = given if given and not given.endswith(ARCHIVES) else f"{ENVIRONMENT}/bin/python"
    lines = (
        f"python={shlex.quote(python)}",
        f"wanted={shlex.quote(wanted)}",
        f"advice={shlex.quote(HOW_TO_SHIP)}",
        'refuse() { echo "newt-yarn: $1. $advice" >&2; exit 127; }',
        '[ -x "$python" ] || refuse "there is no Python at $python on this node"',
        f'found=$("$python" -c {shlex.quote(_ASK_RUNTIME)}) || refuse "$python does not start on this node"',
        '[ "$found" = "$wanted" ] || refuse "the job needs $wanted, but $python has $found"',
        f'exec "$python" -P {shlex.join(arguments)}',
    )
    return "".join(f"{line}\n" for line in lines)
