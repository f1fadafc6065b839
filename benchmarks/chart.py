"""The chart of every ratio that has a peer and a target."""

import re
from pathlib import Path

_ROW = re.compile(r"^\| ([^|]+) \| [^|]+ \| (?!target)([^|]+) \| [^|]+ \| ([\d.]+) \| ([\d.]+) \|$", re.MULTILINE)
_TICKS = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2)


def draw(manual: str, path: Path) -> None:
    from matplotlib.figure import Figure

    rows = [(work, peer, float(ratio), float(target)) for work, peer, ratio, target in _ROW.findall(manual)]
    figure = Figure(figsize=(11, 1 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, (_, _, ratio, target) in enumerate(rows):
        axes.barh(place, ratio - 1, 0.6, left=1, color="tab:blue" if ratio <= target else "tab:red")
        axes.plot(target, place, "k|", markersize=11, markeredgewidth=2)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xscale="log", ylim=(len(rows), -1), xlabel="ours over the peer's: less is better")
    axes.set_title("A tick is the target, and red misses it", fontsize=10)
    axes.set_xticks(_TICKS, map(str, _TICKS))
    axes.set_yticks(range(len(rows)), [f"{work}  /  {peer}" for work, peer, *_ in rows], fontsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)
