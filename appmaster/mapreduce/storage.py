"""A MapReduce master's files: the parts that it keeps, and the output folder that it makes of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

from newt_yarn.errors import ClusterError, InputError, IntegrityError
from newt_yarn.mapreduce import parts
from newt_yarn.protocol.voting_pb2 import File
from newt_yarn.storage import StoredPath
from newt_yarn.storage.jobdir import Generation

from .publishing import PublishEnded

_PARALLEL_CHECKS = 8


class PartStore:
    def __init__(
        self,
        generation: Generation,
        target: StoredPath | None,
        voted: bool,
        pool: Callable[[int], Executor] = ThreadPoolExecutor,
    ) -> None:
        """Without a `target` the output stays in the job directory, for the client to fetch."""
        self._generation = generation
        self._target = target
        self._voted = voted
        self._pool = pool

    def names(self) -> list[str]:
        return (self._generation / "parts").list()

    def open(self, stored: str) -> BinaryIO:
        for place in parts.places(self._generation, stored, self._target):
            with suppress(FileNotFoundError):
                return place.open()
        raise FileNotFoundError(stored)

    def keep(self, file: File, chunks: Iterator[bytes]) -> None:
        with suppress(FileExistsError):
            place = self._generation / "parts" / parts.stored_name(file)
            place.publish(parts.checked(chunks, file, "what was fetched"), private=not parts.is_visible(file))

    def publish(self, files: Mapping[int, Sequence[File]]) -> PublishEnded:
        """It can be repeated from any point. A plain job's files are checked by length, a voted job's by digest."""
        visible = [file for some in files.values() for file in some if parts.is_visible(file)]
        try:
            in_place = self._is_in_place(visible)
            with self._pool(_PARALLEL_CHECKS) as pool:
                gathered = pool.map(lambda task: all([self._gather(file, in_place) for file in files[task]]), files)  # noqa: C419
                if missing := [task for task, ok in zip(files, gathered, strict=True) if not ok]:
                    return PublishEnded(missing)
            if not in_place:
                self._put_in_place(visible)
        except FileExistsError:
            advice = "move it away and run `newt resume JOB_DIR`"
            return PublishEnded(error=InputError(f"{self._target} now exists, and is never overwritten; {advice}"))
        except (OSError, IntegrityError) as error:
            return PublishEnded(error=ClusterError(f"the output could not be published: {error}"))
        return PublishEnded()

    def drop_all_but(self, files: Sequence[File]) -> None:
        with suppress(OSError):
            for name in sorted(set(self.names()) - set(map(parts.stored_name, files))):
                (self._generation / "parts" / name).delete()

    def _is_in_place(self, visible: list[File]) -> bool:
        if self._target is None or not self._target.exists():
            return False
        try:
            parts.check_folder(self._target, visible)
        except IntegrityError:
            raise FileExistsError from None
        return True

    def _gather(self, file: File, in_place: bool) -> bool:
        """Whether a right copy of the file is now where it belongs. Wrong ones are deleted."""
        if parts.is_visible(file) and in_place:
            return True
        places = parts.places(self._generation, parts.stored_name(file), None)
        (self._generation / "output").mkdir(private=False)
        stored, staged = places[0], places[-1]
        # A staged file's name holds no digest, and it may be left from an outcome that has since been replaced.
        if staged is not stored and parts.matches(staged, file):
            return True
        if not parts.matches(stored, file, read=self._voted):
            stored.delete()
            return False
        if staged is not stored:
            staged.delete()
            stored.rename(staged)
        return True

    def _put_in_place(self, visible: list[File]) -> None:
        folder, target = self._generation / "output", self._target
        for stale in sorted(set(folder.list()) - {parts.SUCCESS, *(file.name for file in visible)}):
            (folder / stale).delete()
        with suppress(FileExistsError):
            (folder / parts.SUCCESS).create([], private=False)
        if target is None:
            return
        target.parent.mkdir(parents=True, private=False)
        if folder.shares_file_system(target):
            try:
                folder.rename(target)
                return
            except FileExistsError:
                raise
            except OSError:  # such as another disk, or another encryption zone
                folder.is_dir()
        parts.copy_into_place(target, ((file, [folder / file.name]) for file in visible))
        folder.delete()
