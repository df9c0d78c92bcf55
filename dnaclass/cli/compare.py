"""dnaclass compare"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import flag, section
from dnaclass.errors import counted
from dnaclass.io.paragraphs import Paragraph, Table, percent
from dnaclass.settings import CompareOptions

if TYPE_CHECKING:
    from dnaclass.jobs.compare import VoteCounts

_SHOWN_CLASSES = 12


@click.command(cls=shared.Command, short_help="List the records on which the methods disagree.")
@shared.inputs
@section(
    "Common",
    shared.model,
    shared.output,
    flag("--all", help="List every record."),
    flag("--scores", help="Add each method's distances or posteriors."),
    shared.methods("Repeatable. Default: the model's."),
)
@section(shared.TEXTBOOK, flag("--contest", help="Use the contest's sequences, not piped input."))
@section("Output", shared.row_format, shared.no_header, shared.with_filename, shared.id_column)
@shared.pictures
@shared.general
def compare(
    inputs: tuple[str, ...], model: str | None, output: str | None, format: str | None,
    no_header: bool, contest: bool, plot: str | None, report: str | None, **given: Any,
) -> None:  # fmt: skip
    """List the records on which the model's methods disagree.

    With no input, these are the contest's A21-A40 and N1-N182.

    \b
    Examples:
      dnaclass compare
      dnaclass compare --all --scores --plot contest.png
      dnaclass compare -m mine.dnaclass seqs.fasta
    """
    from dnaclass.cli import inputs as choose
    from dnaclass.cli import results
    from dnaclass.io.folders import each_file
    from dnaclass.io.outputs import refuse_overlap
    from dnaclass.jobs.compare import Comparison, VoteCounts, query_sources

    sources, path = choose.sources_or_contest(inputs, contest, False), choose.model_path(model)
    refuse_overlap([output or "-", plot, report], [path, *choose.paths_of(sources)])
    format = results.format_name(format, output)
    fitted, name = choose.open_model(path)
    if not (sources or model or fitted.provenance.is_contest):
        terminal.inform(f"Not using {name}, trained on other data; -m would name it.")
        fitted, name = choose.open_model(None)
    job = Comparison(fitted, CompareOptions(**shared.given(given)))
    terminal.inform(f"Comparing {', '.join(job.methods)} with {name}.")
    if not sources:
        sources = query_sources(fitted)
        terminal.inform("For your own sequences: dnaclass compare FILE")
    if job.options.with_filename:
        sources = each_file(sources)
    counts, view = VoteCounts(job), None
    if plot or report:
        from dnaclass.report.views import CompareView

        view = CompareView(job)
    with (
        results.open_pictures(plot, report) as draw,
        results.open_rows(output, job.columns(sources), format, no_header) as writer,
    ):
        for votes, rows in job.stream(sources, lambda v: (v, writer.render(job.values(v)))):
            writer.write(rows)
            counts.add(votes)
            if view:
                view.add(votes)
            del votes  # a chromosome must be free to go before the next is read
        if view:
            draw(view)
    terminal.inform_paragraphs(_summary(counts), format)


def _summary(counts: "VoteCounts") -> Iterator[Paragraph]:
    by_method = (each.paragraphs(name) for name, each in counts.answers.items())
    for of_one_series in zip(*by_method, strict=False):
        yield "\n".join(of_one_series)
    totals = counts.counts.sum(axis=0)
    largest = sorted((-totals).argsort(kind="stable")[:_SHOWN_CLASSES])
    shown = [label for label in largest if totals[label] or label < len(totals) - 1]
    yield Table(
        ["class", *counts.methods], [[counts.names[i], *counts.counts[:, i]] for i in shown]
    )
    if rest := len(totals) - len(largest):
        yield f"... and {counted(rest, 'smaller class')}."
    lines = []
    for (one, two), agreed in counts.agreements.items():
        share = f" ({percent(agreed / counts.records)})" if counts.records else ""
        lines.append(f"{one} and {two} agree on {agreed:,} of {counts.records:,}{share}.")
    lines.append(
        f"The methods disagree on {counts.disputed:,} of {counted(counts.records, 'record')}."
    )
    yield "\n".join(lines)
