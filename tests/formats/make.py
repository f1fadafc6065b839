"""Stores job directories in today's formats: python -m tests.formats.make NAME. Existing ones are never remade.

Their keys are for these dead jobs alone.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import newt_yarn as newt

if __name__ == "__main__":
    target = Path(__file__).absolute().with_name(f"{sys.argv[1]}.tar.xz")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(target, "x:xz") as archive:
        shutil.copy(target.with_name("program.py"), f"{folder}/stored_program.py")
        os.chdir(folder)
        sys.path.insert(0, folder)
        from stored_program import Doubles, Letters, Votes

        with suppress(newt.InputError):
            newt.run(Doubles(), job_dir="bsp", checkpoint_every=2)
        newt.run(Votes(), job_dir="voted-bsp", checkpoint_every=2, clouds=3)
        Path("in.txt").write_text("abba\ncab\n")
        newt.run(Letters(), job_dir="voted-mapreduce", input="in.txt", clouds=3)
        for name in ("bsp", "voted-bsp", "voted-mapreduce"):
            archive.add(name)
