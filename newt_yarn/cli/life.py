"""The commands for a job that already exists."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newt_yarn.cli.jobs import ending, follow, json_flag, on_flag
from newt_yarn.errors import storage_errors

if TYPE_CHECKING:
    from newt_yarn.client.handle import Handle

_job_dir = click.argument("job_dir")


@click.command()
@_job_dir
@on_flag
@json_flag
@click.option("--html", type=click.Path(dir_okay=False), help="Also write the job's page to this file.")
@click.option("--metrics", is_flag=True, help="Print the job's figures for Prometheus instead.")
def status(job_dir: str, on: str | None, as_json: bool, html: str | None, metrics: bool) -> None:
    """Show where a job stands."""
    from newt_yarn.client import api
    from newt_yarn.client.terminal import progress_line

    if as_json and metrics:
        raise click.UsageError("--json and --metrics both print to standard output; choose one")
    with ending(as_json):
        handle = api.attach(job_dir, on=on)
        found = handle.status()
        if html or metrics:
            _show_figures(handle, found, html, metrics)
    if metrics:
        return
    if as_json:
        click.echo(json.dumps(found))
        return
    click.echo(f"{found['state']}: {progress_line(found)}")
    for container in found.get("containers", ()):
        rank = container.get("rank")
        role = container.get("task") or ("idle" if rank is None else f"rank {rank}")
        click.echo(f"  {role}: container {container['name']} on {container['host']}, agent pid {container['pid']}")
    for cloud in found.get("clouds", ()):
        links = "".join(f", link to {peer} {state}" for peer, state in cloud.get("links", {}).items())
        click.echo(f"  {cloud['name']}: {cloud['state']}, {cloud.get('executions', 0)} executions{links}")
    if found["error"] or found["result"] is not None:
        click.echo(found["error"] or f"result: {json.dumps(found['result'])}")


@storage_errors()
def _show_figures(handle: "Handle", found: dict[str, Any], html: str | None, as_metrics: bool) -> None:
    from newt_yarn.monitor import collect, metrics, page

    snapshot = collect.snapshot_of(handle, found)
    if html:
        Path(html).write_bytes(page.render(snapshot).encode(errors="replace"))
    if as_metrics:
        click.echo(metrics.render(snapshot).encode(errors="replace"), nl=False)


@click.command()
@_job_dir
@click.option("--rank", type=int, help="Only what this rank printed.")
@click.option("--task", help="Only what this task printed, such as 'map 3'.")
@click.option("--follow", "-f", "following", is_flag=True, help="Go on until the job ends.")
@on_flag
def logs(job_dir: str, rank: int | None, task: str | None, following: bool, on: str | None) -> None:
    """Show what a job's ranks or tasks printed, and what happened to it."""
    from newt_yarn.client import api, last_words
    from newt_yarn.client.terminal import LogPrinter

    handle, printer = api.attach(job_dir, on=on), LogPrinter(task if rank is None else f"rank {rank}")
    if following:
        handle.follow(printer)
    else:
        with storage_errors():
            printer.entries(handle.entries())
    if rank is None and task is None:
        with storage_errors():
            printer.entries(last_words.of(handle))


@click.command()
@_job_dir
@on_flag
@json_flag
def attach(job_dir: str, on: str | None, as_json: bool) -> None:
    """Follow a job to its end, and give its result."""
    from newt_yarn.client import api

    with ending(as_json):
        handle = api.attach(job_dir, on=on)
    follow(handle, as_json)


@click.command()
@_job_dir
@click.option("--memory", metavar="SIZE", help="For each container, from now on.")
@click.option("--code", metavar="FILE.py:Class", help="Go on with changed code, from the same checkpoint.")
@on_flag
@json_flag
def resume(job_dir: str, memory: str | None, code: str | None, on: str | None, as_json: bool) -> None:
    """Go on from what a job has stored."""
    from newt_yarn.cli.loading import load_class
    from newt_yarn.client import api

    with ending(as_json):
        handle = api.resume(job_dir, on=on, memory=memory, code=load_class(code) if code else None)
    follow(handle, as_json)


@click.command()
@_job_dir
@on_flag
def cancel(job_dir: str, on: str | None) -> None:
    """Stop a job. It can be resumed."""
    from newt_yarn.client import api

    handle = api.attach(job_dir, on=on)
    handle.cancel()
    click.echo(f"the job is {handle.status()['state']}", err=True)


@click.command("list")
@on_flag
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def list_jobs(on: str | None, as_json: bool) -> None:
    """List your jobs under .newt/jobs, the newest last."""
    from newt_yarn.client import inventory

    jobs = [job.row() for job in inventory.find([], on)]
    if as_json:
        click.echo(json.dumps(jobs))
        return
    columns = ("submitted", "state", "kind", "name", "job_dir")
    rows = [[name.upper() for name in columns], *([_one_line(job[name] or "-") for name in columns] for job in jobs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if jobs else ():
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    if not jobs:
        click.echo("there are no jobs under .newt/jobs", err=True)


def _one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


@click.command()
@click.argument("job_dirs", nargs=-1, metavar="[JOB_DIR]...")
@click.option(
    "--delete",
    type=click.Choice(["finished", "ended"]),
    help="Remove whole jobs, with their results: the finished ones, or also those that could be resumed.",
)
@click.option(
    "--older-than", type=click.FloatRange(0), default=0, metavar="DAYS", help="Only jobs last started by then."
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@click.option("--yes", is_flag=True, help="Do not ask before removing whole jobs.")
@on_flag
def clean(
    job_dirs: tuple[str, ...], delete: str | None, older_than: float, dry_run: bool, yes: bool, on: str | None
) -> None:
    """Remove the scratch that ended jobs have left. Default: all jobs under .newt/jobs.

    Running jobs and outputs are never touched. Results and checkpoints go only with --delete.
    """
    from newt_yarn.client import cleaning, inventory

    plans = [cleaning.plan(job, delete, older_than) for job in inventory.find(job_dirs, on)]
    for plan in plans:
        if plan.places or job_dirs or plan.job.state == "unreadable":
            click.echo(plan)
    if not (wanted := [plan for plan in plans if plan.places]):
        click.echo("there is nothing to remove", err=True)
    elif dry_run:
        click.echo("nothing was removed, because of --dry-run", err=True)
    else:
        if (whole := sum(plan.whole for plan in wanted)) and not yes:
            click.confirm(f"Remove {whole} whole job{'s' * (whole > 1)}?", abort=True, err=True)
        for plan in wanted:
            plan.carry_out()
        click.echo("removed", err=True)


COMMANDS = (status, logs, attach, resume, cancel, list_jobs, clean)
