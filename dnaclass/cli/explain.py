"""dnaclass explain"""

from typing import Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, flag, option, section
from dnaclass.settings import ExplainOptions, require


@click.command(cls=shared.Command, short_help="Say why each record got its nearest class.")
@shared.inputs
@section(
    "Common",
    shared.model,
    shared.output,
    shared.method,
    option("--top", type=int, metavar="N", help="Name the N features that count most. Default: 5."),
    option("--plot", type=FILE, help="Draw the first records: .png, .svg or .pdf."),
)
@section(shared.PATTERNS, flag("--per-base", help="Each base's share, as bedGraph."))
@section("Output", shared.formats("bedgraph"), shared.no_header, shared.id_column)
@shared.general
def explain(
    inputs: tuple[str, ...], model: str | None, output: str | None, format: str | None,
    no_header: bool, plot: str | None, **given: Any,
) -> None:  # fmt: skip
    """Split the lead of each record's nearest class over the next among its features.

    A positive contribution speaks for the nearest class, a negative one for the runner-up.

    \b
    Examples:
      dnaclass explain data/artificial.fasta --method fisher
      dnaclass explain --per-base promoters.fa -o shares.bedgraph --plot shares.png
    """
    from dnaclass.cli import inputs as choose
    from dnaclass.cli import results
    from dnaclass.io.outputs import refuse_overlap
    from dnaclass.jobs.explain import Explanation

    options = ExplainOptions(**shared.given(given))
    require(options.per_base or format != "bedgraph", "the bedgraph format needs --per-base")
    sources, path = choose.sources_or_stdin(inputs), choose.model_path(model)
    refuse_overlap([output or "-", plot], [path, *choose.paths_of(sources)])
    chosen = results.format_name(format, output, more=["bedgraph"] * options.per_base)
    if options.per_base and not format and chosen in ("tsv", "table"):
        chosen = "bedgraph"
    fitted, name = choose.open_model(path)
    job = Explanation(fitted, options)
    terminal.inform(f"Explaining {name}, method {job.method}.")
    view = None
    if plot:
        from dnaclass.report.bars import ExplainView

        view = ExplainView(job)
    with (
        results.open_pictures(plot, None) as draw,
        results.open_rows(output, job.columns(), chosen, no_header) as writer,
    ):
        for found, rows in job.stream(sources, lambda e: (e, writer.render(job.values(e)))):
            writer.write(rows)
            if view:
                view.add(found)
        if view:
            draw(view)
