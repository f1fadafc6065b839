"""Installs the last commit as a user would, and runs jobs: python -m tests.installs PYTHON...

For each Python, it installs a wheel and a git URL outside the checkout, and runs the demo, local jobs
and a YARN job with each. The wheel's YARN job packs its environment. It needs uv, and is not part of CI.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent


def check(folder, pythons, cleanup):
    def run(*command):
        shell = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
        return subprocess.check_output(list(map(str, command)), cwd=folder, env=shell, text=True)

    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    run("git", "clone", "--quiet", ROOT, "clone")
    run("uv", "build", "--quiet", "--out-dir", "dist", "clone")
    sources = {"wheel": next(folder.glob("dist/*.whl")), "git": f"git+{(folder / 'clone').as_uri()}@{commit}"}
    (folder / "words.txt").write_text("a b a\n")
    heat = [folder / "clone" / "examples" / "heat.py:Heat", "--arg", "size=4", "--arg", "steps=3", "--spares", 0]
    for number, python in enumerate(pythons):
        for kind, source in sources.items():
            name = f"{kind}-{number}"
            own, newt = folder / name / "bin" / "python", folder / name / "bin" / "newt"
            run("uv", "venv", "--quiet", "--python", python, name)
            run("uv", "pip", "install", "--quiet", "--python", own, source)
            if not (folder / "cluster").exists():
                run(newt, "minicluster", "up", "cluster", "--nodes", 1)
                cleanup.callback(run, newt, "minicluster", "down", "cluster")
                (folder / "on.yaml").write_text("clusters: [{name: bare, hadoop_conf: cluster/cloud0/conf}]")

            run(newt, "demo")
            run(newt, "wordcount", "words.txt", f"{name}-counts", "--job-dir", f"{name}-count")
            assert (folder / f"{name}-counts" / "part-00000").read_text() == "a\t2\nb\t1\n"
            local = json.loads(run(newt, "run", *heat, "--job-dir", f"{name}-heat"))
            environment = ["--transport", "mpi"] if kind == "wheel" else ["--environment", own]
            assert json.loads(run(newt, "run", *heat, "--on", "on.yaml", *environment)) == local
            print(f"{run(own, '--version').strip()}, {kind}: local and YARN jobs are right", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="newt-installs-") as scratch, ExitStack() as stack:
        check(Path(scratch), sys.argv[1:] or [sys.executable], stack)
