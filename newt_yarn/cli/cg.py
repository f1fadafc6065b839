"""`newt cg`: conjugate gradient."""

from typing import Any

import click

from newt_yarn.cli.jobs import bsp_flags, run_job


@click.command()
@click.argument("matrix", metavar="A")
@click.option("--rhs", metavar="FILE", help="b: one number a line, .npy or Matrix Market. Default: A times ones.")
@click.option("--tol", type=float, default=1e-8, help="The true relative residual to reach. Default: 1e-8.")
@click.option("--max-iterations", type=int, metavar="N", help="Default: 10 times the rows, and at least 1000.")
@click.option("--output", metavar="FILE", help="For x: one number a line, or .npy.")
@bsp_flags
def cg(matrix: str, rhs: str | None, tol: float, max_iterations: int | None, **flags: Any) -> None:
    """Solve A x = b by conjugate gradient.

    A is symmetric positive definite, in a Matrix Market or SciPy .npz file.
    """
    from newt_yarn.algorithms.cg import ConjugateGradient

    def make() -> tuple[ConjugateGradient, dict[str, Any]]:
        program = ConjugateGradient(matrix, rhs, tol, max_iterations)
        return program, {"input": program.inputs}

    run_job(make, flags, "{iterations:,} iterations, relative residual {residual:.3g}".format_map)
