"""The commands for all of a user's jobs."""

import json
import math
import sys
import time

import click

from newt_yarn.cli.jobs import on_flag, one_line
from newt_yarn.errors import NewtError

_job_dirs = click.argument("job_dirs", nargs=-1, metavar="[JOB_DIR]...")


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
    rows = [[name.upper() for name in columns], *([one_line(job[name] or "-") for name in columns] for job in jobs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if jobs else ():
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
    if not jobs:
        click.echo("there are no jobs under .newt/jobs", err=True)


@click.command()
@_job_dirs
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
    """Remove the scratch that ended jobs have left. Default: all jobs under .newt/jobs, and unused environments.

    Running jobs and outputs are never touched. Results and checkpoints go only with --delete.
    """
    from newt_yarn.client import cleaning, inventory, unused_environments
    from newt_yarn.clusters import config

    jobs = inventory.find(job_dirs, on)
    plans = [cleaning.plan(job, delete, older_than) for job in jobs]
    for plan in plans:
        if plan.places or job_dirs or plan.job.state == "unreadable":
            click.echo(plan)
    wanted: list[cleaning.Plan | unused_environments.Plan] = [plan for plan in plans if plan.places]
    for cluster in () if job_dirs else config.load(on):
        try:
            if (unused := unused_environments.plan(cluster, jobs, older_than)).places:
                click.echo(unused)
                wanted.append(unused)
        except NewtError as error:
            click.echo(f"the environments of {cluster.name} are left alone: {error}")
    if not wanted:
        click.echo("there is nothing to remove", err=True)
    elif dry_run:
        click.echo("nothing was removed, because of --dry-run", err=True)
    else:
        if (whole := sum(plan.whole for plan in plans if plan.places)) and not yes:
            click.confirm(f"Remove {whole} whole job{'s' * (whole > 1)}?", abort=True, err=True)
        for one in wanted:
            one.carry_out()
        click.echo("removed", err=True)


@click.command()
@_job_dirs
@click.option("--now", is_flag=True, help="Also jobs whose tokens have time left.")
@on_flag
def renew(job_dirs: tuple[str, ...], now: bool, on: str | None) -> None:
    """Give new Kerberos tokens to running jobs that are due. Default: all jobs under .newt/jobs.

    Run it daily, as from cron, for long jobs that no client follows. --on defaults to yarn.
    """
    from newt_yarn.client import api, inventory, renewal

    failed = False
    for job in inventory.find(job_dirs, on or "yarn"):
        try:
            if job.found is None:
                raise NewtError(job.busy)
            if job.state != "running":
                continue
            handle = api.handle_of(job.found)
            renewing = renewal.Renewal(handle.clouds)
            if (due_at := renewing.due_at()) == math.inf:
                said = "it has no tokens to renew"
            elif due_at > time.time() and not now:
                said = f"due on {time.strftime('%Y-%m-%d %H:%M', time.localtime(due_at))}"
            else:
                errors = renewing.renew()
                said, failed = renewal.outcome(errors, len(handle.clouds)), failed or bool(errors)
                if len(errors) < len(handle.clouds):
                    handle.restarted(renewing.clouds, {})
        except NewtError as error:
            said, failed = str(error), True
        click.echo(f"{job.job_dir}: {said}")
    sys.exit(int(failed))


COMMANDS = (list_jobs, clean, renew)
