"""The commands for a job that already exists."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from newt_yarn.cli import housekeeping
from newt_yarn.cli.jobs import detach_flag, ending, follow, json_flag, on_flag, one_line
from newt_yarn.errors import storage_errors

if TYPE_CHECKING:
    from newt_yarn.client.handle import Handle

_PAGE_S = 2.0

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
        pages = _pages(handle) if found["state"] == "running" and not metrics else []
        if html or metrics:
            _show_figures(handle, found, html, metrics)
    if metrics:
        return
    if as_json:
        click.echo(json.dumps(found | {"pages": pages} if pages else found))
        return
    if found.get("phase") == "staged":
        click.echo("staged: its master starts some seconds after `skein application submit`")
    else:
        click.echo(f"{found['state']}: {progress_line(found)}".removesuffix(": "))
    for page in pages:
        click.echo(f"  job page: {one_line(page)}")
    for container in found.get("containers", ()):
        rank = container.get("rank")
        role = container.get("task") or ("idle" if rank is None else f"rank {rank}")
        click.echo(f"  {role}: container {container['name']} on {container['host']}, agent pid {container['pid']}")
    for cloud in found.get("clouds", ()):
        links = "".join(f", link to {peer} {state}" for peer, state in cloud.get("links", {}).items())
        click.echo(f"  {cloud['name']}: {cloud['state']}, {cloud.get('executions', 0)} executions{links}")
    if found["error"] or found["result"] is not None:
        click.echo(found["error"] or f"result: {json.dumps(found['result'])}")


def _pages(handle: "Handle") -> list[str]:
    from newt_yarn.client.parallel import in_parallel

    return list(filter(None, in_parallel(lambda cloud: cloud.page(), handle.clouds, _PAGE_S)[0].values()))


@storage_errors()
def _await_set_up(job_dir: str, on: str | None) -> None:
    """The directory of a hand-written spec's job appears only once its application runs."""
    from newt_yarn.client import staging
    from newt_yarn.clusters import config

    if on and (named := re.search(r"(?:^|/)\.newt/jobs/(application_\d+_\d+)/?$", job_dir)):
        cluster = config.load(on)[0]
        if not (place := staging.place_job_dir(job_dir, "", cluster)).launched_file(1).exists():
            from newt_yarn.client import hosted

            click.echo(f"[newt] waiting for {named[1]} to set up its job", err=True)
            hosted.await_set_up(place, cluster, named[1])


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

    if following:
        _await_set_up(job_dir, on)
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
        _await_set_up(job_dir, on)
        handle = api.attach(job_dir, on=on)
    follow(handle, as_json)


@click.command()
@_job_dir
@click.option("--memory", metavar="SIZE", help="For each container, from now on.")
@click.option("--code", metavar="FILE.py:Class", help="Go on with changed code, from the same checkpoint.")
@on_flag
@detach_flag
@json_flag
def resume(job_dir: str, memory: str | None, code: str | None, on: str | None, detach: bool, as_json: bool) -> None:
    """Go on from what a job has stored."""
    from newt_yarn.cli.loading import load_class
    from newt_yarn.client import api

    with ending(as_json):
        handle = api.resume(job_dir, on=on, memory=memory, code=load_class(code) if code else None)
    follow(handle, as_json, detach=detach)


@click.command()
@_job_dir
@on_flag
def cancel(job_dir: str, on: str | None) -> None:
    """Stop a job. It can be resumed."""
    from newt_yarn.client import api

    handle = api.attach(job_dir, on=on)
    handle.cancel()
    click.echo(f"the job is {handle.status()['state']}", err=True)


COMMANDS = (status, logs, attach, resume, cancel, *housekeeping.COMMANDS)
