"""Settings in the user's own modules that this process has changed, as by `physics.G = 9.8`.

A container imports each module afresh, and would silently compute with the value in the file. A setting is a global
that the module's top level gives a literal and then leaves alone. What a module keeps for itself is left out, since
each process must make its own: private names, containers that start empty, and flags and placeholders that its
functions rebind.
"""

import ast
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from newt_yarn.errors import ProgramError
from newt_yarn.shipping.modules import syntax_tree

Settings = dict[tuple[str, str], Any]
"""By module and name."""

_MUTABLE = (dict, list, set)


def changed(files: dict[str, Path]) -> Settings:
    """`files` are by their path below `sys.path`."""
    found: Settings = {}
    for inner, path in files.items():
        module = inner.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if path.suffix != ".py" or module not in sys.modules:
            continue
        for name, written in _literals(path):
            value = vars(sys.modules[module]).get(name, written)
            if type(value) is not type(written) or not _is_equal(value, written):
                _require_unedited(path, module, name)
                found[module, name] = value
    return found


def apply(settings: Settings) -> None:
    for (module, name), value in settings.items():
        own = vars(import_module(module))
        held: Any = own.get(name)
        if type(value) in _MUTABLE and type(held) is type(value):  # others may have imported it
            held.clear()
            (held.extend if isinstance(held, list) else held.update)(value)
        else:
            own[name] = value


def _is_equal(value: Any, written: Any) -> bool:
    with suppress(ValueError):  # it holds an array
        return bool(value == written)
    return False


def _literals(path: Path) -> Iterator[tuple[str, Any]]:
    tree = syntax_tree(path)
    rebound = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    uses = list(_names_run_on_import(tree))
    stores, mentions = (
        Counter(use.id for use in uses if isinstance(use.ctx, ast.Store)),
        Counter(use.id for use in uses),
    )
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], given) | ast.AnnAssign(ast.Name(name), _, ast.expr() as given):
                with suppress(ValueError, TypeError):
                    value = ast.literal_eval(given)
                    is_filled_in = isinstance(value, _MUTABLE) and (not value or mentions[name] > 1)
                    is_state = name in rebound and (value is None or isinstance(value, bool))
                    if stores[name] == 1 and not (is_filled_in or is_state or name.startswith("_")):
                        yield name, value


def _names_run_on_import(tree: ast.AST) -> Iterator[ast.Name]:
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), ast.Name):
            yield node
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            waiting += ast.iter_child_nodes(node)


def _require_unedited(path: Path, module: str, name: str) -> None:
    import psutil

    if path.stat().st_mtime > psutil.Process().create_time() + 1:  # the start is known only to the second
        raise ProgramError(
            f"{module}.{name} has another value here than in {path}, which was edited after this process started, "
            "so it is unclear which to use; reload the module, and pass any other value to the job's __init__"
        )
