"""Lists the files of the running Python environment, by their place in a packed one."""

import csv
import importlib.util
import json
import os
import posixpath
import re
import site
import sys
from collections.abc import Collection, Iterator
from importlib import metadata
from importlib.machinery import all_suffixes
from pathlib import Path
from typing import NamedTuple

from newt_yarn.errors import InputError

Files = dict[str, str | bytes]
"""For each name in an archive, a path on this machine, or the content itself."""

PYTHON = "python{}.{}".format(*sys.version_info)
SITE = f"lib/{PYTHON}/site-packages"

# Large, and known not to be needed at run time. Other packages do import from their `tests`.
_UNUSED = re.compile(r"pyspark/jars|pyarrow/include|(numba|pandas|pyarrow|scipy|sklearn)/(.*/)?tests")
_OWN_PYTHON = re.compile(rb"\A#!\S*/python[\d.]*\b|\A#!/bin/sh\n'''exec' .*/python[\d.]*['\"]? .*\n' '''")


class Installed(NamedTuple):
    fixed: Files
    """Named from the environment's root."""
    editable: Files
    """The sources of editable installs, named as in site-packages."""


def find(without: Collection[str] = ()) -> Installed:
    """`without` names distributions to leave out."""
    found, unmatched = Installed({}, {}), set(map(_normal, without))
    unwanted = frozenset(unmatched)
    taken: set[str] = set()
    for folder in _site_folders():
        files = dict(walk(folder, unused=_UNUSED))
        for info in sorted(Path(folder).glob("*.dist-info")):
            name, recorded = _normal(info.stem.partition("-")[0]), _recorded(info)
            unmatched.discard(name)
            if name in unwanted:
                files = {inner: path for inner, path in files.items() if inner not in recorded}
                continue
            if _is_editable(info):
                found.editable.update(_editable_sources(info, recorded))
                hooks = {inner for inner in recorded if "/" not in inner}  # they point into this machine
                files = {inner: path for inner, path in files.items() if inner not in hooks}
            for inner, content in _outside(folder, recorded):
                found.fixed.setdefault(inner, content)
        # As on import, a package hides its namesake in a later folder, while namespace packages merge.
        visible = {inner: path for inner, path in files.items() if inner.partition("/")[0] not in taken}
        for inner, path in visible.items():
            found.fixed.setdefault(f"{SITE}/{inner}", path)
            if inner.count("/") == 1 and inner.endswith("/__init__.py"):
                taken.add(inner.partition("/")[0])
    if unmatched:
        raise InputError(f"nothing named {', '.join(sorted(unmatched))} is installed, so it cannot be left out")
    if is_conda():  # its packages share the libraries of the prefix
        for library in sorted(Path(sys.base_prefix, "lib").glob("*.so*")):
            if library.is_file():
                found.fixed.setdefault(f"lib/{library.name}", str(library))
    return found


def is_conda() -> bool:
    return sys.prefix == sys.base_prefix and Path(sys.prefix, "conda-meta").is_dir()


def walk(folder: str, below: str = "", unused: re.Pattern[str] | None = None) -> Iterator[tuple[str, str]]:
    """Each file's name, after `below`, and its path. Links are followed, since their targets will not be there."""
    with os.scandir(folder) as entries:
        for entry in entries:
            inner = posixpath.join(below, entry.name)
            if entry.is_file():
                yield inner, entry.path
            elif not entry.is_dir() or entry.name in ("__pycache__", ".git") or (unused and unused.fullmatch(inner)):
                continue
            elif not (entry.is_symlink() and Path(folder).resolve().is_relative_to(Path(entry.path).resolve())):
                yield from walk(entry.path, inner, unused)


def _site_folders() -> list[str]:
    known = {*site.getsitepackages(), site.getusersitepackages()}
    return list(dict.fromkeys(os.path.realpath(path) for path in sys.path if path in known and os.path.isdir(path)))


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _recorded(info: Path) -> set[str]:
    rows = csv.reader((metadata.PathDistribution(info).read_text("RECORD") or "").splitlines())
    return {row[0] for row in rows if row}


def _outside(folder: str, recorded: set[str]) -> Iterator[tuple[str, str | bytes]]:
    """What a wheel installs beside site-packages, such as commands and MPI's libraries."""
    for inner in sorted(name for name in recorded if name.startswith("../")):
        place, path = posixpath.normpath(f"{SITE}/{inner}"), os.path.normpath(os.path.join(folder, inner))
        if place.startswith("../") or "__pycache__" in place or not os.path.isfile(path):
            continue
        with open(path, "rb") as file:
            head = file.read(4096)
            script = _OWN_PYTHON.match(head) if place.startswith("bin/") else None
            yield place, b"#!/usr/bin/env python" + head[script.end() :] + file.read() if script else path


def _is_editable(info: Path) -> bool:
    origin = json.loads(metadata.PathDistribution(info).read_text("direct_url.json") or "{}")
    return bool(origin.get("dir_info", {}).get("editable"))


def _editable_sources(info: Path, recorded: set[str]) -> Iterator[tuple[str, str]]:
    """Build backends point at their sources with a folder in a .pth file, or with an import hook."""
    places: list[tuple[str, Path]] = []
    declared = (metadata.PathDistribution(info).read_text("top_level.txt") or "").split()
    for hook in sorted(recorded):
        if hook.endswith(".pth"):
            lines = (info.parent / hook).read_text().splitlines()
            for folder in (info.parent / line for line in lines if line and not line.startswith(("import", "#"))):
                places += [(path.name, path) for path in sorted(folder.glob("*")) if _is_importable(path)]
        elif hook.startswith("__editable__"):  # setuptools' hook, which may map a subpackage to a folder of its own
            for name, path in getattr(sys.modules.get(hook.removesuffix(".py")), "MAPPING", {}).items():
                places.append((name.replace(".", "/"), Path(path)))
    for name in declared or [info.stem.partition("-")[0]]:
        if spec := importlib.util.find_spec(name) if name.isidentifier() else None:
            places += [(name, Path(folder)) for folder in spec.submodule_search_locations or ()]
            if spec.origin and spec.submodule_search_locations is None:
                places.append((Path(spec.origin).name, Path(spec.origin)))
    for inner, path in dict.fromkeys(places):
        if path.is_dir():
            yield from walk(str(path), inner)
        elif path.is_file():
            yield inner, str(path)


def _is_importable(path: Path) -> bool:
    return (path / "__init__.py").is_file() or (path.name.endswith(tuple(all_suffixes())) and path.stem != "setup")
