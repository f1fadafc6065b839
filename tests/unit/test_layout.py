"""The directions in which the packages may import, and that generated code is current."""

import ast
import subprocess
import sys
from fnmatch import fnmatch
from importlib.util import resolve_name

import pytest

from tests.support import ROOT

MASTER, CONTAINER = "newt_yarn.appmaster", "newt_yarn.container"

YARN_ADAPTERS = (f"{MASTER}.yarn", "newt_yarn.clusters.*", "newt_yarn.client.hosted", "newt_yarn.client.staged")
UNPICKLERS = ("pickle", "cloudpickle", "marshal", "shelve", "newt_yarn.shipping.code", "newt_yarn.shipping.codec")

DOES_IO = (
    *(f"{MASTER}.{name}" for name in ("__main__", "loop", "service", "roles", "allocators", "yarn")),
    *(f"{MASTER}.{name}" for name in ("journal", "recorder", "showing", "web")),
    *(f"{MASTER}.{name}" for name in ("*.role", "*.storage", "mapreduce.locality")),
    *(f"{MASTER}.voting.{name}" for name in ("station", "gateway", "archive")),
    *(f"newt_yarn.voting.{name}" for name in ("stored", "manifest", "keys", "likeness", "cost")),
)
"""The rest of the master and of `voting` is pure, so a new module is pure until it is listed here."""
PURE_IMPORTS = (
    *("abc", "bisect", "collections", "contextlib", "dataclasses", "functools", "hashlib", "heapq", "itertools"),
    *("math", "operator", "os.path.basename", "re", "statistics", "typing"),
    "google.protobuf",
    *(MASTER, "newt_yarn.voting", "newt_yarn.errors", "newt_yarn.options", "newt_yarn.report", "newt_yarn.units"),
    *("newt_yarn.protocol.control_pb2", "newt_yarn.protocol.voting_pb2", "newt_yarn.storage.jobdir.Launch"),
    *("newt_yarn.bsp.topology", "newt_yarn.mapreduce.plan", "newt_yarn.mapreduce.tasks"),
    "newt_yarn.mapreduce.records.check_parts",
    *(f"newt_yarn.bsp.manifests.{name}" for name in ("content_name", "is_final", "report_fields", "written_at")),
    *(f"newt_yarn.mapreduce.parts.{name}" for name in ("from_outcome", "stored_name")),
)
PURE_PARTS = (
    *(f"newt_yarn.voting.keys.{name}" for name in ("Keyring", "VOTE", "BEACON")),
    "newt_yarn.voting.manifest.Manifest",
    "newt_yarn.voting.likeness.ADVICE",
)
"""What a core may take from a module that does I/O."""


def names_used(path, package):
    """All that a file imports, at any depth. `a.b` after `import a` counts as `a.b`, and not as all of `a`."""
    nodes, bound = list(ast.walk(ast.parse(path.read_bytes()))), []
    for node in nodes:
        if isinstance(node, ast.Import):
            bound += [(alias.asname or alias.name, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            bound += [(alias.asname or alias.name, f"{source}.{alias.name}") for alias in node.names]
    dotted = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    dotted -= {name.rpartition(".")[0] for name in dotted}
    used = {f"builtins.{node.id}" for node in nodes if isinstance(node, ast.Name) and node.id in ("open", "print")}
    for local, name in bound:
        used |= {name + one.removeprefix(local) for one in dotted if one.startswith(f"{local}.")} or {name}
    return used


@pytest.fixture(scope="module")
def uses():
    found = {}
    for folder, top in (("newt_yarn", "newt_yarn"), ("appmaster", MASTER), ("container", CONTAINER)):
        for path in (ROOT / folder).rglob("*.py"):
            package = ".".join([top, *path.relative_to(ROOT / folder).parent.parts])
            found[f"{package}.{path.stem}".removesuffix(".__init__")] = names_used(path, package)
    return found


def within(name, *places):
    return any(fnmatch(name, place) or fnmatch(name, f"{place}.*") for place in places)


def links(uses, modules, places):
    return sorted((module, name) for module in modules for name in uses[module] if within(name, *places))


def inside(uses, *places):
    assert all(any(within(module, place) for module in uses) for place in places)
    return {module for module in uses if within(module, *places)}


def test_the_master_and_the_containers_are_imported_by_nothing_else(uses):
    for role in (MASTER, CONTAINER):
        assert links(uses, inside(uses, role), [role])
        assert links(uses, uses.keys() - inside(uses, role), [role]) == []


def test_they_import_neither_the_client_nor_the_commands(uses):
    assert links(uses, inside(uses, MASTER, CONTAINER), ["newt_yarn.client", "newt_yarn.cli"]) == []


def test_only_the_yarn_adapters_import_skein(uses):
    skein = ["skein", "newt_yarn.clusters.skein_support"]
    assert links(uses, inside(uses, *YARN_ADAPTERS), skein)
    assert links(uses, uses.keys() - inside(uses, *YARN_ADAPTERS), skein) == []


def test_the_cores_touch_no_socket_file_clock_or_random_source(uses):
    cores = inside(uses, MASTER, "newt_yarn.voting") - inside(uses, *DOES_IO)
    assert f"{MASTER}.bsp.recovery" in cores
    assert [(module, name) for module in cores for name in uses[module] if not within(name, *PURE_IMPORTS)] == []
    assert [link for link in links(uses, cores, DOES_IO) if not within(link[1], *PURE_PARTS)] == []


def test_nothing_that_the_master_imports_can_unpickle(uses):
    reached, waiting = set(), inside(uses, MASTER)
    while waiting:
        reached |= waiting
        names = [name.split(".") for module in waiting for name in uses[module]]
        waiting = {".".join(name[:depth]) for name in names for depth in range(2, len(name) + 1)} & uses.keys()
        waiting -= reached
    assert "newt_yarn.storage.documents" in reached
    assert links(uses, reached, UNPICKLERS) == []


def test_the_protobuf_modules_are_current(tmp_path):
    protos = [path.relative_to(ROOT) for path in ROOT.glob("newt_yarn/protocol/*.proto")]
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--python_out={tmp_path}", *protos]
    subprocess.run(command, cwd=ROOT, check=True)
    made = list(tmp_path.rglob("*_pb2.py"))
    assert len(made) == len(protos)
    assert [path.name for path in made if path.read_text() != (ROOT / path.relative_to(tmp_path)).read_text()] == []
