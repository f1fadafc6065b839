"""How a packed environment gets an interpreter: from the node, or from a copy that it carries.

Its `bin/python` is a script, because a virtual environment's link and `pyvenv.cfg` would have to
name the interpreter's place, which differs among nodes.
"""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES

from newt_yarn.shipping.installed import PYTHON, SITE, Files, walk

EDITABLE = "editable"
"""An archive of this name, unpacked beside the environment's, adds to its packages."""

HOW_TO_SHIP = (
    "Ship one: run `newt pack --with-python env.tar.gz` on a machine like the nodes, and add `--environment env.tar.gz`"
)

_SCRIPT = """\
#!/bin/sh
# Starts the packed environment around this file.
root=$(CDPATH= cd "${{0%/*}}/.." && pwd)
export PYTHONEXECUTABLE="$root/bin/python"
{start}
echo {missing} >&2
exit 127
"""
# The suffix of extension modules names the minor version, the build and the processor.
_FROM_NODE = """\
probe='import _imp, sys; sys.exit(1) if _imp.extension_suffixes()[0] != "{suffix}" else print(sys.base_prefix)'
for python in {candidates}; do
  if home=$(unset PYTHONEXECUTABLE; "$python" -I -S -c "$probe" 2>/dev/null); then
    PYTHONHOME=$home exec "$python" "$@"
  fi
done"""
_CARRIED = """\
export PYTHONHOME="$root/python" NEWT_LIBRARY_PATH="$LD_LIBRARY_PATH"
export LD_LIBRARY_PATH="$root/python/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
[ -x "$root/python/bin/{python}" ] && exec "$root/python/bin/{python}" "$@\""""
# Other programs that a job starts, other Pythons above all, must not inherit what the script has set.
_AT_START = f"""\
import os; os.environ.pop("PYTHONHOME", None); os.environ.pop("PYTHONEXECUTABLE", None)
import os; "NEWT_LIBRARY_PATH" in os.environ and os.environ.update(LD_LIBRARY_PATH=os.environ.pop("NEWT_LIBRARY_PATH"))
../../../../../{EDITABLE}
"""
_NOT_STANDARD = re.compile(r".*/python[\d.t]+/(site-packages|dist-packages|test|idlelib|ensurepip|config-[^/]*)")
_C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|util|pthread|resolv|nsl|gcc_s))\.so.*")


def files(carried: bool) -> Files:
    """What makes an archive of packages into an environment."""
    own = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    if carried:
        start, missing = _CARRIED.format(python=PYTHON), "newt-yarn: this environment has lost its interpreter"
    else:
        candidates = [own, PYTHON]
        start = _FROM_NODE.format(suffix=EXTENSION_SUFFIXES[0], candidates=shlex.join(candidates))
        build = EXTENSION_SUFFIXES[0].removesuffix(".so").lstrip(".")
        missing = f"newt-yarn: this node has no {PYTHON} ({build}) at {own} or on its PATH. {HOW_TO_SHIP}"
    script = _SCRIPT.format(start=start, missing=shlex.quote(missing)).encode()
    return (_carry(own) if carried else {}) | {
        "bin/python": script,
        "bin/python3": script,
        "pyvenv.cfg": b"include-system-site-packages = false\n",
        f"{SITE}/_newt_environment.pth": _AT_START.encode(),
    }


def _carry(executable: str) -> Files:
    """The interpreter, its standard library, and the shared libraries that they load, except the C library's."""
    standard = dict(walk(sysconfig.get_path("stdlib"), f"python/{sys.platlibdir}/{PYTHON}", _NOT_STANDARD))
    binaries = [executable, *(path for path in standard.values() if path.endswith(".so") and "_tkinter" not in path)]
    listed = subprocess.run(["ldd", *binaries], capture_output=True, text=True, check=False).stdout
    needed = re.findall(r"^\s+([^\s/]+) => (/.*) \(0x", listed, re.MULTILINE)
    libraries = {f"python/lib/{name}": path for name, path in needed if not _C_LIBRARY.fullmatch(name)}
    return {f"python/bin/{PYTHON}": executable, **standard, **libraries}
