"""Finds a path that user code names: among the job's inputs if it is one, and otherwise as it stands."""

import os
from collections.abc import Callable

from newt_yarn.storage import StoredPath, bundles, is_url, locate


def key(path: str) -> str:
    return path.rstrip("/") if is_url(path) else os.path.normpath(path)


def locator(inputs: dict[str, str], job_dir: StoredPath | None) -> Callable[[str], StoredPath]:
    def place_of(found: str) -> StoredPath:
        if job_dir and found.startswith(bundles.PREFIX):
            return bundles.member(job_dir, found)
        return locate(found) if job_dir is None or is_url(found) or os.path.isabs(found) else job_dir / found

    def find(path: str) -> StoredPath:
        name = key(path)
        if name in inputs:
            return place_of(inputs[name])
        for given, found in inputs.items():
            if name.startswith(given + "/") or (given == "." and not is_url(name) and not os.path.isabs(name)):
                return place_of(found) / name.removeprefix(given + "/")
        return locate(path)

    return find
