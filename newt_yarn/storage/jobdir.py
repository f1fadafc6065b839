"""The job directory. docs/architecture.md lists its files.

What the client writes is immutable and lies at the top. All that changes lies in `gen-N/`, and a
new master renames that to `gen-N+1/` before it reads anything. No writer makes parent folders, so
an old master that wakes up can neither commit nor delete.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

import msgspec
import xxhash

from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import InputError, IntegrityError
from newt_yarn.options import Options
from newt_yarn.storage import StoredPath, documents, is_url, locate

_T = TypeVar("_T")

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",  # Arrow follows this one too
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
KERNEL_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "MKL_CBWR", "NPY_DISABLE_CPU_FEATURES", "NUMBA_CPU_NAME")
"""These choose among numerical kernels, and so decide a result's last bits."""

STAGED_PATIENCE_S = 900.0
"""How long to wait for a person to submit a staged job's specs and attach to it."""

Kind = Literal["bsp", "mapreduce"]

_FOLDERS = {"bsp": ("commits", "shards", "records", "votes", "log"), "mapreduce": ("votes", "parts", "log")}


class Digested(msgspec.Struct, frozen=True):
    length: int
    digest: str


class Job(msgspec.Struct, frozen=True):
    """What was asked for."""

    kind: Kind
    name: str
    options: Options
    inputs: dict[str, str]
    """Each input as the user named it, and where the ranks find it. A relative place is in the job directory."""
    files: list[str]
    """What `files/` holds."""
    state: Digested
    cwd: str
    cloud: int
    variables: dict[str, str]
    """The client's own settings of THREAD_VARIABLES and KERNEL_VARIABLES."""

    @property
    def is_certified(self) -> bool:
        """Whether it has a signed manifest and votes, as every MapReduce job has."""
        return self.kind == "mapreduce" or bool(self.options.faults)


class Launch(msgspec.Struct, frozen=True):
    """One submission or resumption. It is all that a master or container is given to start from."""

    number: int
    job_dir: str
    code: str
    installed: dict[str, str]
    """Digests of the installed modules that define the job's class."""
    sources: dict[str, str]
    """Digests of the user's files on the client, by path."""
    memory: int
    cluster: Cluster | None
    created: float
    containers: int
    """How many to request at once: the ranks, or an active cloud's workers."""
    hosts: int = 1
    """How many distinct hosts they must be on."""
    tasks: int = 0
    archives: dict[str, str] = {}
    """The environment's archives on HDFS, by their names in a container."""
    runtime: str = ""
    """The versions of newt-yarn and Python that the nodes must have."""
    staged: bool = False
    """Whether someone else submits its spec. Then its master says which application it is."""


class Launched(msgspec.Struct, frozen=True):
    """How to find out whether a launch is alive: a YARN application, or a local process."""

    application: str = ""
    host: str = ""
    pid: int = 0
    started: float = 0.0
    renew_at: float | None = None
    """When to replace the application, because its delegation tokens are about to run out."""


class MasterAddress(msgspec.Struct, frozen=True):
    launch: int
    address: str
    beacon: bytes = b""
    """For the other clouds: a signed beacon that gives the gateway's address."""


class Introduction(msgspec.Struct, frozen=True):
    """From a client to a master: the other masters' beacons, and the clouds that it could not reach."""

    launch: int
    beacons: list[bytes]
    absent: list[int]


def numbers_in(names: Iterable[str], prefix: str, suffix: str = "") -> list[int]:
    pattern = re.compile(rf"{prefix}-(\d+){re.escape(suffix)}")
    return sorted(int(match[1]) for name in names if (match := pattern.fullmatch(name)))


class Generation:
    def __init__(self, root: StoredPath, number: int) -> None:
        self.number = number
        self.folder = root / f"gen-{number}"

    def __truediv__(self, name: str) -> StoredPath:
        return self.folder / name

    @property
    def master_file(self) -> StoredPath:
        return self / f"master-{self.number}.json"

    def verdict_file(self, launch: int) -> StoredPath:
        return self / f"verdict-{launch}.json"

    def attempts(self) -> int:
        """How many times the ranks have been started. It is a file's name, which HDFS changes in a millisecond."""
        return max(numbers_in(self.folder.list(), "attempts"), default=0)

    def set_attempts(self, count: int) -> None:
        if earlier := self.attempts():
            (self / f"attempts-{earlier}").rename(self / f"attempts-{count}")
        else:
            (self / f"attempts-{count}").create([])

    def optional(self, place: StoredPath, kind: type[_T]) -> _T | None:
        """A document that may be absent. If the generation itself has gone, that is an error."""
        try:
            return documents.read(place, kind)
        except FileNotFoundError:
            self.folder.is_dir()
            return None


