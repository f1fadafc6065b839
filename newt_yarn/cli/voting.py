"""`newt verify`, `newt check` and `newt plan`."""

import json
import os
import sys
from typing import Any

import click

from newt_yarn.bsp.program import Program
from newt_yarn.cli.jobs import ending, json_flag, on_flag
from newt_yarn.errors import InputError


@click.command()
@click.argument("job_dir")
@click.option("--output", metavar="DIR", help="A copy of the output, or the place that it has moved to.")
@on_flag
@json_flag
def verify(job_dir: str, output: str | None, on: str | None, as_json: bool) -> None:
    """Check a job's signatures, certificates and output."""
    from newt_yarn import report
    from newt_yarn.client.certified import verify as verifying

    with ending(as_json):
        found = verifying.verify(job_dir, on=on, output=output)
    if as_json:
        click.echo(json.dumps(report.new("finished", job_dir, **found)))
        return
    votes = f"{found['f'] + 1} votes from {found['t'] + 1} clouds" if found["t"] else f"{found['f'] + 1} of its hosts"
    click.echo(f"job {found['job_id']}\nall {found['tasks']:,} tasks are certified, each by {votes}")
    for line in (*(f"{folder} matches the certificates" for folder in found["outputs"]), *found["notes"]):
        click.echo(line)
    for lost in found.get("lost_votes", ()):
        click.echo("cloud {cloud}, host {host!r} lost the vote on {task}: {cause}".format_map(lost))


@click.command()
@click.argument("target", metavar="FILE.py:Class|JOB_DIR")
@click.option("--arg", "arguments", multiple=True, metavar="NAME=VALUE", help="An argument of the class's __init__.")
@click.option("--input", multiple=True, metavar="PATH", help="A file, folder or glob to take the sample from.")
@click.option("--files", multiple=True, metavar="PATH", help="A file or folder to ship beside the code.")
@click.option("--format", type=click.Choice(["text", "csv", "jsonl", "parquet"]), help="Default: by extension.")
@click.option("--encoding", help="Of text input. Default: UTF-8.")
@click.option("--reducers", type=int)
@click.option("--split-size", metavar="SIZE", help="At most 1 MiB.")
@click.option("--ranks", "-n", type=int)
@click.option("--supersteps", type=click.IntRange(min=1), default=1000, show_default=True, help="The most to compare.")
@on_flag
@json_flag
def check(
    target: str, arguments: tuple[str, ...], supersteps: int, on: str | None, as_json: bool, **flags: Any
) -> None:
    """Run a job twice on a sample, here, and show the first record or attribute that differs."""
    from dataclasses import asdict

    from msgspec.structs import replace

    from newt_yarn.cli.loading import instantiate, load_class
    from newt_yarn.client.determinism import bsp, mapreduce, stored
    from newt_yarn.options import parse_options

    with ending(as_json):
        given, cwd = parse_options(flags), "."
        if "://" in target or ":" not in target or os.path.isdir(target):
            jobs, options, cwd = stored.stored_job(target, on)
            changed = {name: getattr(given, name) for name, value in flags.items() if value not in (None, ())}
            options = replace(options, **changed)
            cwd = "." if flags["input"] or not os.path.isdir(cwd) else cwd
        else:
            jobs, options = instantiate(load_class(target), arguments), given
        if isinstance(jobs, Program):
            unit, (tasks, difference) = "supersteps", bsp.find_difference(jobs, options, cwd, supersteps)
        else:
            chain = jobs if isinstance(jobs, list) else [jobs]
            unit, (tasks, difference) = "tasks", mapreduce.find_difference(chain, options, cwd)
    if as_json:
        click.echo(
            json.dumps({"deterministic": not difference, unit: tasks, "difference": difference and asdict(difference)})
        )
    else:
        click.echo(difference or f"two runs of {tasks} {unit}, under different hash seeds, gave the same bytes")
    sys.exit(1 if difference else 0)


_SECONDS = click.FloatRange(min=0, max=1e9)


@click.command()
@click.argument("past", metavar="[JOB_DIR|REPORT.json]", required=False)
@click.option("--maps", type=click.IntRange(min=1))
@click.option("--reducers", "--reduces", type=click.IntRange(min=0))
@click.option("--map-seconds", type=_SECONDS, help="The mean time of a map.")
@click.option("--reduce-seconds", type=_SECONDS, help="The mean time of a reduce.")
@click.option(
    "--fixed-seconds", "--shuffle-seconds", type=_SECONDS, help="Start-up and shuffle. Default: a past job's."
)
@click.option("--workers", type=click.IntRange(min=1), help="How many tasks a cloud runs at a time.")
@click.option("--clouds", type=click.IntRange(min=1), default=3, show_default=True)
@click.option("--faults", type=click.IntRange(min=0))
@click.option("--wrong", type=click.IntRange(min=0), default=0, help="How many executions give a wrong answer.")
@on_flag
@json_flag
def plan(
    past: str | None, clouds: int, faults: int | None, wrong: int, on: str | None, as_json: bool, **given: Any
) -> None:
    """Predict executions and time with and without voting, from figures or from a past job."""
    from newt_yarn.voting.cost import PhaseCost, predict
    from newt_yarn.voting.quorum import Quorum

    with ending(as_json):
        figures, later = _past_figures(past, on, given["workers"]) if past else ({"reducers": 0}, [])
        figures |= {name: value for name, value in given.items() if value is not None}
        needed = ["maps", "map_seconds", "workers", *["reduce_seconds"] * bool(figures["reducers"])]
        if missing := [f"--{name.replace('_', '-')}" for name in needed if figures.get(name) is None]:
            raise InputError(f"give {', '.join(missing)}, or a past job")
        phases = [
            (figures["maps"], figures["map_seconds"]),
            (figures["reducers"], figures.get("reduce_seconds") or 0),
            *later,
        ]
        quorum, fixed_s = Quorum.of(clouds, faults), figures.get("fixed_seconds", 0.0)
        costs = predict([PhaseCost(*phase) for phase in phases], figures["workers"], quorum, fixed_s, wrong)
    if as_json:
        click.echo(
            json.dumps({"t": quorum.t, "f": quorum.f, "figures": figures, "schemes": [one._asdict() for one in costs]})
        )
        return
    click.echo(f"{'':26}{'clouds':>7}{'executions':>12}{'seconds':>11}")
    for cost in costs:
        click.echo(f"{cost.scheme:26}{cost.clouds:>7}{cost.executions:>12,}{cost.seconds:>11,.1f}")


def _past_figures(past: str, on: str | None, workers: int | None) -> tuple[dict[str, Any], list[tuple[int, float]]]:
    """The figures of a past job's first stage, and its later phases."""
    from newt_yarn import report
    from newt_yarn.client import api
    from newt_yarn.voting.cost import startup_seconds

    try:
        if os.path.isfile(past):
            with open(past, "rb") as file:
                found = report.completed(json.load(file))
        else:
            found = api.attach(past, on=on).status()
        phases = [(phase["tasks"], float(phase["task_seconds"])) for phase in found["phases"]]
        workers = workers or found["workers"]
        figures = {"workers": workers, "fixed_seconds": startup_seconds(found, workers), "reducers": 0}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{past} is not the report of a MapReduce job that ran all of its phases") from None
    figures["maps"], figures["map_seconds"] = phases.pop(0)
    if phases and found["phases"][1]["name"].endswith("reduce"):
        figures["reducers"], figures["reduce_seconds"] = phases.pop(0)
    return figures, phases


COMMANDS = (verify, check, plan)
