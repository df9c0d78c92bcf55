"""dnaclass classify"""

import contextlib
from typing import Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, flag, option, section
from dnaclass.settings import ClassifyOptions, require


@click.command(cls=shared.Command, short_help="Give each record a class.")
@shared.inputs
@section(
    "Common",
    shared.model,
    shared.output,
    shared.method,
    flag("--scores", help="Add each class's distance or posterior."),
    flag("--probabilities", help="Add each class's probability."),
    option("--split", type=FILE, metavar="DIR", help="Also write each class's records to a file."),
)
@section(shared.TEXTBOOK, flag("--discriminants", help="Add LD1, LD2, ...: R's predict(fit)$x."))
@section(
    shared.PATTERNS,
    flag("--log-odds", help="Of two classes: add the log-odds of the positive one."),
    shared.positive,
)
@section(
    shared.LINEAGES,
    shared.rank,
    flag("--evidence", help="Amplicons: add the nearest reference, its identity, and any ties."),
)
@section(
    "What a row is, for any sequences (default: a record)",
    flag("--paired", help="A pair of reads; the inputs are R1 R2, or one interleaved file."),
    flag("--per-file", help="A whole file, such as a genome's contigs."),
    option("--window", type=int, metavar="N", help="A window of N bases."),
    option("--step", type=int, metavar="M", help="Between windows. Default: N."),
)
@section("When not to answer", shared.min_confidence, shared.min_length, shared.keep_outliers)
@section(
    "Output",
    shared.formats("bed", "qiime", "ranks", "kraken"),
    shared.no_header,
    shared.with_filename,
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
      dnaclass classify data/artificial.fasta --scores --discriminants
      zcat reads.fq.gz | dnaclass classify | cut -f1,3
      dnaclass classify --paired R1.fq.gz R2.fq.gz --split sorted -o calls.tsv.gz
      dnaclass classify --window 5000 genome.fa -o islands.bed
    """
    from dnaclass.cli import inputs as choose
    from dnaclass.cli import results
    from dnaclass.io.interchange import BedRuns
    from dnaclass.io.outputs import refuse_overlap
    from dnaclass.io.split import open_split
    from dnaclass.io.texts import Texts
    from dnaclass.jobs.calls import row_layout
    from dnaclass.jobs.classify import Classification
    from dnaclass.jobs.summaries import AnswerLists, ClassCounts, Sink, poured, weaker_bins

    options = ClassifyOptions(**shared.given(given))
    require(
        not (split and (options.window or options.per_file)), "--split needs a row for each record"
    )
    sources, path = choose.sources_or_stdin(inputs), choose.model_path(model)
    refuse_overlap([output or "-", summary, plot, report], [path, *choose.paths_of(sources)])
    chosen = results.format_name(format, output, bool(options.window))
    fitted, name = choose.open_model(path)
    job, method = Classification(fitted, options), options.method or fitted.primary
    layout = row_layout(fitted, options, sources, chosen)
    terminal.inform(f"Classifying with {name}, method {method}.")
    sinks, lists = weaker_bins(job), AnswerLists(job.names)
    if not (options.window or fitted.ranks):
        sinks.append(Sink(lambda calls: lists.add(calls.ids, calls.classes)))
    with contextlib.ExitStack() as stack:
        if split:
            splitter = stack.enter_context(open_split(split, job.names))
            sinks.append(Sink(lambda c: splitter.write(c.batches, c.classes), splitter.flush))
        if summary:
            write = stack.enter_context(results.open_summary(summary, usual="json"))
            counts = ClassCounts(job.names[:-1])
            sinks.append(Sink(counts.add, lambda: write(counts.as_json(), None)))
        if plot or report:
            draw = stack.enter_context(results.open_pictures(plot, report))
            from dnaclass.report.views import ClassifyView

            view = ClassifyView(job)
            sinks.append(Sink(view.add, lambda: draw(view)))
        writer = stack.enter_context(results.open_rows(output, layout.columns, chosen, no_header))
        if chosen == "bed":
            runs = BedRuns(job.names)
            for windows in poured(
                job, sources, sinks, lambda c: (Texts.concatenate([c.ids]), c.spans, c.classes)
            ):
                writer.write(runs.add(*windows))
            writer.write(runs.finish())
        else:
            for rows in poured(job, sources, sinks, lambda c: writer.render(layout.values(c))):
                writer.write(rows)
    terminal.inform_paragraphs(lists.paragraphs(method), chosen)
