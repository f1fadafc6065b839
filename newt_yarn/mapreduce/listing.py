"""Turns the files, folders and globs that a user names into a list of files, each spelled as the user would."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from newt_yarn.errors import InputError
from newt_yarn.storage import StoredPath, is_url
from newt_yarn.storage.local import LocalPath

Locate = Callable[[str], StoredPath]

_HIDDEN = ("_", ".")
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_WILDCARD = re.compile(r"[*?\[]")
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_ROOT = re.compile(r"(\w+://[^/]*)?/*")
_PARALLEL_LOOKUPS = 16


def list_files(pattern: str, locate: Locate) -> list[tuple[str, int]]:
    """Names and sizes, sorted. A name that exists as it stands is never taken for a glob."""
    if not pattern:
        raise InputError("input: a path is empty")
    matches = [pattern] if _exists(locate(pattern)) else _glob(pattern, locate)
    if not matches:
        matches = list({match for choice in _choices(pattern) for match in _glob(choice, locate)})
    if not matches:
        is_glob = _WILDCARD.search(pattern) or _CHOICE.search(pattern)
        raise InputError(f"input: {pattern} {'matches no file' if is_glob else 'does not exist'}")
    if matches != [pattern] or "=" in posixpath.basename(pattern.rstrip("/")):
        for table in set(map(_table_above, matches)):
            _refuse_table(table, [log for log in _TABLE_LOGS if _exists(locate(table) / log)])
    files: list[tuple[str, int]] = []
    with ThreadPoolExecutor(_PARALLEL_LOOKUPS) as pool:
        # Each look at HDFS is a round trip.
        each = pool.map if is_url(pattern) else map
        level = [(name, locate(name)) for name in matches]
        while level:
            sizes = list(each(_size, level))
            files += [(name, size) for (name, _), size in zip(level, sizes, strict=True) if size is not None]
            folders = [entry for entry, size in zip(level, sizes, strict=True) if size is None]
            level = [child for children in each(_children, folders) for child in children]
    return sorted(files, key=lambda file: file[0].split("/"))


def _size(entry: tuple[str, StoredPath]) -> int | None:
    """None for a folder."""
    name, place = entry
    if place.is_dir():
        return None
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InputError(f"input: the name {os.fsencode(name)!r} is not UTF-8; rename the file") from None
    size = place.size()
    if size == 0 and isinstance(place, LocalPath) and not os.path.isfile(place.path):
        raise InputError(f"input: {name} is a pipe or a device, which tasks cannot read again; save it to a file")
    return size


def _children(entry: tuple[str, StoredPath]) -> list[tuple[str, StoredPath]]:
    name, folder = entry
    children = folder.list()
    _refuse_table(name, _TABLE_LOGS.keys() & children)
    return [(posixpath.join(name, child), folder / child) for child in children if not _is_hidden(child)]


def _table_above(name: str) -> str:
    """The folder of the table that a file or partition would belong to."""
    name = posixpath.dirname(name.rstrip("/"))
    return _table_above(name) if "=" in posixpath.basename(name) else name or "."


def _refuse_table(name: str, logs: Iterable[str]) -> None:
    for log in logs:
        raise InputError(
            f"input: {name} is a {_TABLE_LOGS[log]} table, whose files also hold rows that were deleted or replaced; "
            "export it as plain Parquet"
        )


def _is_hidden(name: str) -> bool:
    """As in Spark, `_day=1` is a partition."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _choices(pattern: str) -> Iterator[str]:
    """Expands Hadoop's {a,b}."""
    found = _CHOICE.search(pattern)
    if found is None:
        yield pattern
        return
    for choice in found[1].split(","):
        yield from _choices(pattern[: found.start()] + choice + pattern[found.end() :])


def _glob(pattern: str, locate: Locate) -> list[str]:
    root = _ROOT.match(pattern)
    assert root is not None
    names = [root[0]]
    for part in filter(None, pattern[root.end() :].split("/")):
        names = [match for name in names for match in _matches(name, part, locate)]
    return names


def _matches(name: str, part: str, locate: Locate) -> list[str]:
    literal = posixpath.join(name, part)
    if _exists(locate(literal)):
        return [literal]
    folder = locate(name or ".")
    if not _WILDCARD.search(part) or not folder.is_dir():
        return []
    children = [child for child in folder.list() if part.startswith(_HIDDEN) or not _is_hidden(child)]
    return [posixpath.join(name, child) for child in fnmatch.filter(children, part.replace("[^", "[!"))]


def _exists(place: StoredPath) -> bool:
    try:
        return place.exists()
    except NotADirectoryError:
        return False
