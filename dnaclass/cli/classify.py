"""dnaclass classify"""

import contextlib
from typing import Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, flag, option, section
from dnaclass.settings import UNCLASSIFIED, ClassifyOptions, require


@click.command(cls=shared.Command, short_help="Give each record a class.")
@shared.inputs
@section(
    "Common",
    shared.model,
    shared.output,
    shared.method,
    flag("--scores", help="Add each class's distance or posterior."),
    option("--split", type=FILE, metavar="DIR", help="Also write each class's records to a file."),
)
@section(
    "What a row is (default: a record)",
    flag("--paired", help="A pair of reads; the inputs are R1 R2."),
    flag("--per-file", help="A whole file, such as a genome's contigs."),
    option("--window", type=int, metavar="N", help="A window of N bases."),
    option("--step", type=int, metavar="M", help="Between windows. Default: N."),
)
@section("When not to answer", shared.min_confidence, shared.min_length, shared.keep_outliers)
@section(
    "Output",
    option(
        "--format",
        type=click.Choice(["table", "tsv", "csv", "jsonl", "bed"]),
        help="Default: table on a terminal, else by -o, else tsv. bed merges windows.",
    ),
    shared.no_header,
    flag("--with-filename", help="Add the column `file`."),
    option("--summary", type=FILE, help="Write each class's records and bases as JSON."),
    shared.id_column,
)
@shared.pictures
@shared.general
def classify(
    inputs: tuple[str, ...], model: str | None, output: str | None, format: str | None,
    no_header: bool, split: str | None, summary: str | None, plot: str | None, report: str | None,
    **given: Any,
) -> None:  # fmt: skip
    """Write one row for each record of FASTA, FASTQ, GenBank, EMBL or a table.

    \b
    Examples:
      dnaclass classify seqs.fasta
      zcat reads.fq.gz | dnaclass classify | cut -f1,3
      dnaclass classify --paired R1.fq.gz R2.fq.gz --split sorted -o calls.tsv.gz
      dnaclass classify --window 5000 genome.fa -o islands.bed
    """
    from dnaclass.cli import inputs as choose
    from dnaclass.cli import results
    from dnaclass.formats.bed import BedRuns
    from dnaclass.formats.outputs import open_output, refuse_overlap
    from dnaclass.formats.split import open_split
    from dnaclass.jobs.classify import Calls, ClassCounts, Classification

    options = ClassifyOptions(**shared.given(given))
    format = results.format_name(format, output, bool(options.window))
    require(
        not (split and (options.window or options.per_file)), "--split needs a row for each record"
    )
    sources, path = choose.sources_or_stdin(inputs), choose.model_path(model)
    refuse_overlap([output or "-", summary, plot, report], [path, *(s.path for s in sources)])
    fitted, name = choose.open_model(path)
    job = Classification(fitted, options)
    terminal.inform(f"Classifying with {name}, method {options.method or fitted.primary}.")
    names = [*fitted.classes, UNCLASSIFIED]
    counts, runs = ClassCounts(fitted.classes), BedRuns(names) if format == "bed" else None
    view = None
    if plot or report:
        from dnaclass.report.views import ClassifyView

        view = ClassifyView(job)
    with contextlib.ExitStack() as stack:
        splitter = stack.enter_context(open_split(split, names)) if split else None
        summary_file = stack.enter_context(open_output(summary)) if summary else None
        draw = stack.enter_context(results.open_pictures(plot, report))
        writer = stack.enter_context(
            results.open_rows(output, job.columns(sources), format, no_header)
        )

        def render(calls: Calls) -> tuple[Calls, memoryview]:
            return calls, memoryview(b"") if runs else writer.render(job.values(calls))

        for calls, rows in job.stream(sources, render):
            writer.write(runs.add(calls.ids, calls.spans, calls.classes) if runs else rows)
            if splitter:
                splitter.write(calls.batches, calls.classes)
            if summary_file:
                counts.add(calls)
            if view:
                view.add(calls)
            del calls  # a chromosome must be free to go before the next is read
        if runs:
            writer.write(runs.finish())
        if splitter:
            splitter.flush()
        if summary_file:
            results.write_json(summary_file, counts.as_json())
            summary_file.flush()
        if view:
            draw(view)
