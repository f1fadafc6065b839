"""Puts all that a job needs into its directory."""

import os
import re
import secrets
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from newt_yarn.clusters.config import Cluster
from newt_yarn.errors import InputError
from newt_yarn.options import Options
from newt_yarn.shipping import code, modules, snapshot
from newt_yarn.storage import StoredPath, blobs, bundles, documents, inputs, is_url, kerberos, locate
from newt_yarn.storage.jobdir import KERNEL_VARIABLES, THREAD_VARIABLES, Digested, Job, JobDir, Kind, Launch

Upload = Callable[[], None]

_PARALLEL_UPLOADS = 32


class Packed(NamedTuple):
    code: code.Code
    archive: bytes
    digest: str
    installed: dict[str, str]
    sources: dict[str, str]


def capture(work: Any) -> tuple[code.Code, code.Survey, list[Any]]:
    """The code of a program or of a list of jobs, and its state as it is now."""
    first = work[0] if isinstance(work, list) else work
    surveyed, found = code.survey(type(first))
    attributes = {
        name: value for one in (work if isinstance(work, list) else [work]) for name, value in vars(one).items()
    }
    return (
        surveyed,
        found,
        snapshot.take_naming(type(first).__name__, attributes, work, snapshot.Pickled(surveyed.codec, found)).parts,
    )


def pack(surveyed: code.Code, found: code.Survey, earlier: bytes | None = None) -> Packed:
    archive = code.pack(surveyed, found, earlier)
    paths = {*map(str, modules.find(found.imported).values()), *found.sources}
    sources = {path: digest for path in sorted(paths) if path.endswith(".py") and (digest := file_digest(path))}
    return Packed(surveyed, archive, xxhash.xxh3_128_hexdigest(archive), code.source_digests(surveyed.kind), sources)


def file_digest(path: str) -> str | None:
    return xxhash.xxh3_128_hexdigest(Path(path).read_bytes()) if os.path.isfile(path) else None


def place_job_dir(given: str | None, name: str, cluster: Cluster | None) -> JobDir:
    """On a cluster, a job directory is on HDFS, and a relative one is in the user's home there."""
    if given is None:
        safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-.")[:40] or "job"
        given = f"{'' if cluster else '~/'}.newt/jobs/{safe}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    if cluster and not is_url(given):
        given = "hdfs://" + (given if given.startswith("/") else f"{kerberos.home(cluster.hadoop_conf)}/{given}")
    return JobDir(locate(given, cluster.hadoop_conf if cluster else None))


def describe(
    kind: Kind,
    name: str,
    options: Options,
    packed: Packed,
    state: list[Any],
    input_names: Iterable[str],
    job_dir: JobDir,
    cluster: Cluster | None,
    pem: Iterable[bytes],
) -> tuple[Job, list[Upload]]:
    """Checks the job's paths, and lists what must be written. Nothing is written yet."""
    conf = cluster.hadoop_conf if cluster else None
    framed = blobs.frame(state)
    uploads: list[Upload] = [
        partial(job_dir.state_file.create, framed),
        partial(job_dir.credentials_file.create, pem),
        partial(job_dir.code_file(packed.digest).create, [packed.archive]),
    ]
    found_at: dict[str, str] = {}
    small: dict[str, bundles.File] = {}
    for index, given in enumerate(input_names):
        if is_url(given) and (kind == "mapreduce" or options.faults):  # each cloud resolves it for itself
            continue
        source = _existing("input", given, conf)
        found_at[inputs.key(given)] = str(source)
        if not cluster or is_url(given):
            continue
        if kind == "mapreduce" and (size := source.size()) <= bundles.SMALL_BYTES:
            small[inputs.key(given)] = (inputs.key(given), source, size)
        else:
            found_at[inputs.key(given)] = copy = f"inputs/{index}"
            uploads += [partial(_copy, source / inner, job_dir / copy / inner) for inner in source.files()]
    for index, group in enumerate(bundles.grouped(list(small.values()))):
        found_at.update(bundles.places(bundle := f"{bundles.PREFIX}{index}", group))
        uploads.append(partial(bundles.write, job_dir / bundle, group))
    files: dict[str, StoredPath] = {}
    for given in options.files:
        source = _existing("files", given, conf)
        for inner in source.files(hidden=("__pycache__", ".git")):
            shipped = os.path.join(source.name, inner) if inner else source.name
            if files.setdefault(shipped, source / inner).path != (source / inner).path:
                raise InputError(f"files: {source / inner} and {files[shipped]} would both be named {shipped}")
    uploads.append((job_dir / "files").mkdir)
    uploads += [partial(_copy, source, job_dir / "files" / shipped) for shipped, source in files.items()]
    variables = {name: os.environ[name] for name in (*THREAD_VARIABLES, *KERNEL_VARIABLES) if name in os.environ}
    digested = Digested(sum(map(len, framed)), blobs.digest(framed))
    return Job(kind, name, options, found_at, list(files), digested, os.getcwd(), 0, variables), uploads


def first_launch(job_dir: JobDir, packed: Packed, options: Options, cluster: Cluster | None, created: float) -> Launch:
    return Launch(
        1,
        str(job_dir),
        packed.digest,
        packed.installed,
        packed.sources,
        options.memory,
        cluster,
        created,
        options.ranks,
    )


def document_uploads(job_dir: JobDir, job: Job, launch: Launch) -> list[Upload]:
    return [
        partial(documents.write, job_dir / "job.json", job),
        partial(documents.write, job_dir.launch_file(launch.number), launch),
    ]


def upload(uploads: Iterable[Upload], meanwhile: Callable[[], None]) -> None:
    """In parallel, because HDFS takes half a second to close a file."""
    with ThreadPoolExecutor(_PARALLEL_UPLOADS) as pool:
        started = [pool.submit(one) for one in uploads]
        try:
            meanwhile()
            for one in started:
                one.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _existing(option: str, given: str, conf: str | None) -> StoredPath:
    source = locate(given, conf)
    if not source.exists():
        raise InputError(f"{option}: {given} does not exist")
    return source


def _copy(source: StoredPath, target: StoredPath) -> None:
    target.parent.mkdir(parents=True)
    target.create(source.chunks())
    if not is_url(str(target)):
        os.chmod(target.path, 0o700)  # it may be a script
