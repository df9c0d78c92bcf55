"""dnaclass filter"""

from typing import Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, flag, option, section
from dnaclass.errors import counted


@click.command(cls=shared.Command, short_help="Keep or drop the records of some classes.")
@shared.inputs
@section(
    "Common",
    option("--keep", multiple=True, metavar="CLASS", help="A class, any taxon, or unclassified."),
    option("--drop", multiple=True, metavar="CLASS", help="Likewise, with ties. Both repeat."),
    flag("--paired", help="The inputs are R1 R2, with an -o for each, or one interleaved file."),
    option("-o", "--output", type=FILE, multiple=True, help="Write here; .gz and others compress."),
    shared.model,
    shared.method,
)
@section("When not to answer", shared.min_confidence, shared.min_length, shared.keep_outliers)
@shared.general
def filter(inputs: tuple[str, ...], model: str | None, **given: Any) -> None:
    """Write the records themselves, unchanged and in order, as in removing a host.

    \b
    Example:
      dnaclass filter --drop host --paired R1.fq.gz R2.fq.gz -o clean1.fq.gz -o clean2.fq.gz
    """
    from dnaclass.cli import inputs as choose
    from dnaclass.cli.results import goes_to_terminal
    from dnaclass.io.outputs import refuse_overlap

    sources, path = choose.sources_or_stdin(inputs), choose.model_path(model)
    refuse_overlap(outputs := given["output"] or ["-"], [path, *choose.paths_of(sources)])
    fitted, name = choose.open_model(path)
    with terminal.progress_bar(not any(map(goes_to_terminal, outputs))):
        kept, dropped = fitted.filter(sources, **shared.given(given)).values()
    total = counted(kept + dropped, "pair" if given["paired"] else "record")
    terminal.inform(f"Kept {kept:,} and dropped {dropped:,} of {total}, by {name}.")
