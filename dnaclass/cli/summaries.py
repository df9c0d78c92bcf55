"""The paragraphs about a model that both `train` and `inspect` print."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

from dnaclass.cli.terminal import percent, table
from dnaclass.errors import counted, printable, some
from dnaclass.model.fitted import FittedModel, Result

SHOWN = 20  # classes, features or rows in a summary; JSON has them all


def class_sizes(classes: Sequence[str], sizes: Sequence[int]) -> str:
    named = (f"{name} ({size:,})" for name, size in zip(classes, sizes, strict=True))
    listed = some(named, SHOWN if len(classes) <= SHOWN else 5)
    return f"{counted(sum(sizes), 'record')} in {counted(len(classes), 'class')}: {listed}."


def _wrong(result: Result) -> str:
    return " ".join(result.wrong_ids) or (f"{result.wrong:,} records" if result.wrong else "none")


def validation_paragraphs(model: FittedModel, stream: IO[Any]) -> Iterator[str]:
    validation = model.validation
    if validation.trials:
        rows = [
            [
                t.method,
                t.features,
                percent(t.accuracy),
                percent(t.accuracy_on_reads),
                f"{t.records:,}" if t.records else "",
                t.outcome,
            ]
            for t in validation.trials
        ]
        yield table(["tried", "features", "whole", "150 bases", "records", "outcome"], rows, stream)
    rows = []
    for method, held_out in validation.held_out.items():
        fitted = validation.fitted[method]
        shares = fitted.accuracy, held_out.accuracy, held_out.balanced_accuracy
        rows.append([method, *map(percent, shares), _wrong(fitted), _wrong(held_out)])
    rows.append(
        ["majority baseline", "", *map(percent, [model.baseline, 1 / len(model.classes)]), "", ""]
    )
    header = ["accuracy", "training", "held out", "balanced", "wrong in training", "wrong held out"]
    yield table(header, rows, stream)
    lines = [
        f"Held out by {validation.scheme}.",
        f"Primary method: {model.primary}, on {model.classifier(None).scorer}.",
    ]
    if model.outlier_rate:
        lines.append(
            f"Records that fit worse than all but {model.outlier_rate:.2%} of these are outliers."
        )
    yield "\n".join(map(printable, lines))
