"""Start-up on YARN with the cached environment, beside a preinstalled Python: python -m benchmarks.environments"""

import sys
from pathlib import Path
from statistics import median

from benchmarks.harness import mini_cluster, newt_command, row, scratch
from newt_yarn.clusters import config

REPEATS = 3
HEAT = Path(__file__).parent.parent / "examples" / "heat.py"


def main() -> None:
    with scratch() as folder, mini_cluster(folder, nodes=1) as on:  # with one node, no later job meets a cold one
        bare = folder / "bare.yaml"
        bare.write_text(f"clusters: [{{name: bare, hadoop_conf: {config.load(str(on))[0].hadoop_conf}}}]")

        def startup_s(*flags: object) -> float:
            job = ["run", f"{HEAT}:Heat", "--arg", "size=4", "--arg", "steps=1", "--spares", 0]
            return float(newt_command(*job, "--on", bare, *flags)[1]["seconds"]["startup"])

        startup_s("--environment", sys.executable)  # warms the daemons
        first = startup_s()
        pairs = [(startup_s(), startup_s("--environment", sys.executable)) for _ in range(REPEATS)]
    cached, preinstalled = map(median, zip(*pairs, strict=True))
    row("start-up on YARN, packing the environment", first, "preinstalled Python", preinstalled)
    row("start-up on YARN, cached environment", cached, "preinstalled Python", preinstalled, target="within 2 s")


if __name__ == "__main__":
    main()
