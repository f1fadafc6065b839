"""Finds the user's own modules: those that the job imports and that are not installed."""

import ast
import importlib.util
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

from newt_yarn.errors import InputError

LIMIT_BYTES = 256 << 20

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


def find(imported: Iterable[str]) -> dict[str, Path]:
    """The files behind these modules and all that they import, by their path below `sys.path`."""
    files: dict[str, Path] = {}
    waiting, seen, shipped, size = sorted(imported), set[str](), set[str](), 0
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        spec = _own_unit(name)
        if spec is None or spec.name in shipped:
            continue
        shipped.add(spec.name)
        for inner, path in _files_of(spec):
            files[inner] = path
            if (size := size + path.stat().st_size) > LIMIT_BYTES:
                raise InputError(
                    f"the job's own modules exceed {LIMIT_BYTES >> 20} MiB at {path}; "
                    f"install {spec.name}, or move its data out of it"
                )
            if path.suffix == ".py":
                waiting.extend(_imports(path, package=".".join(inner.split("/")[:-1])))
    return files


def _own_unit(name: str) -> ModuleSpec | None:
    """The module or regular package that holds `name`, unless it is installed."""
    parts = name.split(".")
    if parts[0] in ("__main__", "newt_yarn"):
        return None
    for depth in range(1, len(parts) + 1):
        try:
            spec = importlib.util.find_spec(".".join(parts[:depth]))
        except (ImportError, ValueError):
            return None
        if spec is None:
            return None
        if spec.origin is not None:  # otherwise a namespace package: look inside
            origin = Path(spec.origin)
            own = spec.has_location and origin.is_file() and not is_installed(origin)
            return spec if own else None
    return None


def is_installed(path: Path) -> bool:
    in_site = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_site or path.resolve().is_relative_to(_STANDARD_LIBRARY)


def _files_of(spec: ModuleSpec) -> Iterator[tuple[str, Path]]:
    origin, stem = Path(str(spec.origin)), spec.name.replace(".", "/")
    if spec.submodule_search_locations is None:
        yield stem + origin.suffix, origin
        return
    for path in sorted(origin.parent.rglob("*")):
        inner = path.relative_to(origin.parent)
        if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in inner.parts):
            yield f"{stem}/{inner.as_posix()}", path


def syntax_tree(path: Path) -> ast.Module:
    """Empty for a file that cannot be imported, since that imports and sets nothing."""
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _imports(path: Path, package: str) -> Iterator[str]:
    for node in ast.walk(syntax_tree(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            base = ".".join(filter(None, [*above, node.module]))
            yield from (f"{base}.{alias.name}" for alias in node.names if base)
