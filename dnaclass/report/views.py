"""What each command shows: a headline, a figure with its caption, and tables."""

from collections import Counter
from typing import Protocol

import numpy as np
from matplotlib.figure import Figure

from dnaclass.errors import counted
from dnaclass.formats.texts import decode
from dnaclass.jobs.calls import NO_NOTE, NOTES, Calls
from dnaclass.jobs.classify import Classification
from dnaclass.jobs.compare import Comparison, VoteCounts, Votes
from dnaclass.jobs.evaluate import Evaluation
from dnaclass.jobs.sinks import ClassCounts
from dnaclass.model.fitted import FittedModel
from dnaclass.report import charts
from dnaclass.report.charts import share
from dnaclass.report.disputes import NAMED, DisputeFigure
from dnaclass.report.sample import DRAWN, Sample
from dnaclass.report.style import Label
from dnaclass.report.tables import MOST_ROWS, Table, largest
from dnaclass.settings import UNCLASSIFIED

_DRAWN_CLASSES = 15
_CONFIDENCE_BINS = 50


class View(Protocol):
    model: FittedModel

    def headline(self) -> str: ...

    def draw(self, figure: Figure, label: Label) -> str:
        """Fill the figure, and give its caption."""

    def tables(self) -> list[Table]: ...


class ClassifyView:
    def __init__(self, classification: Classification) -> None:
        self.model = classification.model
        self.method = classification.options.method or self.model.primary
        self.counts = ClassCounts(self.model.taxonomy.names)
        self.notes = np.zeros(len(NOTES), np.int64)
        self.confidence = np.zeros((2, _CONFIDENCE_BINS), np.int64)  # classified, and not

    def add(self, calls: Calls) -> None:
        self.counts.add(calls)
        refused, scored = calls.notes != NO_NOTE, calls.nearest >= 0
        self.notes += np.bincount(calls.notes[refused], minlength=len(NOTES))
        bins = np.minimum(calls.confidence[scored] * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1)
        cells = bins.astype(np.int64) + refused[scored] * _CONFIDENCE_BINS
        self.confidence += np.bincount(cells, minlength=self.confidence.size).reshape(2, -1)

    def headline(self) -> str:
        total, refused = int(self.counts.records.sum()), self.counts.records[-1]
        return f"{self.method} classified {total - refused:,} of {counted(total, 'row')}"

    def draw(self, figure: Figure, label: Label) -> str:
        figure.set_size_inches(12, 5)
        left, right = figure.subplots(1, 2)
        records = self.counts.records[:-1]
        shown = largest(records, _DRAWN_CLASSES)
        names, counts = [label(self.counts.names[i]) for i in shown], records[shown].tolist()
        if rest := len(records) - len(shown):
            names.append(counted(rest, "other class"))
            counts.append(int(records.sum()) - sum(counts))
        counts.append(int(self.counts.records[-1]))
        charts.class_shares(left, [*names, UNCLASSIFIED], counts, len(shown))
        charts.confidence_histogram(right, *self.confidence)
        return (
            "a: The rows given to each class. b: Confidence is the probability that the nearest "
            "class is right, for records like those of training. Rows with no data have none."
        )

    def tables(self) -> list[Table]:
        names, records, bases = self.counts.names, self.counts.records, self.counts.bases
        header = ["class", "rows", "share", "bases"][: 4 if bases.any() else 3]
        classes = [
            [names[i], records[i], share(records[i], records.sum()), bases[i]][: len(header)]
            for i in largest(records)
        ]
        notes = [row for row in zip(NOTES, self.notes, strict=True) if row[1]]
        return [
            Table("Classes", header, classes, len(names)),
            Table("Why rows are unclassified", ["note", "rows"], notes),
        ]


class CompareView:
    def __init__(self, comparison: Comparison) -> None:
        self.model, self.comparison = comparison.model, comparison
        self.counts, self.sample = VoteCounts(comparison), Sample(comparison)

    def add(self, votes: Votes) -> None:
        self.counts.add(votes)
        self.sample.add(votes)

    def headline(self) -> str:
        counts = self.counts
        return f"The methods disagree on {counts.disputed:,} of {counted(counts.records, 'record')}"

    def draw(self, figure: Figure, label: Label) -> str:
        rows, total = self.sample.drawn(NAMED), self.counts.records
        caption = DisputeFigure(self.comparison, rows, label).draw(figure)
        if len(rows) == total:
            return caption
        which = "a random sample and those named" if total > DRAWN else "the rest have no data"
        return f"{len(rows):,} of {counted(total, 'record')} are drawn: {which}. {caption}"

    def tables(self) -> list[Table]:
        counts, rows = self.counts, self.sample.rows
        names, methods = counts.names, counts.methods
        classes = [[names[i], *counts.counts[:, i]] for i in largest(counts.counts.sum(axis=0))]
        pairs = [[*pair, n, share(n, counts.records)] for pair, n in counts.agreements.items()]
        disputed = [
            [decode(row["id"]), *(names[call] for call in row["nearest"])]
            for row in rows[rows["listed"]]
        ]
        return [
            Table("Records in each class", ["class", *methods], classes, len(names)),
            Table("Agreement", ["method", "and method", "records", "share"], pairs),
            Table("Disputed records", ["id", *methods], disputed, counts.disputed),
        ]


