"""Small local jobs and the commands around them, each the median of five whole commands."""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.harness import NEWT, row, scratch, timed

PROGRAM = """\
import newt_yarn as newt

class Ranks(newt.Program):
    @newt.step
    def start(self, comm):
        return newt.done(comm.rank)

if __name__ == "__main__":
    import sys
    newt.run(Ranks(), job_dir=sys.argv[1])
"""


def seconds(command: Callable[[int], list[object]], folder: Path) -> float:
    return median(timed(command(run), cwd=folder)[0] for run in range(5))


def count(name: str, *flags: object) -> Callable[[int], list[object]]:
    return lambda run: [*NEWT, "wordcount", "ranks.py", f"{name}-{run}.out", "--job-dir", f"{name}-{run}", *flags]


def main() -> None:
    jobs: dict[str, Callable[[int], list[object]]] = {
        "a one-step BSP job from Python": lambda run: [sys.executable, "ranks.py", f"python-{run}"],
        "the same with `newt run`": lambda run: [*NEWT, "run", "ranks.py:Ranks", "--job-dir", f"cli-{run}"],
        "the same on MPI": lambda run: [
            *NEWT,
            "run",
            "ranks.py:Ranks",
            "--job-dir",
            f"mpi-{run}",
            "--transport",
            "mpi",
        ],
        "`newt wordcount` of ten lines": count("plain"),
    }
    with scratch() as folder:
        (folder / "ranks.py").write_text(PROGRAM)
        row("`newt --help`", seconds(lambda _: [*NEWT, "--help"], folder), "target", 0.3, target="1")
        for work, command in jobs.items():
            row(work, taken := seconds(command, folder), "target", 1, target="about 1")
        row("the same, voted among 3 clouds", seconds(count("voted", "--clouds", 3), folder), "plain", taken)
        floor = seconds(lambda _: [sys.executable, "-c", "import numpy"], folder)
        for name in ("status", "logs", "verify"):
            taken = seconds(lambda run: [*NEWT, name, f"voted-{run}"], folder)  # noqa: B023 (called at once)
            row(f"`newt {name}` of that job", taken, "importing NumPy", floor)


if __name__ == "__main__":
    main()
