"""The page's tables, and those that describe the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dnaclass.jobs.summaries import AnswerLists
from dnaclass.learning.facts import Measure
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import Ints

MOST_ROWS = 100
_TOP_FEATURES = 15
_LIST_LETTERS = 4000


@dataclass
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    total: int = 0  # the rows of the whole table, if these are only some
    most_letters: int = 120  # in a cell


def largest(counts: Ints, most: int = MOST_ROWS) -> Ints:
    """All the positions in order if they are few, else those of the largest counts."""
    return (
        np.arange(len(counts)) if len(counts) <= most else np.argsort(-counts, stable=True)[:most]
    )


def answer_table(answers: dict[str, AnswerLists]) -> Table:
    """Each method's answers as the textbook lists them. It has no rows for a large run."""
    rows = [
        [series, method, name, ", ".join(ids)]
        for method, each in answers.items()
        for series, lists in each.groups()
        for name, ids in lists.items()
    ]
    series = list(dict.fromkeys(row[0] for row in rows))
    rows.sort(key=lambda row: series.index(row[0]))
    first = 0 if any(series) else 1
    header = ["of", "method", "class", "records"][first:]
    return Table("The answers", header, [row[first:] for row in rows], most_letters=_LIST_LETTERS)


def model_tables(model: FittedModel) -> list[Table]:
    summary, features = model.summary, []
    for index in np.argsort(-summary.separation, stable=True)[:_TOP_FEATURES]:
        means = summary.means[:, index]
        ends = [f"{model.classes[i]} ({means[i]:.4g})" for i in (means.argmax(), means.argmin())]
        features.append([summary.features[index], f"{summary.separation[index]:.1%}", *ends])
    methods = [
        [name, str(model.predictors[name]), found.records, f"{found.accuracy:.1%}"]
        for name, found in model.validation.scored.items()
        if found.records
    ]
    return [
        Table(
            "Features that separate the classes",
            ["feature", "variance between classes", "highest mean", "lowest mean"],
            features,
        ),
        Table(
            f"The model's validation: {model.validation.scheme}",
            ["method", "features", "records", "accuracy"],
            methods,
        ),
        _measure_table(model.validation.kind, "rank", model.validation.by_rank),
        _measure_table(model.validation.kind, "length", model.validation.by_length),
    ]


def _measure_table(kind: str, scope: str, measures: list[Measure]) -> Table:
    rows = [
        [
            each.scope,
            each.records,
            f"{each.accuracy:.1%}",
            "{:.1%} to {:.1%}".format(*each.interval),
        ]
        for each in measures
    ]
    header = [scope, "records", "accuracy", "95% interval"]
    return Table(f"The model's accuracy by {scope}, {kind}", header, rows)
