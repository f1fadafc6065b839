"""A task's memory stays within the grant. `python -m tests.memory_jobs` runs these jobs at any size."""

import subprocess
import sys
from pathlib import Path

import pytest

from newt_yarn.errors import ClusterError
from tests.memory_jobs import HotRows
from tests.task_driver import drive

GRANT_MIB, OVERHEAD_MIB = 256, 200


@pytest.mark.parametrize(
    ("job", "lines", "records"),
    [
        ("DistinctKeys", 600, 600_000),
        ("DistinctTuples", 400, 400_000),
        ("HotKey", 800, 1),
        ("LargeValues", 800, 7),
        ("DistinctRows", 1500, 1_500_000),
        ("HotLines", 1500, 1_500_000),
    ],
)
def test_the_smallest_grant(tmp_path, job, lines, records):
    command = [sys.executable, "-m", "tests.memory_jobs", job, str(lines), f"{GRANT_MIB} MiB", tmp_path]
    grown_mib, given = map(int, subprocess.check_output(command, cwd=Path(__file__).parents[2]).split())
    assert given == records
    assert grown_mib < GRANT_MIB - OVERHEAD_MIB


def test_a_group_too_large_for_one_table_is_refused(tmp_path):
    (tmp_path / "in").write_text("1\n" * 400)
    with pytest.raises(ClusterError, match=r"the key b'hothot.*combine method or more memory"):
        drive(HotRows(), tmp_path / "in", tmp_path / "job", memory=f"{GRANT_MIB} MiB")
