"""What any process that an agent starts has in common: its pipe, its job and the user's code."""

import faulthandler
import io
import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NoReturn

from newt_yarn import processes, report, running
from newt_yarn.errors import ClusterError, IntegrityError, NewtError
from newt_yarn.protocol import tls
from newt_yarn.protocol.control_pb2 import Blob, Command, Failed, Progressed, Report
from newt_yarn.shipping import code, snapshot
from newt_yarn.storage import blobs, inputs
from newt_yarn.storage.jobdir import Generation, open_launch

from . import blame, board
from .pipe import HOST_VARIABLE, AgentPipe

_PROGRESS_S = 0.25


class Process:
    def __init__(self) -> None:
        processes.die_with_parent()
        running.in_container = True
        self._launch_file, scratch, pipe, shared = sys.argv[1:]
        del sys.argv[1:]
        self.scratch = Path(scratch)
        self.pipe = AgentPipe(int(pipe))
        self.board = board.attach(int(shared))
        self.origins: dict[str, str] = {}
        self._told_figures: object = None
        self._telling_figures = threading.Lock()
        faulthandler.enable()
        faulthandler.register(signal.SIGUSR1, all_threads=False)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(
                    line_buffering=True, write_through=False, encoding="utf-8", errors="backslashreplace"
                )

    def load(self) -> None:
        """Reads the job, and imports the user's code."""
        self.launch, self.job_dir = open_launch(self._launch_file)
        self.job = self.job_dir.job()
        self.locate = inputs.locator(self.job.inputs, self.job_dir.root)
        cluster = self.launch.cluster
        self.credentials = tls.Credentials(self.job_dir.credentials_file.read())
        self.ip = tls.own_address(cluster)
        self.ports = cluster.ports if cluster else None
        packed = self.job_dir.read_code(self.launch.code)
        os.chdir(self._working_folder())
        if self.job.options.files:
            sys.path.append(os.getcwd())
        beside = {name.partition("/")[0] for name in self.job.files}
        try:
            self.code = code.load(packed, self.scratch / "code", beside=[Path(name).absolute() for name in beside])
        except Exception as error:
            self.fail(blame.raised(error, "loading the job's code", {}))
        self.origins = self.code.origins
        for (module, name), found in self.code.codec.definitions.items():
            if module == "__main__" and "." not in name:  # lets plain pickle find them
                vars(sys.modules["__main__"]).setdefault(name, found)

    def initial_state(self) -> object:
        parts = blobs.read(self.job_dir.state_file, Blob(length=self.job.state.length, digest=self.job.state.digest))
        return snapshot.restore(parts, self.code.codec)

    def context(self, attempt: int, *, rank: int | None = None, task: str | None = None) -> running.Context:
        host = os.environ[HOST_VARIABLE]
        running.current = running.Context(self.locate, host, attempt, cloud=self.job.cloud, rank=rank, task=task)
        return running.current

    def report_figures(self) -> None:
        """Passes on what user code gives to `context().progress`, a few times a second, from now on."""

        def report_for_ever() -> None:
            while True:
                time.sleep(_PROGRESS_S)
                self.tell_figures()

        threading.Thread(target=report_for_ever, daemon=True).start()

    def tell_figures(self) -> None:
        with self._telling_figures:  # or older ones could overtake the last
            if running.current and (figures := running.current.figures) and figures is not self._told_figures:
                self._told_figures = figures
                progressed = Progressed(figures=report.to_json(figures, 100), superstep=self.board[0] // 2)
                self.pipe.tell(Report(progressed=progressed))

    def generation(self, epoch: str) -> Generation:
        return Generation(self.job_dir.root, int(epoch.partition(".")[0]))

    def hear(self) -> Command:
        command = self.pipe.hear()
        if command is None:
            os._exit(1)
        return command

    def tell(self, report: Report) -> None:
        """Reports, after all that user code has printed."""
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        self.pipe.tell(report)

    def crash(self, error: BaseException) -> NoReturn:
        """Reports an exception that did not come from a step."""
        if isinstance(error, OSError | MemoryError):
            self.fail(Failed(cause=Failed.STORAGE, message=blame.clipped(str(error) or "it ran out of memory")))
        if isinstance(error, ClusterError):
            self.fail(Failed(cause=Failed.UNSUPPORTED, message=blame.clipped(str(error))))
        if isinstance(error, IntegrityError):
            self.fail(Failed(cause=Failed.BAD_JOB, message=blame.clipped(str(error))))
        where = "a container" if isinstance(error, NewtError) else "newt-yarn, outside any step"
        self.fail(blame.raised(error, where, self.origins))

    def fail(self, failure: Failed) -> NoReturn:
        self.tell(Report(failed=failure))
        self.wait_to_be_ended()

    @staticmethod
    def wait_to_be_ended() -> NoReturn:
        """If it exited, its peers might report broken links before the cause had reached the master."""
        while True:
            threading.Event().wait()

    def _working_folder(self) -> str:
        """Holds the job's `files`. Without any, a local job runs where it was started."""
        stored = self.job_dir / "files"
        if self.launch.cluster is None:
            return stored.path if self.job.options.files or not os.path.isdir(self.job.cwd) else self.job.cwd
        folder = self.scratch / "work"
        if not folder.exists():
            draft = Path(tempfile.mkdtemp(dir=self.scratch))
            for inner in self.job.files:
                (draft / inner).parent.mkdir(parents=True, exist_ok=True)
                with open(draft / inner, "wb") as file:
                    file.writelines((stored / inner).chunks())
                (draft / inner).chmod(0o700)
            draft.rename(folder)
        return str(folder)
