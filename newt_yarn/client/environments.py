"""Keeps environments on a cluster's HDFS, in a folder that only their owner can read.

An archive is named by its content, so a node unpacks it once for all jobs. A small file named by
the fingerprint of its sources leads to it without packing anything.

A job's directory can be anywhere, so each job that uses an archive leaves a loan beside it, for `newt clean`.
"""

import hashlib
import os
import secrets
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO

import msgspec
from msgspec.structs import replace

from newt_yarn.client import staging
from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import InputError, IntegrityError
from newt_yarn.shipping import archive, interpreter
from newt_yarn.shipping.installed import Files
from newt_yarn.storage import StoredPath, documents, is_url, locate
from newt_yarn.storage.jobdir import Launch
from newt_yarn.units import MIB, show_size

FOLDER = ".newt/environments"
LOAN_PREFIX = "loan-"


class Loan(msgspec.Struct, frozen=True):
    job_dir: str
    archives: list[str]
    """Their names in the folder."""


class _Local:
    """An archive on this machine."""

    def __init__(self, path: str, suffix: str) -> None:
        self.file = locate(path)
        with open(path, "rb") as file:
            self.name = hashlib.file_digest(file, "sha256").hexdigest()[:32] + suffix


_packing = threading.Lock()
_packed: weakref.WeakValueDictionary[str, _Local] = weakref.WeakValueDictionary()


def provide(launch: Launch) -> Launch:
    """The launch, with the archives that its containers need."""
    if launch.cluster is None:
        return launch
    from newt_yarn.clusters import spec  # with Skein, which a local job must not wait for

    return replace(launch, archives=archives_for(launch.cluster), runtime=spec.runtime())


def provide_again(launch: Launch, same_code: bool) -> Launch:
    """A resumed job keeps the environment that it was submitted with, unless that has gone or the code is new."""
    conf = launch.cluster.hadoop_conf if launch.cluster else None
    if same_code and launch.archives and all(locate(url, conf).exists() for url in launch.archives.values()):
        return launch
    return provide(launch)


def lend(launch: Launch) -> None:
    if not (launch.cluster and launch.archives):
        return
    folder = folder_of(launch.cluster)
    places = [locate(url, launch.cluster.hadoop_conf) for url in launch.archives.values()]
    if names := [place.name for place in places if place.parent.path == folder.path]:
        documents.write(folder / f"{LOAN_PREFIX}{secrets.token_hex(8)}.json", Loan(launch.job_dir, names))


def folder_of(cluster: Cluster) -> StoredPath:
    return staging.place_job_dir(FOLDER, "", cluster).root


def archives_for(cluster: Cluster) -> dict[str, str]:
    """URLs by their names in a container. There are none for a Python that is on the nodes."""
    from newt_yarn.clusters import spec

    given = cluster.environment
    if given is None:
        fixed, editable = archive.layers()
        kept = {spec.ENVIRONMENT: _keep_files(cluster, fixed, _write_environment)}
        return kept | ({interpreter.EDITABLE: _keep_files(cluster, editable, archive.write)} if editable else {})
    suffix = next((one for one in spec.ARCHIVES if given.endswith(one)), None)
    if suffix is None:
        return {}
    source = locate(given, cluster.hadoop_conf)
    if not source.exists():
        raise InputError(f"environment: {given} does not exist; `newt pack` makes one")
    if is_url(given):
        return {spec.ENVIRONMENT: str(source)}
    return {
        spec.ENVIRONMENT: _keep(cluster, archive.fingerprint({"": source.path}), partial(_Local, source.path, suffix))
    }


def _write_environment(files: Files, target: IO[bytes]) -> None:
    _say(f"packing {sys.prefix} for the cluster; later jobs will find it there")
    archive.write_environment(files, target)


def _keep_files(cluster: Cluster, files: Files, write: Callable[[Files, IO[bytes]], None]) -> str:
    fingerprint = archive.fingerprint(files)

    def pack() -> _Local:
        with _packing:  # the clouds of a voted job ask at the same time
            if packed := _packed.get(fingerprint):
                return packed
            with tempfile.NamedTemporaryFile(prefix="newt-environment-", delete=False) as file:
                try:
                    write(files, file)
                    packed = _packed[fingerprint] = _Local(file.name, ".tar.gz")
                except BaseException:
                    os.unlink(file.name)
                    raise
            weakref.finalize(packed, os.unlink, file.name)
            return packed

    return _keep(cluster, fingerprint, pack)


def _keep(cluster: Cluster, fingerprint: str, make: Callable[[], _Local]) -> str:
    folder = folder_of(cluster)
    index = folder / f"{fingerprint}.json"
    with suppress(FileNotFoundError, IntegrityError):
        if (kept := folder / documents.read(index, str)).exists():
            return str(kept)
    local = make()
    folder.mkdir(parents=True)
    folder.make_private()
    kept = folder / local.name
    if not kept.exists():
        _upload(local.file, kept)
    index.delete()
    with suppress(FileExistsError):  # another client was at the same work
        documents.write(index, local.name)
    return str(kept)


def _upload(source: StoredPath, target: StoredPath) -> None:
    if (size := source.size()) > 16 * MIB:
        _say(f"uploading {show_size(size)} to {target}")
    with suppress(FileExistsError):
        target.publish(source.chunks())


def _say(text: str) -> None:
    print(f"[newt] {text}", file=sys.stderr, flush=True)
