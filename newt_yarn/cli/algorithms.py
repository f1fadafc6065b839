"""The built-in BSP programs."""

import click

from newt_yarn.cli.cg import cg
from newt_yarn.cli.pagerank import pagerank
from newt_yarn.cli.pam import pam

COMMANDS: tuple[click.Command, ...] = (cg, pam, pagerank)
