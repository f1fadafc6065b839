"""What the doctor runs in containers."""

import sys
import time
from collections.abc import Iterator
from typing import Any

import newt_yarn as newt


class Greeting(newt.Program):
    """Every rank hears from every other, and says what it runs on."""

    @newt.step
    def start(self, comm: Any) -> Any:
        comm.send_all(comm.rank)
        return self.answer

    @newt.step
    def answer(self, comm: Any) -> Any:
        mpi = sys.modules.get("mpi4py.MPI")
        vendor, version = mpi.get_vendor() if mpi else ("", ())
        python = f"Python {sys.version.split()[0]} at {sys.executable} on {newt.context().host}"
        return newt.done({"python": python, "mpi": f"{vendor} {'.'.join(map(str, version))}"})


class Idle(newt.MapReduce):
    """Keeps the clouds' masters up until it is cancelled, or for ten minutes if the doctor has died."""

    def map(self, record: Any) -> Iterator[tuple[Any, Any]]:
        time.sleep(600)
        yield record, 1
