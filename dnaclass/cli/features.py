"""dnaclass features"""

import click

from dnaclass.cli import options as shared
from dnaclass.cli.options import option, section
from dnaclass.settings import MAX_TABULATED_K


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
@shared.general
def features(
    inputs: tuple[str, ...], k: tuple[str, ...], strand: str | None, output: str | None,
    format: str | None, no_header: bool, threads: int | None,
) -> None:  # fmt: skip
    """Write each sequence's length, base composition (na, nt, ng) and k-mer frequencies.

    `classify` and `compare` accept the table in place of the sequences.

    \b
    Examples:
      dnaclass features seqs.fasta
      dnaclass features -k 4 --strand both contigs.fa.gz -o tetramers.csv
    """
    from dnaclass.cli import results
    from dnaclass.cli.inputs import sources_or_stdin
    from dnaclass.formats.outputs import refuse_overlap
    from dnaclass.jobs.tabulate import Tabulation

    job, sources = Tabulation(k, strand or "forward", threads), sources_or_stdin(inputs)
    refuse_overlap([output or "-"], [source.path for source in sources])
    format = results.format_name(format, output)
    with results.open_rows(output, job.columns(), format, no_header) as writer:
        for rows in job.stream(sources, writer.render):
            writer.write(rows)
