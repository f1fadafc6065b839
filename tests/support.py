"""What the tests share: waiting for events, finding a job's processes, and running the command."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
NEWT = [sys.executable, "-m", "newt_yarn"]
MARK = "NEWT_TEST_MARK"


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not beside the repository")
    return path


def until(condition, what, seconds=90):
    """Waits until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)
    return found


def status_when(handle, condition, what, seconds=90):
    def look():
        status = handle.status()
        assert status["state"] == "running" or condition(status), status
        with suppress(KeyError):
            return condition(status) and status

    return until(look, what, seconds)


def container_of(handle, rank):
    return next(container for container in handle.status()["containers"] if container["rank"] == rank)


def tree(pid):
    """A process and all below it."""
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def kill_all(processes):
    """At once, as a power cut would: none of them sees another die."""
    signal_all(processes, signal.SIGSTOP)
    signal_all(processes, signal.SIGKILL)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def marked_processes(variable, value):
    """The live processes that have inherited a variable."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get(variable) == value and alive(process):
                found.append(process)
    return found


def own_processes():
    """All that the present test has started, however indirectly."""
    return marked_processes(MARK, os.environ[MARK])


def newt(*arguments, status=0, **popen):
    ended = subprocess.run([*NEWT, *map(str, arguments)], capture_output=True, text=True, check=False, **popen)
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended


def newt_json(*arguments, status=0, **popen):
    return json.loads(newt(*arguments, "--json", status=status, **popen).stdout)