class EvaluateView:
    def __init__(self, evaluation: Evaluation) -> None:
        self.model, self.evaluation = evaluation.model, evaluation
        self.agreement = evaluation.agreement
        self._names = [*evaluation.names, "no data"]

    def headline(self) -> str:
        found = self.agreement
        records = counted(found.records, "record")
        return f"{self.evaluation.method} is right on {found.right.sum():,} of {records}"

    def _shown(self, most: int) -> list[int]:
        """The classes that occur or, if they are many, those in the most mistakes."""
        found = self.agreement
        involved = found.actual + found.predicted
        present = np.flatnonzero(involved)
        return present[largest((involved - 2 * found.right)[present], most)].tolist()  # type: ignore[no-any-return]

    def draw(self, figure: Figure, label: Label) -> str:
        figure.set_size_inches(12, 7.5)
        panels = figure.subplot_mosaic("ab;ac", width_ratios=[5, 3])
        shown, found = self._shown(_DRAWN_CLASSES), self.evaluation
        places = {code: place for place, code in enumerate(shown)} | {-1: len(shown) + 1}
        matrix = np.zeros((len(shown) + 2,) * 2, np.int64)
        for cell, count in found.confusion.items():
            if any(code in shown for code in cell):
                matrix[tuple(places.get(code, len(shown)) for code in cell)] += count
        names = np.array([*(label(self._names[i]) for i in shown), "other classes", "no data"])
        is_class = np.arange(len(names)) < len(shown)
        down, across = is_class | matrix.any(axis=1), is_class | matrix.any(axis=0)
        charts.confusion_matrix(
            panels["a"], names[down].tolist(), names[across].tolist(), matrix[down][:, across]
        )
        charts.calibration(panels["b"], found.by_confidence)
        charts.accuracy_by_coverage(panels["c"], found.by_confidence, self.agreement.records)
        is_part = matrix.sum() < self.agreement.records or down[-2] or across[-2]
        which = f", for the {len(shown)} classes in the most mistakes" if is_part else ""
        return (
            f"a: Records by label and nearest class{which}; the shade is the share of the row. "
            "b: Ten bins of confidence, larger where they hold more records; honest confidence "
            "lies on the diagonal. c: Accuracy when only the most confident records are answered, "
            "for each threshold in steps of 0.01. All three ignore whether a record was refused."
        )

    def tables(self) -> list[Table]:
        found, names, evaluation = self.agreement, self._names, self.evaluation
        low, high = found.accuracy_interval
        measures = [
            ["accuracy", f"{found.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"],
            ["majority baseline", f"{found.baseline:.1%}"],
            ["balanced accuracy", f"{found.balanced_accuracy:.1%}"],
            ["MCC", f"{found.mcc:.4f}"],
            ["macro-F1", f"{found.macro_f1:.4f}"],
            [UNCLASSIFIED, share(evaluation.unclassified, found.records)],
            ["calibration error", f"{evaluation.calibration_error:.4f}"],
        ]
        actual, predicted, right = found.actual, found.predicted, found.right
        classes = [
            [names[i], actual[i], share(right[i], predicted[i]), share(right[i], actual[i])]
            for i in self._shown(MOST_ROWS)
        ]
        wrong = Counter({(a, b): n for (a, b), n in sorted(evaluation.confusion.items()) if a != b})
        mistakes = [[names[a], names[b], n] for (a, b), n in wrong.most_common(MOST_ROWS)]
        present = int(np.count_nonzero(actual + predicted))
        return [
            Table("Measures", ["measure", evaluation.method], measures),
            Table("Classes", ["class", "records", "precision", "recall"], classes, present),
            Table("Commonest mistakes", ["label", "taken for", "records"], mistakes, len(wrong)),
        ]
