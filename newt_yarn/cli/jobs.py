"""What the commands that run a job share: their flags, and how they end."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

import click

from newt_yarn.errors import NewtError, ProgramError, storage_errors

if TYPE_CHECKING:
    from newt_yarn.client.api import Runnable
    from newt_yarn.client.handle import Handle

_Command = TypeVar("_Command", bound=Callable[..., Any])

json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON report on standard output.")
detach_flag = click.option("--detach", is_flag=True, help="Print the job directory and leave the job running.")
on_flag = click.option("--on", metavar="yarn|FILE", help="'yarn', or a YAML file of clusters. Default: this machine.")

_COMMON = (
    on_flag,
    click.option("--job-dir", metavar="DIR", help="Where checkpoints and results go. Default: under .newt/jobs."),
    click.option("--name", help="The job's name in YARN and in its default directory."),
    click.option("--queue", help="The YARN queue."),
    click.option("--memory", metavar="SIZE", help="For each container. Default: 2 GiB."),
    click.option("--cores", type=int, help="For each container. Default: 1."),
    click.option("--environment", metavar="PATH", help="A Python on the nodes, or an archive. Default: this one."),
    click.option("--files", multiple=True, metavar="PATH", help="A file or folder to ship beside the code."),
    click.option("--viewers", multiple=True, metavar="USER", help="Who else may see the job in YARN; '*' for all."),
    click.option("--spares", type=int, help="Containers kept warm to replace lost ones. Default: 1."),
    click.option("--allocation-timeout", type=float, metavar="SECONDS", help="How long to wait for containers."),
    click.option("--clouds", type=int, help="Vote among this many local clouds."),
    click.option("--faults", type=int, help="How many equal wrong answers to outvote."),
    click.option("--repair/--no-repair", default=None, help="Whether data may cross clouds. Default: it may."),
    click.option("--vote-timeout", type=float, metavar="SECONDS", help="When a late vote gets another replica."),
    click.option("--inline", is_flag=True, help="Run everything in this process, for a debugger."),
    detach_flag,
    json_flag,
)
_BSP = (
    click.option("--ranks", "-n", type=int, help="How many. Default: 2."),
    click.option("--transport", type=click.Choice(["grpc", "mpi"]), help="Between ranks. Default: grpc."),
    click.option("--checkpoint-every", type=int, metavar="SUPERSTEPS", help="Default: about every 30 s."),
    click.option("--step-timeout", type=float, metavar="SECONDS", help="Give up on a step that takes longer."),
    click.option("--seed", type=int, help="For comm.rng. Default: 0."),
)


_MAPREDUCE = (
    click.option("--format", type=click.Choice(["text", "csv", "jsonl", "parquet"]), help="Default: by extension."),
    click.option("--output-format", type=click.Choice(["text", "parquet"]), help="Default: text."),
    click.option("--encoding", help="Of text input. Default: UTF-8."),
    click.option("--workers", type=int, help="The most in each cloud. Default: the cores here, 16 on YARN."),
    click.option("--reducers", type=int, help="Default: one for each 64 MiB of input."),
    click.option("--split-size", metavar="SIZE", help="The input of one map."),
)


def _with_flags(command: _Command, *flags: Callable[[Any], Any]) -> _Command:
    for flag in reversed((*flags, *_COMMON)):
        command = flag(command)
    return command


def bsp_flags(command: _Command) -> _Command:
    """Adds the flags of a BSP job. Pass them on to `run_job`."""
    return _with_flags(command, *_BSP)


def mapreduce_flags(command: _Command) -> _Command:
    return _with_flags(command, *_MAPREDUCE)


def all_flags(command: _Command) -> _Command:
    return _with_flags(command, *_BSP, *_MAPREDUCE)


class Diversion(NamedTuple):
    """As a click context's object, it takes over from a command that would run a job."""

    take: Callable[[dict[str, Any], Callable[[], "Handle"]], None]
    """Gets the flags, which it may change, and a function that submits the job with them."""


def run_job(
    make: Callable[[], "tuple[Runnable, dict[str, Any]]"],
    flags: dict[str, Any],
    show: Callable[[Any], str] | None = None,
) -> None:
    """Runs what `make` gives: a job, and options that it needs. `show` words the report's result."""
    from newt_yarn.client import api

    as_json, detach = flags.pop("as_json"), flags.pop("detach")
    if diversion := click.get_current_context().find_object(Diversion):
        if as_json or flags["inline"]:
            raise click.UsageError("a job in a spec takes neither --json nor --inline")

        def submit() -> "Handle":
            program, needed = make()
            return api.submit(program, **flags | needed)

        with storage_errors():
            diversion.take(flags, submit)
        return
    with ending(as_json):
        program, needed = make()
        options = flags | needed
        handle = None if options["inline"] else api.submit(program, **options)
        if handle is None:
            finished = api.run(program, **options).report
    if handle is None:
        print_result(finished, as_json, show)
    else:
        follow(handle, as_json, show, detach)


def follow(handle: "Handle", as_json: bool, show: Callable[[Any], str] | None = None, detach: bool = False) -> None:
    from newt_yarn.client.terminal import Terminal

    if detach:
        click.echo(json.dumps(handle.status()) if as_json else handle.job_dir)
        return
    with ending(as_json):
        finished = handle.wait(Terminal(keep_stdout_free=as_json)).report
    print_result(finished, as_json, show)


def print_result(finished: dict[str, Any], as_json: bool, show: Callable[[Any], str] | None) -> None:
    from newt_yarn.client.terminal import progress_line

    if as_json:
        click.echo(json.dumps(finished))
        return
    click.echo(
        f"[newt] finished in {finished['seconds']['total']:.1f} s: {progress_line(finished)}".rstrip(": "), err=True
    )
    click.echo(show(finished["result"]) if show else json.dumps(finished["result"]))
    for name, count in finished["counters"].items():
        click.echo(f"[newt] {name}: {count:,}", err=True)


def one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


@contextmanager
def ending(as_json: bool) -> Iterator[None]:
    """Ends the command on an error of ours. With `--json`, what user code prints stays off standard output."""
    stdout = sys.stdout
    try:
        try:
            sys.stdout = sys.stderr if as_json else stdout
            yield
        finally:
            sys.stdout = stdout
    except NewtError as error:
        fail(error, as_json)


def fail(error: NewtError, as_json: bool) -> NoReturn:
    from newt_yarn import report

    has_traceback = isinstance(error, ProgramError) and "Traceback (most recent call last)" in str(error)
    click.echo(str(error) if has_traceback else f"{type(error).__name__}: {error}", err=True)
    if as_json:
        click.echo(json.dumps(error.report or report.new("failed", None, error)))
    sys.exit(1)
