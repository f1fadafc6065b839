"""The `on` option: which clusters a job may use."""

import ipaddress
import os
from typing import Annotated

import msgspec

from newt_yarn.errors import InputError
from newt_yarn.storage import hadoop_conf, kerberos

_Host = Annotated[str, msgspec.Meta(pattern=r"^([\w.-]+|\[[0-9a-fA-F:]+\])\Z")]


class Cluster(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    hadoop_conf: str
    queue: str | None = None
    environment: str | None = None
    ports: Annotated[str, msgspec.Meta(pattern=r"^\d{1,5}-\d{1,5}$")] | None = None
    node_label: str | None = None
    network: str | None = None
    """Such as 10.1.0.0/16. On nodes with several addresses, a job listens on the one in this network."""
    advertise: dict[_Host, _Host] | None = None
    """For a node's own address, the one at which other clouds reach it."""
    arm: bool = False
    """Whether there are ARM nodes. It matters only to a client that is not one itself."""

    def __post_init__(self) -> None:
        if self.network:
            ipaddress.ip_network(self.network)
        if self.ports:
            first, last = map(int, self.ports.split("-"))
            if not 0 < first <= last < 1 << 16:
                raise ValueError(f"ports {self.ports} must rise, from 1 to 65535")

    def advertised(self, address: str) -> str:
        host, _, port = address.rpartition(":")
        return f"{(self.advertise or {}).get(host, host)}:{port}"


class _Entry(Cluster, frozen=True):
    """With the fields that stay on the client. A Cluster is stored in the job directory."""

    principal: str | None = None
    keytab: str | None = None
    krb5_conf: str | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    clusters: Annotated[list[_Entry], msgspec.Meta(min_length=1)]


def load(on: str | None) -> list[Cluster]:
    """The clusters in order; none for a local job."""
    if on is None:
        return []
    if on == "yarn":
        folder = hadoop_conf.of_this_shell()
        if folder is None:
            raise InputError("on='yarn' needs this shell's Hadoop configuration: set HADOOP_CONF_DIR")
        return [_checked(_Entry("yarn", folder, environment=os.environ.get("NEWT_ENVIRONMENT") or None), ".")]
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


def _checked(cluster: _Entry, beside: str) -> Cluster:
    """Relative paths start from the file of clusters."""
    folder = absolute(cluster.hadoop_conf, beside)
    if not os.path.isfile(os.path.join(folder, "core-site.xml")):
        raise InputError(f"cluster {cluster.name!r}: {folder} has no core-site.xml")
    kerberos.use(folder, _login(cluster, beside))
    environment = cluster.environment and absolute(cluster.environment, beside)
    stored = Cluster(**{name: getattr(cluster, name) for name in Cluster.__struct_fields__})
    return msgspec.structs.replace(stored, hadoop_conf=folder, environment=environment)


def _login(cluster: _Entry, beside: str) -> kerberos.Login:
    if bool(cluster.principal) != bool(cluster.keytab):
        raise InputError(f"cluster {cluster.name!r}: give both `principal` and `keytab`, or neither to use a ticket")
    keytab, krb5_conf = (absolute(path, beside) if path else None for path in (cluster.keytab, cluster.krb5_conf))
    for path in (keytab, krb5_conf):
        if path and not (os.path.isfile(path) and os.access(path, os.R_OK)):
            raise InputError(f"cluster {cluster.name!r}: {path} is not a readable file")
    return kerberos.Login(cluster.principal or None, keytab, krb5_conf)
