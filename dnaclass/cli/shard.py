"""dnaclass shard, which only the workflow calls."""

import click

from dnaclass.cli import options as shared
from dnaclass.settings import require


@click.command(hidden=True)
@click.argument("inputs", nargs=-1, required=True, type=shared.FILE, metavar="FILE [MATES]")
@click.option("--count", type=click.IntRange(1, 100_000), required=True, help="How many shards.")
@click.option("-o", "--output", type=shared.FILE, required=True, help="Their folder.")
def shard(inputs: tuple[str, ...], count: int, output: str) -> None:
    """Cut a sample, or the two files of a paired one, into gzipped shards of whole records."""
    import os

    from dnaclass.formats.shards import write_shards
    from dnaclass.formats.stream import Source

    require(len(inputs) <= 2 and all(map(os.path.isfile, inputs)), "give one file, or two mates")
    write_shards([Source(path) for path in inputs], output, count)
