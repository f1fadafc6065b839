"""The `on` option: which clusters a job may use."""

import os
from typing import Annotated

import msgspec

from newt_yarn.errors import InputError
from newt_yarn.storage import hadoop_conf


class Cluster(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    hadoop_conf: str
    queue: str | None = None
    environment: str | None = None
    ports: Annotated[str, msgspec.Meta(pattern=r"^\d{1,5}-\d{1,5}$")] | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    clusters: Annotated[list[Cluster], msgspec.Meta(min_length=1)]


def load(on: str | None) -> list[Cluster]:
    """The clusters in order; none for a local job."""
    if on is None:
        return []
    if on == "yarn":
        folder = hadoop_conf.of_this_shell()
        if folder is None:
            raise InputError("on='yarn' needs this shell's Hadoop configuration: set HADOOP_CONF_DIR")
        return [_checked(Cluster("yarn", folder, environment=os.environ.get("NEWT_ENVIRONMENT") or None), ".")]
    try:
        with open(os.path.expanduser(on), "rb") as file:
            clusters = msgspec.yaml.decode(file.read(), type=_File).clusters
    except OSError as error:
        raise InputError(f"on={on!r} is neither 'yarn' nor a file of clusters: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{on} is not a valid file of clusters: {error}") from None
    return [_checked(cluster, os.path.dirname(os.path.expanduser(on))) for cluster in clusters]


def absolute(path: str, beside: str) -> str:
    return path if "://" in path else os.path.abspath(os.path.join(beside, os.path.expanduser(path)))


def _checked(cluster: Cluster, beside: str) -> Cluster:
    """Relative paths start from the file of clusters."""
    folder = absolute(cluster.hadoop_conf, beside)
    if not os.path.isfile(os.path.join(folder, "core-site.xml")):
        raise InputError(f"cluster {cluster.name!r}: {folder} has no core-site.xml")
    environment = cluster.environment and absolute(cluster.environment, beside)
    return msgspec.structs.replace(cluster, hadoop_conf=folder, environment=environment)
