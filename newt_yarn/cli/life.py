"""The commands for a job that already exists."""

import json

import click

from newt_yarn.cli.jobs import ending, follow, json_flag, on_flag
from newt_yarn.errors import storage_errors

_job_dir = click.argument("job_dir")


@click.command()
@_job_dir
@on_flag
@json_flag
def status(job_dir: str, on: str | None, as_json: bool) -> None:
    """Show where a job stands."""
    from newt_yarn.client import api
    from newt_yarn.client.terminal import progress_line

    with ending(as_json):
        found = api.attach(job_dir, on=on).status()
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


@click.command()
@_job_dir
@click.option("--rank", type=int, help="Only what this rank printed.")
@click.option("--task", help="Only what this task printed, such as 'map 3'.")
@click.option("--follow", "-f", "following", is_flag=True, help="Go on until the job ends.")
@on_flag
def logs(job_dir: str, rank: int | None, task: str | None, following: bool, on: str | None) -> None:
    """Show what a job's ranks or tasks printed, and what happened to it."""
    from newt_yarn.client import api
    from newt_yarn.client.terminal import LogPrinter

    handle, printer = api.attach(job_dir, on=on), LogPrinter(task if rank is None else f"rank {rank}")
    if following:
        handle.follow(printer)
    else:
        with storage_errors():
            printer.entries(handle.entries())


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


COMMANDS = (status, logs, attach, resume, cancel)
