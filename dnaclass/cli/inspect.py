"""dnaclass inspect, and the paragraphs about a model that `train` prints too."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from dnaclass.cli import options as shared
from dnaclass.cli import terminal
from dnaclass.cli.options import FILE, section
from dnaclass.cli.paragraphs import Paragraph, Table
from dnaclass.cli.terminal import percent
from dnaclass.errors import counted, some

SHOWN = 20  # classes, features or rows in a summary; JSON has them all


def class_sizes(model: "Model") -> str:
    classes, sizes = [*map(model.taxonomy.own_name, range(len(model.classes)))], model.sizes
    named = (f"{name} ({size:,})" for name, size in zip(classes, sizes, strict=True))
    listed = some(named, SHOWN if len(classes) <= SHOWN else 5)
    return f"{counted(sum(sizes), 'record')} in {counted(len(classes), 'class')}: {listed}."


def _wrong(result: "Result") -> str:
    return " ".join(result.wrong_ids) or (f"{result.wrong:,} records" if result.wrong else "none")


def _interval(ends: Sequence[float]) -> str:
    return " to ".join(map(percent, ends))


def _measures(header: Sequence[str], measures: list["Measure"]) -> Table:
    rows = [
        [m.scope, percent(m.accuracy), _interval(m.interval), f"{m.records:,}"] for m in measures
    ]
    return Table([*header, "95% interval", "records"], rows)


def validation_paragraphs(model: "Model") -> Iterator[Paragraph]:
    validation = model.validation
    held = validation.kind
    if validation.tried:
        rows = [
            [t.method, t.features, percent(t.accuracy), percent(t.accuracy_on_reads), t.outcome]
            for t in validation.tried
        ]
        yield Table(["tried", "features", "usual", "shorter", "outcome"], rows)
    rows = []
    for method, held_out in validation.scored.items():
        fitted = validation.fitted[method]
        shares = fitted.accuracy, held_out.accuracy, held_out.balanced_accuracy
        rows.append([method, *map(percent, shares), _wrong(fitted), _wrong(held_out)])
    rows.append(
        ["majority baseline", "", *map(percent, [model.baseline, 1 / len(model.classes)]), "", ""]
    )
    header = ["accuracy", "training", held, "balanced", "wrong in training", f"wrong {held}"]
    yield Table(header, rows)
    if validation.by_length:
        yield _measures(["length", f"{held}, balanced"], validation.by_length)
    if validation.by_rank:
        yield _measures(["rank", held], validation.by_rank)
    lines = [f"{held.capitalize()} by {validation.scheme}."]
    lines.append(f"Primary method: {model.primary}, on {model.predictor(None)}.")
    if (best := validation.scored[model.primary]).interval and not validation.is_simulated:
        ends = _interval(best.interval)
        lines.append(f"Its held-out {percent(best.accuracy)} has the 95% interval {ends}.")
    if model.outlier_rate:
        lines.append(
            f"Records that fit worse than all but {model.outlier_rate:.2%} of these are outliers."
        )
    yield "\n".join(lines)


if TYPE_CHECKING:
    from dnaclass.api import Model
    from dnaclass.learning.facts import Measure, Result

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
    from dnaclass.io.outputs import refuse_overlap

    path = choose.model_path(model or path)
    refuse_overlap([output or "-"], [path])
    fitted, name = choose.open_model(path)
    terminal.inform(f"Inspecting {name}.")
    with results.open_summary(output, format) as write:
        write(facts := fitted.inspect(), _paragraphs(fitted, facts))


def _digits(values: Iterable[float]) -> list[str]:
    return [f"{value:.6g}" for value in values]


def _means(model: "Model", facts: dict[str, Any]) -> Iterator[Paragraph]:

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
