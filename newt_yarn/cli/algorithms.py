"""The built-in BSP programs."""

import click

COMMANDS: tuple[click.Command, ...] = ()
