"""Keeping a tree of processes tidy: nothing outlives whoever started it."""

import ctypes
import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PARENT = "NEWT_PARENT_PID"


def command(module: str, *arguments: str) -> list[str]:
    """Runs one of our modules. With -P, a file in the working folder cannot shadow a library."""
    return [sys.executable, "-P", "-m", module, *arguments]


def child_environment() -> dict[str, str]:
    """This process's environment, for a child that calls `die_with_parent`."""
    return os.environ | {_PARENT: str(os.getpid())}


def die_with_parent() -> None:
    """Has the kernel kill this process when its parent ends, even if it is stopped or busy by then."""
    if parent := os.environ.pop(_PARENT, None):
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != int(parent):
            os._exit(1)


def adopt_orphans() -> None:
    """Makes orphaned descendants this process's children, so that `kill_children` finds them."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def kill_children(spared: Collection[int] = ()) -> None:
    """Kills and reaps every descendant, except the spared children and theirs."""
    import psutil

    while children := [child for child in psutil.Process().children() if child.pid not in spared]:
        for child in children:
            with suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)
        for child in children:
            with suppress(ChildProcessError):
                os.waitpid(child.pid, 0)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"was killed by {name}"


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
