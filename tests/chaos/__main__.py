import click

from tests.chaos import endurance, network, storm


@click.group()
def chaos():
    """Each command checks its own results, and prints what it measured."""


@chaos.command()
@click.option("--faults", default=500, show_default=True)
@click.option("--yarn", is_flag=True, help="On a mini-cluster, whose NodeManagers and DataNode are hit too.")
@click.option("--seed", default=0)
def faults(faults, yarn, seed):
    """Random SIGKILL and SIGSTOP under conjugate gradient and MapReduce."""
    storm.run(faults, yarn, seed)


chaos.command()(endurance.throughput)
chaos.command()(endurance.soak)
chaos.command()(network.partitions)
chaos(prog_name="python -m tests.chaos")
