"""Starts the master, and starts it again if it dies or freezes.

On YARN this spares the application's few attempts for the loss of the whole container. Locally it
also does a NodeManager's job: when a master has gone, no process below it is left.

Arguments: the launch file; and in a local job, the scratch folder to remove at the end.
"""

import os
import select
import signal
import subprocess
import sys
import time

from newt_yarn import processes

_SILENCE_S = 20
_START_S = 120
_HEALTHY_S = 10
_QUICK_RESTARTS = 8


def run_master(launch_file: str, restarts: int) -> int:
    life, theirs = os.pipe()
    command = processes.command("newt_yarn.appmaster", launch_file, str(theirs), str(restarts))
    master = subprocess.Popen(command, env=processes.child_environment(), pass_fds=[theirs])
    os.close(theirs)
    patience = _START_S
    while patience:  # counted in waits, not read from a clock: this process may be paused too
        if not select.select([life], [], [], 1)[0]:
            patience -= 1
        elif os.read(life, 4096):
            patience = _SILENCE_S
        else:
            break
    else:
        master.kill()
    os.close(life)
    return master.wait()


def main() -> int:
    launch_file, *scratch = sys.argv[1:]
    processes.adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    restarts = quick = 0
    try:
        while True:
            began = time.monotonic()
            status = run_master(os.path.abspath(launch_file), restarts)
            processes.kill_children()
            quick = 0 if time.monotonic() - began > _HEALTHY_S else quick + 1
            if status == 0 or quick > _QUICK_RESTARTS:
                return 1 if status else 0
            print(f"the master {processes.describe_exit(status)}", file=sys.stderr, flush=True)
            time.sleep(quick / 2 if status > 0 else 0)
            restarts += 1
    finally:
        processes.kill_children()
        if scratch:
            import shutil

            shutil.rmtree(scratch[0], ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
