"""`newt doctor`."""

import json
import sys
import textwrap

import click

from newt_yarn.cli.jobs import json_flag


@click.command()
@click.option("--on", metavar="yarn|FILE", default="yarn", help="A YAML file of clusters. Default: this shell's.")
@json_flag
def doctor(on: str, as_json: bool) -> None:
    """Check that jobs can run on your clusters, and say what to change if not.

    It runs a small job on each cluster, and one across them all.
    """
    from newt_yarn.doctor import examine

    findings = []
    for finding in examine(on):
        findings.append(finding)
        detail = textwrap.indent(finding.detail, " " * 8).lstrip()
        click.echo(f"{finding.state:<8}{finding.cluster}, {finding.check}: {detail}", err=as_json)
    healthy = all(finding.state != "failed" for finding in findings)
    if as_json:
        click.echo(json.dumps({"ok": healthy, "checks": [finding._asdict() for finding in findings]}))
    sys.exit(0 if healthy else 1)
