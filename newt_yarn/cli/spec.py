"""Jobs that Skein's own command submits: `newt spec`, and the commands for a hand-written spec's scripts."""

import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newt_yarn.cli.jobs import Diversion
from newt_yarn.errors import InputError, storage_errors

if TYPE_CHECKING:
    from newt_yarn.client.handle import Handle


class _JobCommands(click.Group):
    """Offers those of `newt`'s commands that run a job."""

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return self._of(context).get(name)

    def list_commands(self, context: click.Context) -> list[str]:
        return sorted(self._of(context))

    @staticmethod
    def _of(context: click.Context) -> dict[str, click.Command]:
        root = context.find_root().command
        assert isinstance(root, click.Group)
        return {name: one for name, one in root.commands.items() if any(flag.name == "inline" for flag in one.params)}


@click.group(cls=_JobCommands)
@click.option("--to", metavar="DIR", help="Write cloud-N.yaml files there. A voted job has a spec for each cloud.")
@click.pass_context
def spec(context: click.Context, /, to: str | None) -> None:
    """Stage a job, and print its spec for `skein application submit`. --on defaults to yarn."""

    def stage(flags: dict[str, Any], submit: Callable[[], "Handle"]) -> None:
        from newt_yarn.client import launching, staged

        flags["on"] = flags["on"] or "yarn"
        if to:
            Path(to).mkdir(parents=True, exist_ok=True)
            if any(Path(to).glob("cloud-*.yaml")):
                raise InputError(f"{to} already holds specs, which are never overwritten; choose another folder")
        with launching.routed(route := staged.Staging()), redirect_stdout(sys.stderr):  # user code may print
            handle = submit()
        for one in handle.clouds.values():
            one.close()
        specs = {number: route.specs[number] for number in handle.clouds}
        if to:
            for number, text in specs.items():
                (path := Path(to, f"cloud-{number}.yaml")).write_text(text)
                click.echo(path)
        else:
            click.echo("---\n".join(specs.values()), nl=False)
        which = "the spec" if len(specs) == 1 else "each spec to its cloud, from a file of its own (see --to)"
        attach = shlex.join(["newt", "attach", handle.job_dir, "--on", flags["on"]])
        for note in (*handle.notes, f"staged. Submit {which}, then: {attach}"):
            click.echo(f"[newt] {note}", err=True)

    context.obj = Diversion(stage)


@click.command(hidden=True, context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@storage_errors()
def master(command: tuple[str, ...]) -> None:
    """As a hand-written spec's master script: set up the job that COMMAND describes, and run it."""
    from newt_yarn.client import hosted

    sys.exit(hosted.run_master(command))


@click.group("set-up", cls=_JobCommands, hidden=True)
@click.pass_context
def set_up(context: click.Context, /) -> None:
    """The part of `newt master` that imports the user's code."""

    def fill(flags: dict[str, Any], submit: Callable[[], "Handle"]) -> None:
        from newt_yarn.client import hosted, launching

        application = hosted.Application()
        flags.update(application.options(flags))
        with launching.routed(application):
            submit()

    context.obj = Diversion(fill)


@click.command(hidden=True)
@storage_errors()
def worker() -> None:
    """As a hand-written spec's worker script: work for this application's master."""
    from newt_yarn.client import hosted

    hosted.run_worker()


COMMANDS = (spec, master, set_up, worker)
