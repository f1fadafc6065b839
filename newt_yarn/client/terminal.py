"""What a waiting user sees. Progress and notes go to standard error; what ranks print goes where they printed it."""

import sys
import time
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Protocol, Self

from newt_yarn.report import Report
from newt_yarn.storage.log import Entry

if TYPE_CHECKING:
    from rich.live import Live

_FIRST_LINE_S = 2.0
_LAST_INTERVAL_S = 60.0


class Audience(Protocol):
    def note(self, text: str) -> None: ...
    def entries(self, entries: Iterable[Entry]) -> None: ...
    def status(self, status: Report) -> None: ...


class Terminal:
    def __init__(self, *, progress: bool = True, keep_stdout_free: bool = False) -> None:
        self._progress = progress
        self._keep_stdout_free = keep_stdout_free
        self._live: Live | None = None
        self._interval_s = _FIRST_LINE_S
        self._line_due = time.monotonic() + _FIRST_LINE_S

    def __enter__(self) -> Self:
        if self._progress and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            from rich.console import Console
            from rich.live import Live
            from rich.spinner import Spinner

            self._spinner = Spinner("dots")
            self._live = Live(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())
            self._show("starting", [])
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def note(self, text: str) -> None:
        if self._progress:
            self.say(f"[newt] {text}")

    def entries(self, entries: Iterable[Entry]) -> None:
        for (source, stderr), grouped in groupby(entries, attrgetter("source", "stderr")):
            alike = list(grouped)
            if alike[0].is_note:
                for entry in alike:
                    self.note(f"{source}: {entry.text}" if source else entry.text)
            else:
                print("\n".join(map(str, alike)), file=sys.stderr if stderr or self._keep_stdout_free else sys.stdout)
        sys.stdout.flush()

    def status(self, status: Report) -> None:
        """Redraws the progress line; or, without a terminal, prints it less and less often."""
        if self._live:
            self._show(progress_line(status), status.get("phases", []))
        elif time.monotonic() >= self._line_due:
            self.note(progress_line(status))
            self._interval_s = min(1.5 * self._interval_s, _LAST_INTERVAL_S)
            self._line_due = time.monotonic() + self._interval_s

    def _show(self, line: str, phases: list[dict[str, Any]]) -> None:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        assert self._live
        self._spinner.update(text=Text(line))
        bars = Table.grid(padding=(0, 1))
        for phase in phases:
            bars.add_row(f"  {phase['name']}", ProgressBar(phase["tasks"], phase["done"], width=40))
        self._live.update(Group(self._spinner, bars))


class LogPrinter(Terminal):
    """The log alone, all on standard output."""

    def __init__(self, source: str | None) -> None:
        super().__init__(progress=False)
        self._source = source

    def entries(self, entries: Iterable[Entry]) -> None:
        sys.stdout.writelines(f"{entry}\n" for entry in entries if entry.is_from(self._source))
        sys.stdout.flush()


def progress_line(status: Report) -> str:
    parts, phase = [], status.get("phase")
    if "ranks" in status and phase not in (None, "computing"):
        placed = sum(container.get("rank") is not None for container in status.get("containers", ()))
        parts.append(f"{phase}: {placed} of {status['ranks']} containers")
    elif phase == "starting":
        parts.append(phase)
    if "ranks" in status and phase != "starting":
        parts.append(f"superstep {status.get('supersteps', 0):,}")
    parts += [f"{one['name']} {one['done']:,}/{one['tasks']:,}" for one in status.get("phases", ())]
    if rate := status.get("rate"):
        parts.append(f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.3g}/s")
    for name, figure in status.get("figures", {}).items():
        parts.append(f"{name} {figure:.3g}" if isinstance(figure, float) else f"{name} {figure}")
    if (superstep := status.get("checkpoint_superstep")) is not None:
        age_s = status.get("checkpoint_age_s")
        parts.append(f"checkpoint at {superstep:,}" + ("" if age_s is None else f" ({age_s:.0f} s ago)"))
    for field, one in (("recoveries", "recovery"), ("disputes", "dispute")):
        if count := status.get(field):
            parts.append(f"{count} {one if count == 1 else field}")
    return " | ".join(parts)
