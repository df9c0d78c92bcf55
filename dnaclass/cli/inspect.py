"""dnaclass inspect"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, section
from dnaclass.cli.paragraphs import Paragraph, Table

if TYPE_CHECKING:
    from dnaclass.api import Model

_SHOWN_COLUMNS = 6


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
    from dnaclass.formats.outputs import refuse_overlap

    path = choose.model_path(model or path)
    refuse_overlap([output or "-"], [path])
    fitted, name = choose.open_model(path)
    terminal.inform(f"Inspecting {name}.")
    with results.open_summary(output, format) as write:
        write(facts := fitted.inspect(), _paragraphs(fitted, facts))


def _digits(values: Iterable[float]) -> list[str]:
    return [f"{value:.6g}" for value in values]


def _means(model: "Model", facts: dict[str, Any]) -> Iterator[Paragraph]:
    from dnaclass.cli.summaries import SHOWN

    every = list(facts["selected"] or facts["coefficients"])
    is_few = len(every) <= (SHOWN if facts["selected"] else _SHOWN_COLUMNS)
    features = every if is_few else list(facts["top_features"])[:_SHOWN_COLUMNS]
    rows = [
        [name, size, *_digits([prior, *(facts["means"][name][each] for each in features)])]
        for name, size, prior in zip(model.classes[:SHOWN], model.sizes, model.priors, strict=False)
    ]
    yield Table(["class", "records", "prior", *(f"mean {f}" for f in features)], rows)
    if len(model.classes) > SHOWN:
        yield f"... of {len(model.classes):,} classes; --format json lists them all."


def _features(facts: dict[str, Any]) -> Iterator[Paragraph]:
    trace = facts["proportion_of_trace"][:_SHOWN_COLUMNS]
    rows = [
        [name, terminal.percent(share), *_digits(facts["coefficients"][name][: len(trace)])]
        for name, share in facts["top_features"].items()
    ]
    if not rows:
        return
    rows += [["proportion of trace", "", *_digits(trace)]] if trace else []
    variates = [f"LD{number}" for number in range(1, len(trace) + 1)]
    which = "The features that separate the classes most"
    which = "The selected features in order of entry" if facts["selected"] else which
    yield f"{which}{', and their discriminant coefficients' * bool(trace)}:"
    yield Table(["feature", "variance between classes", *variates], rows)


def _paragraphs(model: "Model", facts: dict[str, Any]) -> Iterator[Paragraph]:
    from dnaclass.cli.formulas import working_paragraphs
    from dnaclass.cli.summaries import validation_paragraphs

    yield from _means(model, facts)
    yield from _features(facts)
    yield from working_paragraphs(facts)
    yield from validation_paragraphs(model)
    origin = model.provenance
    lines = [note.text for note in model.notes]
    lines += ["Shrinkage: none."] if facts["formulas"] and not facts["shrinkage"] else []
    lines.append(f"Trained by dnaclass {origin.version} on {', '.join(origin.inputs)}.")
    lines.append(f"Labels from {origin.labels}.")
    if origin.options:
        lines.append("Options: " + ", ".join(f"{k}={v}" for k, v in origin.options.items()) + ".")
    yield "\n".join(lines)
