"""What a rank keeps through a failure, beyond its attributes."""

import subprocess
import sys
import threading
import time

import pytest

import newt_yarn as newt
from newt_yarn.storage.local import LocalPath
from tests.programs import Walk
from tests.support import status_when


class Overtakes(newt.Program):
    """It fails in the superstep after its first cut, and its shard is written `write_s` after that."""

    failing = threading.Event()

    def __init__(self, write_s, raises):
        self.write_s, self.raises = write_s, raises

    @newt.step
    def start(self, comm):
        if comm.superstep == 1:
            create = LocalPath.create

            def create_late(place, parts):
                self.failing.wait()
                print("the write was overtaken")
                time.sleep(self.write_s)
                create(place, parts)

            LocalPath.create = create_late
        if comm.superstep < 2:
            return self.start
        self.failing.set()
        if self.raises:
            raise newt.InputError("bad row")
        return None


@pytest.mark.parametrize(("write_s", "raises", "kept"), [(0.2, True, 2), (0.2, False, 2), (1000, True, None)])
def test_a_failure_waits_for_the_checkpoint_in_flight_but_not_for_ever(write_s, raises, kept):
    handle = newt.submit(Overtakes(write_s, raises), ranks=1, checkpoint_every=2)
    with pytest.raises(newt.NewtError, match="bad row" if raises else "returned None") as raised:
        handle.result()
    assert "the write was overtaken" in handle.logs()
    assert raised.value.report.get("checkpoint_superstep") == kept


DRAWS = """
import random
import numpy as np
import newt_yarn as newt
import noise

own = random.Random(1)

class Draws(newt.Program):
    legacy = np.random.RandomState(2)

    @newt.step
    def start(self, comm):
        if comm.superstep == 3 and newt.context().attempt == 0 and self.fails:
            raise OSError
        comm.emit((own.random(), self.legacy.rand(), noise.draw()))
        return newt.done() if comm.superstep == 4 else self.start

program = Draws()
program.fails = False
expected = list(newt.run(program, inline=True).records())
program.fails = True
result = newt.run(program, checkpoint_every=2)
print(result.report["recoveries"], list(result.records()) == expected, len(set(expected)))
"""


def test_global_generators_do_not_repeat_their_numbers_after_a_recovery(tmp_path):
    (tmp_path / "noise.py").write_text(
        "import numpy as np\nrng = np.random.default_rng(3)\ndef draw(rng=rng): return rng.random()"
    )
    (tmp_path / "script.py").write_text(DRAWS)
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True) == "1 True 5\n"


def test_records_can_be_read_while_the_job_runs_and_after_it_was_stopped(tmp_path):
    handle = newt.submit(Walk(gate=tmp_path), checkpoint_every=5)
    status_when(handle, lambda status: status["checkpoint_superstep"] == 10, "two checkpoints")
    early = list(handle.records())
    assert [record[:2] for record in early] == [(superstep, rank) for superstep in range(1, 5) for rank in range(2)]
    handle.cancel()
    assert list(newt.attach(handle.job_dir).records()) == early
    whole = list(newt.resume(handle.job_dir).result().records())
    assert (whole[:8], list(handle.records())) == (early, whole)
