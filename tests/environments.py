"""A virtual environment of a test's own, which it may change and move away."""

import json
import os
import shutil
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement


def _link(source, target):
    """A test must add files, and never edit these: they are the real ones."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class Environment:
    """Holds these of the installed packages, and what they require."""

    def __init__(self, root: Path, *packages):
        venv.create(root, symlinks=True)
        self.root, self.python = root, root / "bin" / "python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": root}))
        waiting, seen = list(packages), set()
        while waiting:
            name = waiting.pop()
            found = next(metadata.distributions(name=name, path=[p for p in sys.path if p.endswith("-packages")]))
            if found.name in seen:
                continue
            seen.add(found.name)
            for file in found.files:
                if file.locate().is_file():
                    _link(file.locate(), Path(os.path.normpath(self.site / file)))
            required = map(Requirement, found.requires or ())
            waiting += [one.name for one in required if not one.marker or one.marker.evaluate({"extra": ""})]

    def install(self, name, files, editable=False):
        """As an installer would leave it. `files` are named from site-packages."""
        info = f"{name}-1.0.dist-info"
        origin = json.dumps({"url": "file:///project", "dir_info": {"editable": editable}})
        files = files | {f"{info}/METADATA": f"Name: {name}\nVersion: 1.0\n", f"{info}/direct_url.json": origin}
        files[f"{info}/RECORD"] = "".join(f"{inner},,\n" for inner in [*files, f"{info}/RECORD"])
        for inner, text in files.items():
            (self.site / inner).parent.mkdir(parents=True, exist_ok=True)
            (self.site / inner).write_text(text)

    def install_editable(self, name, project, source):
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text(source)
        self.install(name, {f"_{name}.pth": f"{project}\n"}, editable=True)