class JobDir:
    def __init__(self, root: StoredPath) -> None:
        self.root = root

    def __str__(self) -> str:
        return str(self.root)

    def __truediv__(self, name: str) -> StoredPath:
        return self.root / name

    def create(self, kind: Kind | None) -> None:
        """Without a kind, it will hold only the directories of a local job's clouds."""
        if self.root.exists() and (not self.root.is_dir() or self.root.list()):
            hint = f"; go on with `newt resume {self}`, or choose another" if (self / "job.json").exists() else ""
            raise InputError(f"the job directory {self} already exists and is not empty{hint}")
        self.root.mkdir(parents=True)
        self.root.make_private()
        for name in _FOLDERS[kind] if kind else ():
            Generation(self.root, 0).folder.mkdir()
            (Generation(self.root, 0) / name).mkdir()

    def job(self) -> Job:
        try:
            return documents.read(self / "job.json", Job)
        except (FileNotFoundError, NotADirectoryError):
            hint = "" if is_url(str(self)) else "; for a job on a cluster, add --on"
            raise InputError(f"{self} is not a job directory: it has no job.json{hint}") from None

    @property
    def credentials_file(self) -> StoredPath:
        return self / "credentials.pem"

    @property
    def signing_key_file(self) -> StoredPath:
        return self / "signing.key"

    @property
    def manifest_file(self) -> StoredPath:
        return self / "manifest.json"

    @property
    def clouds_file(self) -> StoredPath:
        return self / "clouds.json"

    @property
    def state_file(self) -> StoredPath:
        return self / "initial.state"

    def code_file(self, digest: str) -> StoredPath:
        return self / f"code-{digest}.zip"

    def read_code(self, digest: str) -> bytes:
        archive = self.code_file(digest).read()
        if xxhash.xxh3_128_hexdigest(archive) != digest:
            raise IntegrityError(f"{self.code_file(digest)} does not match its digest")
        return archive

    def launch_file(self, number: int) -> StoredPath:
        return self / f"launch-{number}.json"

    def launched_file(self, number: int) -> StoredPath:
        return self / f"launched-{number}.json"

    def scratch(self, launch: int) -> StoredPath:
        """Stands in for the disks of the nodes, in a local job."""
        return self / f"scratch-{launch}"

    def last_launch_number(self) -> int:
        return max(numbers_in(self.root.list(), "launch", ".json"), default=1)

    def last_launch(self) -> Launch:
        return documents.read(self.launch_file(self.last_launch_number()), Launch)

    def generation(self) -> Generation:
        for _ in range(3):  # a listing can miss a folder that is being renamed
            if found := numbers_in(self.root.list(), "gen"):
                return Generation(self.root, found[-1])
        raise FileNotFoundError(f"{self} has no gen-N folder")

    def read(self, action: Callable[[Generation], _T]) -> _T:
        """Reads from the present generation, again if a new master renames it meanwhile."""
        while True:
            generation = self.generation()
            try:
                return action(generation)
            except FileNotFoundError:
                if generation.folder.exists():
                    raise

    def fence(self) -> Generation:
        """Takes the job's mutable state from whoever had it."""

        def take(old: Generation) -> Generation:
            new = Generation(self.root, old.number + 1)
            old.folder.rename(new.folder)
            return new

        return self.read(take)

    def verdict(self, launch: int) -> dict[str, Any] | None:
        """The final report of a launch that has ended."""
        return self.read(lambda now: now.optional(now.verdict_file(launch), dict[str, Any]))

    def master(self, launch: int) -> tuple[int, MasterAddress] | None:
        """The generation and address of this launch's newest master, once it listens."""

        def find(now: Generation) -> tuple[int, MasterAddress] | None:
            found = now.optional(now.master_file, MasterAddress)
            return (now.number, found) if found and found.launch == launch else None

        return self.read(find)


def open_launch(path: str) -> tuple[Launch, JobDir]:
    """What a master or container does first, with the one argument that it is given."""
    launch = documents.read(locate(path), Launch)
    return launch, JobDir(locate(launch.job_dir))
