"""Gives an inline job the working folder that its `files` would have in a container."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager

from newt_yarn.errors import InputError
from newt_yarn.storage import StoredPath, is_url, locate


@contextmanager
def beside_the_code(files: Sequence[str]) -> Iterator[Callable[[str], StoredPath]]:
    """Yields a function that finds a path among the files, or else where the caller would."""
    if not files:
        yield locate
        return
    home = os.getcwd()

    def find(path: str) -> StoredPath:
        return locate(path if is_url(path) or os.path.exists(path) else os.path.join(home, os.path.expanduser(path)))

    folder = tempfile.mkdtemp(prefix="newt-files-")
    try:
        for given in files:
            if not (source := locate(given)).exists():
                raise InputError(f"files: {given} does not exist")
            for inner in source.files(hidden=("__pycache__", ".git")):
                copy = locate(folder) / source.name / inner
                copy.parent.mkdir(parents=True)
                copy.create((source / inner).chunks())
                os.chmod(copy.path, 0o700)
        with chdir(folder):
            yield find
    finally:
        shutil.rmtree(folder, ignore_errors=True)
