"""What must be alike in all clouds for honest replicas to be sure of agreeing."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from newt_yarn.storage.jobdir import KERNEL_VARIABLES, Job

ADVICE = (
    "Honest replicas may disagree. Give every cloud the same `environment`. For unlike x86 processors, submit with "
    "OPENBLAS_CORETYPE=Haswell NUMBA_CPU_NAME=haswell MKL_CBWR=AVX2 "
    "NPY_DISABLE_CPU_FEATURES='X86_V4 AVX512_ICL AVX512_SPR'; x86 and Arm cannot be made to agree on floats."
)

_LIBRARIES = ("newt-yarn", "numpy", "scipy", "numba", "pyarrow", "msgspec")
_VECTOR_UNITS = ("avx2", "fma", "avx512f", "sve", "sve2")
"""Numerical libraries choose their kernels by these."""


def describe(job: Job) -> str:
    """Of the master's own node, which stands for its cloud."""
    libraries = [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
    pinned = {"OPENBLAS_CORETYPE", "NPY_DISABLE_CPU_FEATURES", "NUMBA_CPU_NAME"}
    flags: set[str] = set()
    with suppress(OSError):
        flags = set(re.findall(r"\w+", Path("/proc/cpuinfo").read_text().partition("\n\n")[0]))
    units = [unit for unit in _VECTOR_UNITS if unit in flags and not pinned <= job.variables.keys()]
    settings = [f"{name}={job.variables[name]}" for name in KERNEL_VARIABLES if name in job.variables]
    python = f"Python {'.'.join(platform.python_version_tuple()[:2])}"
    return ", ".join([python, *libraries, " ".join([platform.machine(), *units]), *settings])
