"""Folders that are built once for each user, and are either whole or absent."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for, and hold, a lock on `folder` that ends with this process at the latest."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def cached(name: str, recipe: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills from `recipe`. A changed recipe gets a new folder."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    cache = base / "newt-yarn" / "minicluster"
    folder = cache / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if folder.is_dir():
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    with locked(cache):
        if folder.is_dir():
            return folder
        for abandoned in cache.glob("partial-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        # The name is unique because the tools of a killed build may still be writing to theirs.
        with tempfile.TemporaryDirectory(prefix="partial-", dir=cache) as scratch:
            partial = Path(scratch, name)
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder
