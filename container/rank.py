"""A rank's process. It loads all that it can while it is a warm spare, then runs one rank for one epoch."""

import json
import os
import threading
import time
from typing import NoReturn

from newt_yarn import running
from newt_yarn.bsp.comm import Comm
from newt_yarn.bsp.forms import form_for
from newt_yarn.bsp.program import Program, done
from newt_yarn.errors import IntegrityError, ProgramError
from newt_yarn.protocol.control_pb2 import Empty, Failed, Prepared, Report, Start
from newt_yarn.storage.jobdir import Generation

from . import blame, supersteps
from .barrier import Barrier
from .checkpoints import Checkpointer, ShardCache, read_shard
from .generators import Generators
from .machine import Machine, StepRaised
from .process import Process
from .stray_files import StrayFiles
from .transports import LinkBroken, open_transport

_FINAL_RETRY_S = 2.0
_IN_FLIGHT_S = 2.0


def run(process: Process) -> NoReturn:
    process.load()
    options, generators = process.job.options, Generators(process.code.kind)
    transport = open_transport(process)
    process.tell(Report(prepared=Prepared(address=transport.address, pid=os.getpid(), machine=transport.machine)))

    command = process.hear()
    start, generation = command.start, process.generation(command.epoch)
    transport.start(command.epoch, start)
    context = process.context(start.attempt, rank=start.rank)
    context.counters = json.loads(start.shard.counters or "{}")
    cache = ShardCache(process.scratch / "shards") if process.launch.cluster else None
    machine = _machine(process, start, generation, cache, generators)
    checkpointer = Checkpointer(generation, command.epoch, start.shard, cache, process.tell, process.crash)
    stray_files = StrayFiles(watch=process.launch.cluster is not None)
    threading.Thread(target=_pass_on_verdicts, args=(process, checkpointer, stray_files), daemon=True).start()
    process.report_figures()
    process.board[0] = 2 * start.superstep
    process.tell(Report(resumed=Empty()))

    barrier = Barrier(machine.comm, transport)
    try:
        supersteps.run(machine, barrier, checkpointer, options.checkpoint_every, context.counters, process.board)
    except (StepRaised, ProgramError):
        # The report would end the epoch, and with it a good checkpoint. A vote would then blame the wrong stretch.
        checkpointer.idle.wait(None if machine.form.voted else _IN_FLIGHT_S)
        raise
    stray_files.mention()
    process.tell_figures()  # a plot must end at the last value
    while True:  # until the master has committed the result and ends the job
        checkpointer.cut(machine, context.counters)
        checkpointer.idle.wait()
        if checkpointer.last_was_committed:
            process.wait_to_be_ended()
        time.sleep(_FINAL_RETRY_S)


def _machine(
    process: Process, start: Start, generation: Generation, cache: ShardCache | None, generators: Generators
) -> Machine:
    """The rank at the beginning, or as the checkpoint left it."""
    options = process.job.options
    form = form_for(options, process.code.codec)
    comm = Comm(start.rank, options.ranks, options.seed, form)
    comm.superstep, running.context().comm = start.superstep, comm
    if not start.HasField("shard"):
        program = process.initial_state()
        assert isinstance(program, Program)
        machine = Machine(program, comm, form, generators)
        machine.freeze_constants()
        generators.seed(options.seed, start.rank)
        return machine
    try:
        state, constants = read_shard(generation, start.shard, cache)
    except (IntegrityError, OSError) as error:
        cause = Failed.BAD_SHARD if isinstance(error, IntegrityError) else Failed.UNREAD_SHARD
        process.fail(Failed(cause=cause, message=blame.clipped(str(error))))
    if not start.shard.finished:
        return Machine.restore(state, constants, comm, form, generators)
    machine = Machine(object.__new__(process.code.kind), comm, form, generators)
    summary = json.loads(start.shard.summary or "null")
    machine.label, machine.outcome = None, done(form.restore(state), summary=summary)
    return machine


def _pass_on_verdicts(process: Process, checkpointer: Checkpointer, stray_files: StrayFiles) -> None:
    while True:
        checkpointer.verdicts.put(process.hear().settle.committed)
        stray_files.mention()


def main() -> None:
    process = Process()
    try:
        run(process)
    except StepRaised as wrapper:
        process.fail(blame.raised(wrapper.__cause__ or wrapper, str(wrapper), process.origins))
    except LinkBroken as error:
        process.fail(error.report)
    except BaseException as error:
        process.crash(error)


if __name__ == "__main__":
    main()
