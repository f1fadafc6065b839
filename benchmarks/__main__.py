"""Reruns benchmarks, writes their tables into the manual, and redraws the chart. Nothing else should run meanwhile.

python -m benchmarks [NAME ...]
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from benchmarks import chart

DOCS = Path(__file__).parents[1] / "docs"
RUNS = {
    "commands": ["commands"],
    "supersteps": ["supersteps"],
    "cg": ["cg"],
    "pam": ["pam"],
    "pagerank": ["pagerank"],
    "recovery": ["recovery"],
    "environments": ["environments"],
    "cg-table": ["cg", "--table"],
    "pam-table": ["pam", "--table"],
    "bsp-shapes": ["bsp_shapes"],
    "mapreduce": ["mapreduce"],
    "mapreduce-large": ["mapreduce", "--megabytes", "2500"],
    "yarn-wordcount": ["yarn_wordcount"],
    "shuffle-shapes": ["shuffle_shapes"],
    "input-shapes": ["input_shapes"],
    "voting": ["voting", str(DOCS / "voting-cost.png")],
    "voted-bsp": ["voted_bsp"],
    "scale": ["scale"],
}
HEADER = "| work | ours | peer | | ratio | target |\n|---|---|---|---|---|---|\n"


def measure(module: str, *arguments: str) -> str:
    """The table that a benchmark prints."""
    command, lines = [sys.executable, "-m", f"benchmarks.{module}", *arguments], []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=DOCS.parent) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines += [line] if line.startswith("|") else []
    if process.returncode:
        raise SystemExit(f"benchmarks.{module} failed, and its table is left as it was")
    table = "".join(lines)
    return table if "|---" in table else HEADER + table


def record(name: str, table: str) -> None:
    """Replaces the table that follows the comment `<!-- name -->` in the manual."""
    for page in DOCS.glob("*.md"):
        if found := re.search(rf"<!-- {name} -->\n((?:\|.*\n)*)", text := page.read_text()):
            page.write_text(text[: found.start(1)] + table + text[found.end(1) :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all of: {', '.join(RUNS)}")
    names = parser.parse_args().names
    if unknown := set(names) - set(RUNS):
        parser.error(f"there is no benchmark {unknown.pop()}")
    for name in names or RUNS:
        record(name, measure(*RUNS[name]))
        chart.draw((DOCS / "performance.md").read_text(), DOCS / "performance.png")


if __name__ == "__main__":
    main()
