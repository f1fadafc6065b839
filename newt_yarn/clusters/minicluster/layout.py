"""What a mini-cluster consists of, and where each part lives in its directory."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

import msgspec

from newt_yarn.errors import InputError

RECORD = "minicluster.json"


class Role(StrEnum):
    NAMENODE = "namenode"
    DATANODE = "datanode"
    RESOURCEMANAGER = "resourcemanager"
    NODEMANAGER = "nodemanager"
    KDC = "kdc"


PORT_NAMES = {
    Role.NAMENODE: ("rpc", "http"),
    Role.DATANODE: ("rpc", "http", "data"),
    Role.RESOURCEMANAGER: ("rpc", "http", "scheduler", "tracker", "admin"),
    Role.NODEMANAGER: ("rpc", "http", "localizer"),
    Role.KDC: ("rpc",),
}


class Record(msgspec.Struct, frozen=True):
    """What the last `up` chose. Its file is also what marks a directory as a mini-cluster."""

    clouds: int
    nodes: int
    java_home: str
    jar_folders: list[str]  # Relative to `Cluster.hadoop`.
    ports: dict[str, int]  # By `Daemon.port_key`.
    kerberos: bool = False
    ha: bool = False


@dataclass(frozen=True)
class Cluster:
    root: Path
    record: Record

    @classmethod
    def load(cls, root: Path) -> Self:
        try:
            return cls(root, msgspec.json.decode((root / RECORD).read_bytes(), type=Record))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{root} is not a mini-cluster: it has no {RECORD}") from None
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(f"cannot read {root / RECORD}: {error}") from error

    def save(self) -> None:
        partial = self.root / f"{RECORD}.partial"
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(self.record)))
        partial.replace(self.root / RECORD)

    @property
    def java(self) -> Path:
        return Path(self.record.java_home, "bin", "java")

    @property
    def hadoop(self) -> Path:
        """A link to the jars, so that class paths hold no character that `check_path` refuses."""
        return self.root / "hadoop"

    @property
    def loopback_agent(self) -> Path:
        return self.root / "loopback.jar"

    @property
    def realm(self) -> Path:
        return self.root / "kerberos"

    @property
    def krb5_conf(self) -> Path:
        return self.realm / "krb5.conf"

    @property
    def daemon_keytab(self) -> Path:
        return self.realm / "daemons.keytab"

    @property
    def user_keytab(self) -> Path:
        return self.realm / "user.keytab"

    @property
    def user_ticket(self) -> Path:
        return self.realm / "user.ticket"

    @property
    def java_options(self) -> list[str]:
        """For every JVM that talks to the cluster."""
        return [f"-Djava.security.krb5.conf={self.krb5_conf}"] if self.record.kerberos else []

    @property
    def kdc(self) -> "Daemon":
        """It serves all clouds."""
        return Daemon(self.clouds[0], Role.KDC)

    @property
    def clouds(self) -> list["Cloud"]:
        return [Cloud(self, f"cloud{index}") for index in range(self.record.clouds)]

    @property
    def daemons(self) -> list["Daemon"]:
        hadoop = [daemon for cloud in self.clouds for daemon in cloud.daemons]
        return [self.kdc, *hadoop] if self.record.kerberos else hadoop


@dataclass(frozen=True)
class Cloud:
    cluster: Cluster
    name: str

    @property
    def home(self) -> Path:
        return self.cluster.root / self.name

    @property
    def conf(self) -> Path:
        return self.home / "conf"

    @property
    def bin(self) -> Path:
        return self.home / "bin"

    @property
    def classpath(self) -> list[str]:
        jars = (self.cluster.hadoop / folder / "*" for folder in self.cluster.record.jar_folders)
        return [str(self.conf), *map(str, jars)]

    @property
    def namenodes(self) -> list["Daemon"]:
        return [Daemon(self, Role.NAMENODE, index) for index in ((0, 1) if self.cluster.record.ha else (None,))]

    @property
    def datanode(self) -> "Daemon":
        return Daemon(self, Role.DATANODE)

    @property
    def resourcemanager(self) -> "Daemon":
        return Daemon(self, Role.RESOURCEMANAGER)

    @property
    def nodemanagers(self) -> list["Daemon"]:
        return [Daemon(self, Role.NODEMANAGER, index) for index in range(self.cluster.record.nodes)]

    @property
    def daemons(self) -> list["Daemon"]:
        return [*self.namenodes, self.datanode, self.resourcemanager, *self.nodemanagers]


@dataclass(frozen=True)
class Daemon:
    cloud: Cloud
    role: Role
    index: int | None = None

    @property
    def short_name(self) -> str:
        return f"{self.role}{'' if self.index is None else self.index}"

    @property
    def name(self) -> str:
        return f"{self.cloud.name}/{self.short_name}"

    @property
    def home(self) -> Path:
        return self.cloud.cluster.root / self.name

    @property
    def conf(self) -> Path:
        """Comes before the cloud's configuration on this daemon's class path."""
        return self.home / "conf"

    @property
    def data(self) -> Path:
        return self.home / "data"

    @property
    def log(self) -> Path:
        return self.home / "daemon.log"

    @property
    def pid_file(self) -> Path:
        return self.home / "pid"

    def port_key(self, port_name: str) -> str:
        return f"{self.name}/{port_name}"

    def port(self, port_name: str) -> int:
        return self.cloud.cluster.record.ports[self.port_key(port_name)]

    def address(self, port_name: str) -> str:
        return f"localhost:{self.port(port_name)}"


def check_path(root: Path) -> None:
    """Refuse a path that Hadoop would mangle: it puts paths into scripts, URLs and lists unescaped."""
    if found := re.search(r"[^A-Za-z0-9/_.@+-]", str(root)):
        raise InputError(
            f"Hadoop cannot run in {root}, because the path contains {found.group()!r}. "
            "Choose a path of ASCII letters, digits and _ . @ + -"
        )
