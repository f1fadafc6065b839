"""Finding a Java that can run Hadoop."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from newt_yarn.errors import ClusterError

OLDEST = 17
QUICK_START = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
_NEED = f"the mini-cluster needs Java {OLDEST} or later"


def find_java_home() -> Path:
    """The installation that JAVA_HOME names, or else the one whose `java` is on PATH."""
    if home := os.environ.get("JAVA_HOME"):
        java = shutil.which(Path(home, "bin", "java"))
        if java is None:
            raise ClusterError(f"{_NEED}, and JAVA_HOME ({home}) has no bin/java")
    else:
        java = shutil.which("java")
        if java is None:
            raise ClusterError(f"{_NEED}, and there is no java on PATH. Install a JDK, or set JAVA_HOME")
    # Java is asked where it lives, since the command may be a version manager's shim.
    output = subprocess.run(
        [java, "-XshowSettings:properties", "-version"], capture_output=True, text=True, errors="replace"
    ).stderr
    version = re.search(r"java\.specification\.version = (?:1\.)?(\d+)", output)
    location = re.search(r"java\.home = (.+)", output)
    if version is None or location is None:
        raise ClusterError(f"{_NEED}, and {java} does not run: {output.strip()}")
    if int(version[1]) < OLDEST:
        raise ClusterError(f"{_NEED}, and {java} is Java {version[1]}. Set JAVA_HOME to a newer one")
    return Path(location[1])
