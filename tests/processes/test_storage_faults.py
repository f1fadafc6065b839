"""Damaged and full storage. A restore is right, or it does not happen."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import newt_yarn as newt
from tests.faults import assert_undisturbed, held
from tests.programs import Walk, die
from tests.support import container_of, status_when


def stored(handle, pattern):
    (path,) = Path(handle.job_dir).glob(f"gen-*/{pattern}")
    return path


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def alter(path):
    data = bytearray(path.read_bytes())
    data[-20] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "pattern"),
    [
        (truncate, "shards/*.1-rank1.state"),
        (alter, "shards/*.1-rank0.state"),
        (Path.unlink, "shards/*.1-rank0.state"),
        (alter, "records/*.1-rank1.records"),
    ],
)
def test_one_bad_shard_sends_every_rank_to_the_checkpoint_before(tmp_path, damage, pattern):
    handle = held(tmp_path)
    damage(stored(handle, pattern))
    os.kill(container_of(handle, 1)["rank_pid"], signal.SIGKILL)
    assert_undisturbed(handle.result(), recoveries=2)
    assert "going on from the checkpoint at superstep 5" in handle.logs()


def test_a_damaged_manifest_is_passed_over(tmp_path):
    handle = held(tmp_path)
    handle.cancel()
    alter(stored(handle, "commits/commit-2.json"))
    assert_undisturbed(newt.resume(handle.job_dir).result(), recoveries=1)
    assert "going on from the checkpoint at superstep 5" in handle.logs()


@pytest.mark.parametrize("pattern", ["shards/*-rank0.state", "shards/*-rank1.const0", "commits/*"])
def test_with_no_readable_checkpoint_the_job_never_starts_afresh(tmp_path, pattern):
    handle = held(tmp_path)
    handle.cancel()
    for path in Path(handle.job_dir).glob(f"gen-*/{pattern}"):
        alter(path)
    for _ in range(2):
        with pytest.raises(newt.IntegrityError, match="no checkpoint is readable"):
            newt.resume(handle.job_dir).result()


def test_two_checkpoints_are_kept_and_a_constant_is_written_once(tmp_path):
    handle = newt.submit(Walk(steps=40, gate=tmp_path, hold=32), checkpoint_every=5)
    status_when(handle, lambda status: status["checkpoint_superstep"] == 30, "the sixth checkpoint")
    handle.cancel()
    names = sorted(path.name for path in Path(handle.job_dir).glob("gen-*/shards/*rank0*"))
    assert names == ["1.0.0-rank0.const0", "1.0.4-rank0.state", "1.0.5-rank0.state"]
    assert len(list(Path(handle.job_dir).glob("gen-*/commits/*"))) == 2


def test_damaged_output_is_not_given_out():
    handle = newt.submit(Walk(), checkpoint_every=5)
    handle.result()
    alter(stored(handle, "records/*.2-rank0.records"))
    alter(stored(handle, "shards/*rank1.state"))
    result = newt.attach(handle.job_dir).result()
    with pytest.raises(newt.IntegrityError):
        list(result.records())
    with pytest.raises(newt.IntegrityError):
        assert result.values


class CannotWriteForAWhile(Walk):
    """The checkpoint at superstep 10 is cut short, and the rank dies before the next."""

    def disturb(self, comm):
        if (comm.rank, newt.context().attempt, comm.superstep) == (1, 0, 9):
            self.ballast = np.ones(100_000)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
        if (comm.rank, newt.context().attempt, comm.superstep) == (1, 0, 16):
            die()


def test_a_checkpoint_that_was_cut_short_is_never_restored():
    handle = newt.submit(CannotWriteForAWhile(), checkpoint_every=5)
    assert_undisturbed(handle.result(), recoveries=1)
    assert "a checkpoint failed, and the job goes on without it: [Errno 27]" in handle.logs()
    assert "going on from the checkpoint at superstep 5" in handle.logs()


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_named_and_nothing_is_lost(tmp_path, small_disk):
    handle = held(tmp_path, job_dir=small_disk / "job")
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(3 << 20))
    (tmp_path / "open").touch()
    with pytest.raises(newt.ClusterError, match=r"the result could not be stored.*No space left"):
        handle.result()
    (small_disk / "filler").unlink()
    assert_undisturbed(newt.resume(handle.job_dir).result(), recoveries=1)
