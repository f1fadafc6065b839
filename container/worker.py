"""A MapReduce worker's process. It runs one task after another, until one fails or its agent ends it."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from newt_yarn.errors import IntegrityError, ProgramError
from newt_yarn.mapreduce import parts
from newt_yarn.mapreduce.tasks import Tasks
from newt_yarn.protocol.control_pb2 import Failed, MapSource, Prepared, Report, RunTask, TaskEnded
from newt_yarn.protocol.voting_pb2 import File, Outcome
from newt_yarn.storage import documents, locate
from newt_yarn.storage.jobdir import Generation, MasterAddress
from newt_yarn.voting.manifest import SignedManifest

from . import blame, shuffle
from .fetching import Fetcher
from .process import Process
from .tasks.run import Segment, TaskRaised, Workplace, run_map, run_reduce

_COUNTERS_BYTES = 32 << 10
_OUT_OF_RESOURCES = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class Worker:
    def __init__(self, process: Process) -> None:
        self._process = process
        plan = SignedManifest.read(process.job_dir).unchecked().plan
        jobs = process.initial_state()
        assert plan
        assert isinstance(jobs, list)
        self._tasks = Tasks(plan)
        self._folder = process.scratch / "task"
        self._work = Workplace(
            jobs,
            plan,
            process.launch.memory,
            self._folder / "spills",
            lambda source: process.locate(source.name).open(),
        )
        self._sources: dict[int, MapSource] = {}
        self._fetcher: Fetcher | None = None

    def serve(self) -> NoReturn:
        process = self._process
        process.tell(Report(prepared=Prepared(pid=os.getpid())))
        process.report_figures()
        while True:
            command = process.hear()
            self._sources.update((source.task, source) for source in command.sources.sources)
            if command.HasField("run"):
                process.tell(Report(task_ended=self._run(command.run, process.generation(command.epoch))))
                shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, order: RunTask, generation: Generation) -> TaskEnded:
        shutil.rmtree(self._folder, ignore_errors=True)
        made, given = self._folder / "made", self._folder / "given"
        for folder in (made, given, self._work.scratch):
            folder.mkdir(parents=True)
        task, context = self._tasks[order.task], self._process.context(order.attempt, task=order.name)
        outcome, part = Outcome(), None
        if task.is_reduce:
            sources = [self._sources[map_task] for map_task in task.reads]
            partitions = self._work.plan.stages[task.stage].reducers
            ranges, unavailable, reason = self._fetcher_of(generation).gather(sources, task.index, partitions, given)
            if unavailable:
                return TaskEnded(unavailable=unavailable, reason=reason)
            segments = [Segment(*ranges[map_task]) for map_task in task.reads]
            part = run_reduce(self._work, task.stage, task.index, segments, made)
        else:
            if reason := self._get_earlier(order, generation, given):
                return TaskEnded(unavailable=task.reads, reason=reason)
            result = run_map(self._work, task.stage, task.index, given if task.reads else None, made)
            outcome.read, part = result.read_digest, result.part
            if part is None:
                outcome.length = sum(partition.length for partition in result.partitions)
                outcome.root = shuffle.keep(self._process.scratch, made, result.partitions)
        if part:
            outcome.MergeFrom(parts.to_outcome(part))
            self._store(outcome, made, generation)
        if context.counters:
            outcome.counters = json.dumps(context.counters, sort_keys=True, separators=(",", ":"))
            if len(outcome.counters) > _COUNTERS_BYTES:
                raise ProgramError(
                    f"{order.name} has {len(context.counters)} counters, over {_COUNTERS_BYTES} bytes in all"
                )
        return TaskEnded(outcome=outcome.SerializeToString(deterministic=True))

    def _fetcher_of(self, generation: Generation) -> Fetcher:
        if self._fetcher is None:
            master = documents.read(generation.master_file, MasterAddress).address
            self._fetcher = Fetcher(self._process.scratch, self._process.credentials, master)
        return self._fetcher

    @staticmethod
    def _get_earlier(order: RunTask, generation: Generation, folder: Path) -> str:
        """Copies in the certified part that a map of a later stage reads. Gives the reason if it cannot."""
        for file in Outcome.FromString(order.earlier).files:
            place = generation / "parts" / parts.stored_name(file)
            try:
                with open(folder / file.name, "wb") as copy:
                    copy.writelines(parts.checked(place.chunks(), file, place))
            except (FileNotFoundError, IntegrityError) as error:
                place.delete()
                return blame.clipped(str(error))
        return ""

    @staticmethod
    def _store(outcome: Outcome, folder: Path, generation: Generation) -> None:
        def store(file: File) -> None:
            made, place = locate(str(folder / file.name)), generation / "parts" / parts.stored_name(file)
            with suppress(FileExistsError):  # an earlier execution stored the same bytes
                if made.shares_file_system(place):
                    with made.open() as written:
                        os.fsync(written.fileno())
                    made.rename(place)
                else:
                    place.publish(made.chunks(), private=not parts.is_visible(file))

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(store, outcome.files))


def main() -> None:
    process = Process()
    try:
        process.load()
        Worker(process).serve()
    except TaskRaised as wrapper:
        error = wrapper.__cause__ or wrapper
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in _OUT_OF_RESOURCES):
            process.crash(error)
        process.fail(blame.raised(error, str(wrapper), process.origins))
    except IntegrityError as error:  # in a task, it is damage on this node's disk
        if hasattr(process, "code"):
            process.fail(Failed(cause=Failed.STORAGE, message=blame.clipped(str(error))))
        process.crash(error)
    except BaseException as error:
        process.crash(error)


if __name__ == "__main__":
    main()
