"""dnaclass features, and dnaclass shard: the commands that need no model."""

from typing import Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import option, section
from dnaclass.settings import MAX_TABULATED_K, LabelOptions, require


@click.command(cls=shared.Command, short_help="Write the feature table.")
@shared.inputs
@section(
    "Common",
    option(
        "-k",
        multiple=True,
        metavar="K",
        help=f"Add k-mers, 1-{MAX_TABULATED_K}: 3, 2-4. Repeatable.",
    ),
    shared.strand,
    shared.output,
    shared.row_format,
    shared.no_header,
)
@shared.labelling
@shared.general
def features(
    inputs: tuple[str, ...], k: tuple[str, ...], strand: str | None, output: str | None,
    format: str | None, no_header: bool, threads: int | None, **labelling: Any,
) -> None:  # fmt: skip
    """Write each sequence's length, base composition (na, nt, ng) and k-mer frequencies.

    `classify` and `compare` accept the table in place of the sequences. So does `train`: labels in
    the headers, or given as NAME=PATH or by a folder, go into the column `class`.

    \b
    Examples:
      dnaclass features seqs.fasta
      dnaclass features -k 4 --strand both contigs.fa.gz -o tetramers.csv
    """
    from dnaclass.cli import results
    from dnaclass.cli.inputs import paths_of, sources_or_stdin
    from dnaclass.io.outputs import refuse_overlap
    from dnaclass.jobs.tabulate import Tabulation

    job, options = Tabulation(k, strand or "forward", threads), LabelOptions(**labelling)
    sources = sources_or_stdin(inputs, labelled=True)
    refuse_overlap([output or "-"], [labelling["labels"], *paths_of(sources)])
    format = results.format_name(format, output)
    with terminal.progress_bar():
        job.keep_labels(sources, options)
    with results.open_rows(output, job.columns(), format, no_header) as writer:
        for rows in job.stream(sources, writer.render):
            writer.write(rows)


@click.command(hidden=True)
@click.argument("inputs", nargs=-1, required=True, type=shared.FILE, metavar="FILE [MATES]")
@click.option("--count", type=click.IntRange(1, 100_000), required=True, help="How many shards.")
@click.option("-o", "--output", type=shared.FILE, required=True, help="Their folder.")
def shard(inputs: tuple[str, ...], count: int, output: str) -> None:
    """Cut a sample, or the two files of a paired one, into gzipped shards of whole records."""
    import os

    from dnaclass.io.split import write_shards
    from dnaclass.io.stream import Source

    require(len(inputs) <= 2 and all(map(os.path.isfile, inputs)), "give one file, or two mates")
    write_shards([Source(path) for path in inputs], output, count)
