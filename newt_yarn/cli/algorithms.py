"""The built-in BSP programs."""

import click

from newt_yarn.cli.cg import cg

COMMANDS: tuple[click.Command, ...] = (cg,)
