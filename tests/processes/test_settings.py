"""What a script changes in its own modules before it submits."""

import os
import subprocess
import sys

PHYSICS = """
import os
G = 6.7
DRAG: float = -1
SOLVER = None
LIMITS = {"speed": 1}
UNTOUCHED = (1, "a")
PID = 0
PID = os.getpid()
SEEN = ["start"]
SEEN.append(os.getpid())
cache = {}
ready = False

def set_drag(drag):
    global DRAG, ready
    DRAG, ready, cache[drag] = drag, True, drag
"""
SCRIPT = """
import os, sys
import newt_yarn as newt
import physics

class Reads(newt.Program):
    @newt.step
    def start(self, comm):
        own = physics.PID == physics.SEEN[1] == os.getpid()
        return newt.done((physics.G, physics.DRAG, physics.SOLVER(), physics.LIMITS, own, physics.cache, physics.ready))

physics.G, physics.SOLVER, physics.LIMITS["speed"] = 9.8, lambda: "mine", 2
physics.set_drag(0.5)
print(newt.run(Reads(), ranks=1, job_dir="job").values[0])
"""


def run(folder, edited_later_s=0):
    (folder / "physics.py").write_text(PHYSICS)
    (folder / "script.py").write_text(SCRIPT)
    os.utime(folder / "physics.py", (0, (folder / "physics.py").stat().st_mtime + edited_later_s))
    return subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True, check=False)


def test_settings_reach_the_ranks_and_a_modules_own_state_does_not(tmp_path):
    assert run(tmp_path).stdout == "(9.8, 0.5, 'mine', {'speed': 2}, True, {}, False)\n"


def test_a_file_edited_since_its_import_is_not_mixed_with_its_old_settings(tmp_path):
    assert "physics.G has another value here than in" in run(tmp_path, edited_later_s=600).stderr
    assert not (tmp_path / "job").exists()


REPACK = """
from pathlib import Path
from newt_yarn.shipping import code
import physics

class Reads:
    def read(self):
        return physics.G

physics.G, physics.DRAG = 9.8, 0.5
first = code.pack(*code.survey(Reads))
physics.G, physics.DRAG = 6.7, 0.25
code.load(code.pack(*code.survey(Reads), first), Path("unpacked"))
print(physics.G, physics.DRAG)
"""


def test_new_code_keeps_the_settings_that_it_does_not_change(tmp_path):
    (tmp_path / "physics.py").write_text(PHYSICS)
    assert subprocess.check_output([sys.executable, "-c", REPACK], cwd=tmp_path, text=True) == "9.8 0.25\n"
