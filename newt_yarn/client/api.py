"""`run`, `submit`, `attach` and `resume`."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from newt_yarn import running
from newt_yarn.bsp.program import Program, steps_of
from newt_yarn.client import cloud, launching, staging
from newt_yarn.client.certified import federation
from newt_yarn.client.handle import Handle
from newt_yarn.client.parallel import in_parallel
from newt_yarn.client.result import Result, remember
from newt_yarn.clusters import config
from newt_yarn.errors import InputError, ProgramError, storage_errors
from newt_yarn.mapreduce.jobs import Job
from newt_yarn.options import BSP_ONLY, MAPREDUCE_ONLY, Options, parse_memory, parse_options
from newt_yarn.shipping import code as shipping
from newt_yarn.storage.jobdir import Launch

PathLike = str | os.PathLike[str]
Runnable = Program | Job | Sequence[Job]


def run(job: Runnable, **options: Any) -> Result:
    """Runs a program, a MapReduce job or a chain, and waits for it. docs/reference.md lists the options."""
    if not options.get("inline"):
        return submit(job, **options).result()
    work, parsed = _check(job, options)
    if parsed.on or parsed.faults or (parsed.clouds or 1) > 1:
        raise InputError("inline runs a job once, in this process, so it cannot be combined with on, clouds or faults")
    with storage_errors():
        return _side(work).run_inline(work, parsed)  # type: ignore[no-any-return]


@storage_errors()
def submit(job: Runnable, **options: Any) -> Handle:
    """Starts a job and returns at once. The job goes on if this process ends."""
    work, parsed = _check(job, options)
    if parsed.inline:
        raise InputError("inline runs a job in the calling thread, so it needs newt.run, not newt.submit")
    environment = parsed.environment and config.absolute(parsed.environment, ".")
    clusters = [
        replace(cluster, queue=parsed.queue or cluster.queue, environment=environment or cluster.environment)
        for cluster in config.load(parsed.on)
    ]
    if clusters and parsed.clouds not in (None, len(clusters)):
        raise InputError(f"clouds={parsed.clouds} is for a local job; {parsed.on} has {len(clusters)}")
    if clusters and not {"#", "?"}.isdisjoint(parsed.job_dir or ""):
        raise InputError(f"Skein cannot read from a job directory with # or ? in its name, such as {parsed.job_dir}")
    return _side(work).submit(work, parsed, clusters)  # type: ignore[no-any-return]


@storage_errors()
def attach(job_dir: PathLike, *, on: PathLike | None = None) -> Handle:
    """The handle of a job that was submitted earlier, by any process. `on` finds a path on those clusters' HDFS."""
    return handle_of(find(job_dir, on))


def find(job_dir: PathLike, on: PathLike | None) -> federation.Found:
    return federation.find(os.fspath(job_dir), config.load(None if on is None else os.fspath(on)))


def handle_of(found: federation.Found) -> Handle:
    if found.manifest is None:
        from newt_yarn.client.bsp import BspHandle

        return BspHandle(found.clouds[0])
    from newt_yarn.client.certified.handle import CertifiedHandle

    return CertifiedHandle(found)


@storage_errors()
def resume(
    job_dir: PathLike,
    *,
    on: PathLike | None = None,
    memory: int | str | None = None,
    code: type[Program] | None = None,
) -> Handle:
    """Goes on from what a stopped, failed or undecided job has stored.

    The job runs the code that was submitted, unless `code` is a changed BSP program to go on with.
    """
    handle = handle_of(found := find(job_dir, on))
    if handle.is_finished():
        return handle
    witness = found.witness()
    changes: dict[str, Any] = {"number": 1 + max(one.launch.number for one in handle.clouds.values())}
    if memory is not None:
        changes["memory"] = parse_memory(memory)
    notes = [] if code else _compare_code(witness.launch)
    if code:
        changes |= _replace_code(witness, code)
    if len(handle.clouds) > 1 and handle.is_running():
        raise InputError(cloud.STILL_RUNNING)

    def relaunch(earlier: cloud.CloudJob) -> cloud.CloudJob:
        return launching.relaunch(
            earlier, replace(earlier.launch, job_dir=str(earlier.place), created=time.time(), **changes)
        )

    handle.restarted(*in_parallel(relaunch, handle.clouds))
    handle.notes += notes
    return handle


def _check(job: Runnable, options: dict[str, Any]) -> tuple[Any, Options]:
    """A program or a list of jobs, and the options."""
    if running.in_container:
        raise ProgramError(
            "a job was started from inside a job; if that was on import, put it under `if __name__ == '__main__':`"
        )
    if isinstance(job, type):
        raise ProgramError(f"give an instance, such as {job.__name__}(), not the class")
    if not isinstance(job, Program | Job | list | tuple):
        raise ProgramError(f"{type(job).__name__} is not a newt.Program, MapReduce, BatchMapReduce or Streaming")
    parsed, is_bsp = parse_options(options), isinstance(job, Program)
    for name in MAPREDUCE_ONLY if is_bsp else BSP_ONLY:
        if options.get(name) is not None:
            raise InputError(f"{name} is an option of {'MapReduce jobs' if is_bsp else 'BSP programs'} only")
    return job if is_bsp else [job] if isinstance(job, Job) else list(job), parsed  # type: ignore[arg-type]


def _side(work: object) -> Any:
    """The module that handles this kind of job. Each loads much that the other does not need."""
    return import_module("newt_yarn.client.bsp" if isinstance(work, Program) else "newt_yarn.client.mapreduce")


def _replace_code(earlier: cloud.CloudJob, kind: type[Program]) -> dict[str, Any]:
    if earlier.job.is_certified:
        raise InputError("this job cannot go on with changed code: its certificates are for the code submitted")
    if not (isinstance(kind, type) and issubclass(kind, Program)):
        raise ProgramError("code must be a subclass of newt.Program")
    steps_of(kind)
    packed = staging.pack(*shipping.survey(kind), earlier=earlier.place.read_code(earlier.launch.code))
    remember(packed.digest, packed.code)
    with suppress(FileExistsError):
        earlier.place.code_file(packed.digest).publish([packed.archive])
    return {"code": packed.digest, "installed": packed.installed, "sources": packed.sources}


def _compare_code(launch: Launch) -> list[str]:
    """Refuses installed code that has changed, since the containers would import the new one."""
    for module, digest in launch.installed.items():
        if shipping.source_digest(module) != digest:
            raise InputError(
                f"the installed module {module} has changed since the job was submitted; "
                f"to go on with the changed code, add --code {module}:CLASS"
            )
    return [
        f"{path} has changed, but the job goes on with the code that was submitted; --code FILE.py:Class replaces it"
        for path, digest in launch.sources.items()
        if staging.file_digest(path) not in (digest, None)
    ]
