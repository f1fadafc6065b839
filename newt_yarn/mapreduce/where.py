"""Choices that the client and the masters must make alike."""

import os

from newt_yarn.options import Options
from newt_yarn.storage import StoredPath, is_url, locate
from newt_yarn.voting.manifest import Manifest

_CLUSTER_WORKERS = 16


def default_workers(options: Options) -> int:
    """The most workers that one cloud runs at a time."""
    if options.workers or options.on:
        return options.workers or _CLUSTER_WORKERS
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // options.cores)


def master_target(manifest: Manifest, on_cluster: bool, hadoop_conf: str | None = None) -> StoredPath | None:
    """Where a master puts the output. None if that is left to the client.

    A master on a cluster cannot reach the client's disk, and no one of several clouds is trusted with
    a place that they all share.
    """
    output = manifest.output
    if output is None or (on_cluster and not is_url(output)):
        return None
    if manifest.t and not (on_cluster and output.startswith("hdfs:///")):
        return None
    return locate(output, hadoop_conf)
