import os
import secrets
import time

import pytest
from hypothesis import settings

from tests.jobs import write_books
from tests.support import MARK, kill_all, own_processes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def isolated(tmp_path_factory, monkeypatch):
    """Gives the test a home folder of its own, and fails it if it leaves a process behind."""
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv(MARK, secrets.token_hex(8))
    yield
    deadline = time.monotonic() + 3
    while (left := own_processes()) and time.monotonic() < deadline:
        time.sleep(0.05)
    commands = [process.cmdline() for process in left]
    kill_all(left)
    assert not commands


@pytest.fixture
def books(tmp_path):
    """The options of a small word count, and its right answer."""
    return write_books(tmp_path)


@pytest.fixture
def gate(tmp_path):
    (tmp_path / "gate").mkdir()
    return tmp_path / "gate"
