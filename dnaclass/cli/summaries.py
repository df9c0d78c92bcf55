"""The paragraphs about a model that both `train` and `inspect` print."""

from collections.abc import Iterator, Sequence

from dnaclass.cli.paragraphs import Paragraph, Table
from dnaclass.cli.terminal import percent
from dnaclass.errors import counted, some
from dnaclass.model.facts import Measure, Result
from dnaclass.model.fitted import FittedModel
from dnaclass.numerics.metrics import wilson_interval

SHOWN = 20  # classes, features or rows in a summary; JSON has them all


def class_sizes(model: FittedModel) -> str:
    classes, sizes = [*map(model.taxonomy.own_name, range(len(model.classes)))], model.sizes
    named = (f"{name} ({size:,})" for name, size in zip(classes, sizes, strict=True))
    listed = some(named, SHOWN if len(classes) <= SHOWN else 5)
    return f"{counted(sum(sizes), 'record')} in {counted(len(classes), 'class')}: {listed}."


def _wrong(result: Result) -> str:
    return " ".join(result.wrong_ids) or (f"{result.wrong:,} records" if result.wrong else "none")


def _interval(ends: Sequence[float]) -> str:
    return " to ".join(map(percent, ends))


def _measures(header: Sequence[str], measures: list[Measure]) -> Table:
    rows = [
        [m.scope, percent(m.accuracy), _interval(m.interval), f"{m.records:,}"] for m in measures
    ]
    return Table([*header, "95% interval", "records"], rows)


def validation_paragraphs(model: FittedModel) -> Iterator[Paragraph]:
    validation = model.validation
    held = "simulated" if validation.is_simulated else "held out"
    if validation.trials:
        rows = [
            [t.method, t.features, percent(t.accuracy), percent(t.accuracy_on_reads), t.outcome]
            for t in validation.trials
        ]
        yield Table(["tried", "features", "usual", "shorter", "outcome"], rows)
    rows = []
    for method, held_out in validation.held_out.items():
        fitted = validation.fitted[method]
        shares = fitted.accuracy, held_out.accuracy, held_out.balanced_accuracy
        rows.append([method, *map(percent, shares), _wrong(fitted), _wrong(held_out)])
    rows.append(
        ["majority baseline", "", *map(percent, [model.baseline, 1 / len(model.classes)]), "", ""]
    )
    header = ["accuracy", "training", held, "balanced", "wrong in training", f"wrong {held}"]
    yield Table(header, rows)
    if validation.bands:
        yield _measures(["length", f"{held}, balanced"], validation.bands)
    if validation.ranks:
        yield _measures(["rank", held], validation.ranks)
    lines = [f"{held.capitalize()} by {validation.scheme}."]
    lines.append(f"Primary method: {model.primary}, on {model.classifier(None)}.")
    if (best := validation.held_out[model.primary]).records and not validation.is_simulated:
        ends = _interval(wilson_interval(best.accuracy, best.records))
        lines.append(f"Its held-out {percent(best.accuracy)} has the 95% interval {ends}.")
    if model.outlier_rate:
        lines.append(
            f"Records that fit worse than all but {model.outlier_rate:.2%} of these are outliers."
        )
    yield "\n".join(lines)
