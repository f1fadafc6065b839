"""`newt pack`: this Python environment as an archive for the nodes."""

import click

from newt_yarn.errors import InputError, storage_errors


@click.command()
@click.argument("output", metavar="[FILE.tar.gz]", default="environment.tar.gz")
@click.option("--with-python", is_flag=True, help="Carry the interpreter too, for nodes that have none like it.")
@click.option("--without", multiple=True, metavar="PACKAGE", help="An installed package to leave out.")
@storage_errors()
def pack(output: str, with_python: bool, without: tuple[str, ...]) -> None:
    """Pack this Python environment, for --environment or a Skein spec. Default: environment.tar.gz."""
    import tempfile

    from newt_yarn.shipping import archive
    from newt_yarn.storage import locate
    from newt_yarn.units import show_size

    if not output.endswith((".tar.gz", ".tgz")):
        raise InputError(f"{output} must end in .tar.gz or .tgz, or YARN would not unpack it")
    target = locate(output)
    if target.exists():
        raise InputError(f"{output} exists, and is never overwritten; remove it or choose another")
    if not target.parent.exists():
        raise InputError(f"the folder {target.parent} does not exist")
    files = archive.whole(with_python=with_python, without=without)
    with tempfile.NamedTemporaryFile(prefix="newt-environment-") as draft:
        archive.write_environment(files, draft)
        target.publish(locate(draft.name).chunks(), private=False)
    click.echo(f"[newt] packed {len(files):,} files into {show_size(target.size())}", err=True)
    click.echo(target)
