"""The directions in which the packages may import, and that generated code is current."""

import ast
import subprocess
import sys

import pytest

from tests.support import ROOT


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("newt_yarn", ("newt_yarn.appmaster", "newt_yarn.container")),
        ("container", ("newt_yarn.appmaster", "newt_yarn.client", "skein")),
        ("appmaster", ("newt_yarn.container", "newt_yarn.client", "newt_yarn.shipping", "pickle", "cloudpickle")),
    ],
)
def test_import_directions(folder, forbidden):
    found = [(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imports(path)]
    assert found
    assert [one for one in found if one[1].startswith(forbidden)] == []


def test_the_protobuf_modules_are_current(tmp_path):
    protos = [path.relative_to(ROOT) for path in ROOT.glob("newt_yarn/protocol/*.proto")]
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--python_out={tmp_path}", *protos]
    subprocess.run(command, cwd=ROOT, check=True)
    made = list(tmp_path.rglob("*_pb2.py"))
    assert len(made) == len(protos)
    assert [path.name for path in made if path.read_text() != (ROOT / path.relative_to(tmp_path)).read_text()] == []
