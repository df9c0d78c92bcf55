"""dnaclass inspect"""

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, section


@click.command(cls=shared.Command, short_help="Show what a model holds and how it decides.")
@click.argument("path", required=False, type=FILE, metavar="[MODEL]")
@section("Common", shared.model, shared.output, shared.summary_format)
@section("General", shared.quiet)
def inspect(path: str | None, model: str | None, output: str | None, format: str | None) -> None:
    """Show a model's classes, means, formulas, tests, held-out results and provenance.

    \b
    Examples:
      dnaclass inspect
      dnaclass inspect -m mine.dnaclass --format json
    """
    from dnaclass.cli import inputs as choose
    from dnaclass.cli import results
    from dnaclass.io.outputs import refuse_overlap
    from dnaclass.jobs.inspect import model_paragraphs

    path = choose.model_path(model or path)
    refuse_overlap([output or "-"], [path])
    fitted, name = choose.open_model(path)
    terminal.inform(f"Inspecting {name}.")
    with results.open_summary(output, format) as write:
        write(facts := fitted.inspect(), model_paragraphs(fitted, facts))
