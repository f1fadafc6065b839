"""`run`, `submit`, `attach` and `resume`."""

import os
import pkgutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from newt_yarn import report, running
from newt_yarn.bsp.program import Program, steps_of
from newt_yarn.client import output, staging
from newt_yarn.client.handle import Handle
from newt_yarn.client.result import Result, remember
from newt_yarn.clusters import config
from newt_yarn.clusters.launcher import Launcher, launcher_for
from newt_yarn.errors import ClusterError, InputError, ProgramError, storage_errors
from newt_yarn.options import Options, parse_memory, parse_options
from newt_yarn.shipping import code as shipping
from newt_yarn.shipping import snapshot
from newt_yarn.storage import documents
from newt_yarn.storage.jobdir import Job, JobDir, Launch

PathLike = str | os.PathLike[str]


def run(program: Program, **options: Any) -> Result:
    """Runs a program and waits for its result. docs/reference.md lists the options."""
    if options.get("inline"):
        return _run_inline(program, parse_options(options))
    return submit(program, **options).result()


@storage_errors()
def submit(program: Program, **options: Any) -> Handle:
    """Starts a program and returns at once. The job goes on if this process ends."""
    created, parsed = time.time(), parse_options(options)
    if parsed.inline:
        raise InputError("inline runs a job in the calling thread, so it needs newt.run, not newt.submit")
    surveyed, found, state = _capture(program)
    cluster = _cluster(parsed)
    parsed = replace(parsed, output=output.check(program, parsed.output, cluster))
    name = parsed.name or type(program).__name__
    job_dir = staging.place_job_dir(parsed.job_dir, name, cluster)
    job, uploads = staging.describe(name, parsed, state, job_dir, cluster)
    packed = staging.pack(surveyed, found)
    remember(packed.digest, surveyed)
    launch = Launch(1, str(job_dir), packed.digest, packed.installed, packed.sources, parsed.memory, cluster, created)
    job_dir.create()
    try:
        with _launcher(cluster) as launcher:
            uploads += staging.launch_uploads(job_dir, launch, packed)
            staging.upload(uploads, meanwhile=lambda: launcher.check(job, launch.memory))
            return _start(job_dir, job, launch, launcher)
    except BaseException:
        with suppress(OSError):
            job_dir.root.delete()
        raise


@storage_errors()
def attach(job_dir: PathLike, *, on: PathLike | None = None) -> Handle:
    """The handle of a job that was submitted earlier, by any process. `on` finds a path on that cluster's HDFS."""
    clusters = config.load(None if on is None else os.fspath(on))
    place = staging.place_job_dir(os.fspath(job_dir), "", clusters[0] if clusters else None)
    job, launch = place.job(), place.last_launch()
    if clusters and launch.cluster:
        launch = replace(launch, cluster=replace(launch.cluster, hadoop_conf=clusters[0].hadoop_conf))
    return Handle(place, job, launch)


@storage_errors()
def resume(
    job_dir: PathLike,
    *,
    on: PathLike | None = None,
    memory: int | str | None = None,
    code: type[Program] | None = None,
) -> Handle:
    """Goes on from the last checkpoint of a job that was stopped or has failed.

    The job runs the code that was submitted, unless `code` is a changed class to go on with.
    """
    earlier = attach(job_dir, on=on)
    if earlier.is_finished():
        return earlier
    place, job = earlier.place, earlier.job
    launch = replace(earlier.launch, number=earlier.launch.number + 1, job_dir=str(place), created=time.time())
    if memory is not None:
        launch = replace(launch, memory=parse_memory(memory))
    packed, notes = None, []
    if code is None:
        notes = _compare_code(launch)
    else:
        _check_class(code)
        packed = staging.pack(*shipping.survey(code), earlier=place.code_file(launch.code).read())
        remember(packed.digest, packed.code)
        launch = replace(launch, code=packed.digest, installed=packed.installed, sources=packed.sources)
    with _launcher(launch.cluster) as launcher:
        earlier.give_way(launcher)
        launcher.check(job, launch.memory)
        try:
            for upload in reversed(staging.launch_uploads(place, launch, packed)):
                upload()
        except FileExistsError:
            raise ClusterError(f"{place} has just been resumed by someone else; use `newt attach`") from None
        handle = _start(place, job, launch, launcher)
    handle.notes += notes
    return handle


def _check_class(kind: object) -> None:
    if running.in_container:
        raise ProgramError(
            "a job was started from inside a job; if that was on import, put it under `if __name__ == '__main__':`"
        )
    if not (isinstance(kind, type) and issubclass(kind, Program)):
        raise ProgramError(f"{getattr(kind, '__name__', kind)} is not a subclass of newt.Program")
    steps_of(kind)


def _capture(program: Program) -> tuple[shipping.Code, shipping.Survey, list[Any]]:
    """The program's code, and its state as it is now."""
    if isinstance(program, type):
        raise ProgramError(f"give an instance, such as {program.__name__}(), not the class")
    _check_class(type(program))
    surveyed, found = shipping.survey(type(program))
    state = snapshot.take_naming(type(program).__name__, vars(program), program, surveyed.codec, found)
    return surveyed, found, state.parts


def _cluster(options: Options) -> config.Cluster | None:
    clusters = config.load(options.on)
    if not clusters:
        return None
    first = clusters[0]
    environment = options.environment and config.absolute(options.environment, ".")
    return replace(first, queue=options.queue or first.queue, environment=environment or first.environment)


@contextmanager
def _launcher(cluster: config.Cluster | None) -> Iterator[Launcher]:
    """It is closed on failure. On success the handle has it."""
    launcher = launcher_for(cluster)
    try:
        yield launcher
    except BaseException:
        launcher.close()
        raise


def _start(job_dir: JobDir, job: Job, launch: Launch, launcher: Launcher) -> Handle:
    launched = launcher.start(job_dir, job, launch)
    try:
        documents.write(job_dir.launched_file(launch.number), launched)
    except BaseException:
        launcher.stop(launched)
        raise
    return Handle(job_dir, job, launch, launcher)


def _compare_code(launch: Launch) -> list[str]:
    """Refuses installed code that has changed, since the containers would import the new one."""
    for module, digest in launch.installed.items():
        with suppress(ImportError):
            import_module(module)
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


@storage_errors()
def _run_inline(program: Program, options: Options) -> Result:
    if options.on:
        raise InputError("inline runs a job in this process, so it cannot be combined with on")
    created = time.time()
    surveyed, _, state = _capture(program)
    target = output.check(program, options.output, None)
    began = time.time()
    run_ranks = pkgutil.resolve_name("newt_yarn.container.inline:run")
    values, records, shards, supersteps = run_ranks(state, surveyed.codec, options)
    finished = report.new(
        "finished",
        None,
        result=report.result(shards),
        seconds=report.seconds(created, began, time.time()),
        counters=report.counters(shards),
        supersteps=supersteps,
        checkpoints=0,
        recoveries=0,
        ranks=options.ranks,
    )
    if target:
        output.deliver(type(program), values, target, None)
    return Result(finished, lambda: values, lambda: map(surveyed.codec.loads, records))
