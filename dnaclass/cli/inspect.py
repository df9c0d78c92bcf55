"""dnaclass inspect"""

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, option, section
from dnaclass.errors import DnaclassError


@click.command(cls=shared.Command, short_help="Show what a model holds and how it decides.")
@click.argument("path", required=False, type=FILE, metavar="[MODEL]")
@section(
    "Common",
    shared.model,
    shared.output,
    shared.summary_format,
    option("--motifs", type=FILE, help="Write its motifs in MEME's format, strongest first."),
)
@section("Pictures", option("--report", type=FILE, help="Write one offline HTML page to hand in."))
@section("General", shared.quiet)
def inspect(
    path: str | None,
    model: str | None,
    output: str | None,
    format: str | None,
    motifs: str | None,
    report: str | None,
) -> None:
    """Show a model's classes, means, formulas, tests, held-out results and provenance.

    \b
    Examples:
      dnaclass inspect
      dnaclass inspect -m mine.dnaclass --format json
    """
    from dnaclass.cli import inputs as choose
    from dnaclass.cli import results
    from dnaclass.io.outputs import open_output, refuse_overlap
    from dnaclass.io.texts import encode
    from dnaclass.jobs.inspect import model_paragraphs
    from dnaclass.learning.motifs import meme_text

    path = choose.model_path(model or path)
    refuse_overlap([output or "-", motifs, report], [path])
    fitted, name = choose.open_model(path)
    terminal.inform(f"Inspecting {name}.")
    if motifs:
        if not fitted.motifs:
            raise DnaclassError("this model has no motifs. Train with --auto or --method motifs.")
        with open_output(motifs) as file:
            file.write(encode(meme_text(fitted.motifs, fitted.classes)))
    if report:
        from dnaclass.report.views import InspectView

        with results.open_pictures(None, report) as draw:
            draw(InspectView(fitted))
    with results.open_summary(output, format) as write:
        write(facts := fitted.inspect(), model_paragraphs(fitted, facts))
