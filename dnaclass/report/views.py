"""What each command shows: a headline, a figure with its caption, and tables."""

from collections import Counter
from functools import partial
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dnaclass.errors import counted
from dnaclass.io.texts import decode
from dnaclass.jobs.calls import NO_NOTE, NOTES, Calls
from dnaclass.jobs.classify import Classification
from dnaclass.jobs.compare import Comparison, VoteCounts, Votes
from dnaclass.jobs.evaluate import Evaluation
from dnaclass.jobs.summaries import AnswerLists, ClassCounts
from dnaclass.model.fitted import FittedModel
from dnaclass.report import charts
from dnaclass.report.charts import share
from dnaclass.report.margins import DRAWN, Margins, Sample
from dnaclass.report.scatter import NAMED, Scatter, own_axes
from dnaclass.report.style import Label, Panel, Panelled, leaf
from dnaclass.report.tables import MOST_ROWS, Table, answer_table, largest
from dnaclass.runtime.arrays import Ints
from dnaclass.settings import UNCLASSIFIED, CompareOptions

_DRAWN_CLASSES = 15
_CONFIDENCE_BINS = 50
_LINEAGE_LETTERS = 240


class View(Protocol):
    model: FittedModel

    def headline(self) -> str: ...

    def draw(self, figure: Figure, label: Label) -> str:
        """Fill the figure, and give its caption."""

    def tables(self) -> list[Table]: ...


class ClassifyView(Panelled):
    def __init__(self, classification: Classification) -> None:
        self.model, self._job = classification.model, classification
        self.method = classification.options.method or self.model.primary
        self.counts = ClassCounts(self.model.taxonomy.names)
        self.answers = AnswerLists(self.counts.names)
        self.notes = np.zeros(len(NOTES), np.int64)
        self.confidence = np.zeros((2, _CONFIDENCE_BINS), np.int64)  # classified, and not
        self._alone = Comparison(self.model, CompareOptions(method=self.method, all=True))
        self._sample = Sample(self._alone) if own_axes(self.model) else None

    def add(self, calls: Calls) -> None:
        self.counts.add(calls)
        if not calls.spans:
            self.answers.add(calls.ids, calls.classes)
        refused, scored = calls.notes != NO_NOTE, (calls.nearest >= 0) & ~np.isnan(calls.confidence)
        np.add.at(self.notes, calls.notes[refused], calls.copies[refused])
        bins = np.minimum(calls.confidence[scored] * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1)
        cells = refused[scored].astype(np.int64), bins.astype(np.int64)
        np.add.at(self.confidence, cells, calls.copies[scored])
        if self._sample and calls.batches:
            self._sample.add(Votes(self._job.records(calls.batches[0]), calls.nearest[None], []))

    def headline(self) -> str:
        total, refused = int(self.counts.records.sum()), self.counts.records[-1]
        return f"{self.method} classified {total - refused:,} of {counted(total, 'record')}"

    def usual_panels(self) -> list[str]:
        return ["data" if self._sample else "classes"]

    def panels(self, label: Label) -> dict[str, Panel]:
        panels = {}
        if self._sample:
            scatter = Scatter(self._alone, self._sample.drawn(0), label)
            panels["data"] = Panel("Training and new records", scatter.whole)
        panels["classes"] = Panel("Classes", partial(self._classes, label))
        if self.model.ranks:
            panels["ranks"] = Panel("Depth of the calls", self._ranks)
        classified, refused = self.confidence
        histogram = partial(charts.confidence_histogram, classified=classified, refused=refused)
        return panels | {"confidence": Panel("Confidence", histogram)}

    def _listed(self, most: int) -> Ints:
        """Of many classes, those that occur, from the largest down."""
        records = self.counts.records[:-1]
        if len(records) <= _DRAWN_CLASSES and not self.model.ranks:
            return np.arange(len(records))
        return np.argsort(-records, stable=True)[: min(most, np.count_nonzero(records))]

    def _classes(self, label: Label, axes: Axes) -> str:
        records, shown = self.counts.records[:-1], self._listed(_DRAWN_CLASSES)
        taxonomy, counts = self.model.taxonomy, records[shown].tolist()
        names = [label(leaf(taxonomy.names[taxon], self.model)) for taxon in shown]
        if len(depths := taxonomy.depths[shown]) and np.ptp(depths):
            names = [f"{name} ({taxonomy.ranks[d]})" for name, d in zip(names, depths, strict=True)]
        if rest := int(records.sum()) - sum(counts):
            names.append(counted(int(np.count_nonzero(records)) - len(shown), "other class"))
            counts.append(rest)
        counts.append(int(self.counts.records[-1]))
        charts.shares(axes, [*names, UNCLASSIFIED], counts, len(shown))
        return "The records given to each class."

    def _ranks(self, axes: Axes) -> str:
        ranks, records = self.model.ranks, self.counts.records
        counts = np.bincount(self.model.taxonomy.depths, records[:-1], len(ranks)).astype(np.int64)
        charts.shares(axes, [*ranks, UNCLASSIFIED], [*counts.tolist(), records[-1]], len(ranks))
        return "The deepest rank that could be claimed for each record."

    def tables(self) -> list[Table]:
        names, records, bases = self.counts.names, self.counts.records, self.counts.bases
        header = ["class", "records", "share", "bases"][: 4 if bases.any() else 3]
        classes = [
            [names[i], records[i], share(records[i], records.sum()), bases[i]][: len(header)]
            for i in [*self._listed(MOST_ROWS - 1), -1]
        ]
        present = int(np.count_nonzero(records[:-1])) + 1
        notes = [row for row in zip(NOTES, self.notes, strict=True) if row[1]]
        return [
            Table("Classes", header, classes, present, _LINEAGE_LETTERS),
            Table("Why records are unclassified", ["note", "records"], notes),
            answer_table({self.method: self.answers}),
        ]


class CompareView(Panelled):
    def __init__(self, comparison: Comparison) -> None:
        self.model, self.comparison = comparison.model, comparison
        self.counts, self.sample = VoteCounts(comparison), Sample(comparison)
        self.answers = {method: AnswerLists(self.counts.names) for method in comparison.methods}

    def add(self, votes: Votes) -> None:
        self.counts.add(votes)
        self.sample.add(votes)
        for answers, nearest in zip(self.answers.values(), votes.nearest, strict=True):
            answers.add(votes.records.ids, nearest)

    def headline(self) -> str:
        counts = self.counts
        return f"The methods disagree on {counts.disputed:,} of {counted(counts.records, 'record')}"

    def usual_panels(self) -> list[str]:
        return ["data"]

    def panels(self, label: Label) -> dict[str, Panel]:
        rows = self.sample.drawn(NAMED)
        scatter = Scatter(self.comparison, rows, label)
        margins = Margins(self.comparison, rows, label)
        panels = {"data": Panel("Training and compared records", partial(self._whole, scatter))}
        if scatter.needs_close_up:
            panels["close-up"] = Panel("Close-up of the disputed records", scatter.close_up)
        if len(rows) > len(scatter.disputed[:NAMED]):
            panels["margins"] = Panel("Margins", margins.of_all)
        if len(scatter.disputed):
            panels["disputes"] = Panel("Disputes", margins.of_disputed)
        return panels

    def _whole(self, scatter: Scatter, axes: Axes) -> str:
        caption, total = scatter.whole(axes), self.counts.records
        if len(scatter.rows) == total:
            return caption
        which = "a random sample and those named" if total > DRAWN else "the rest have no data"
        return f"{caption} {len(scatter.rows):,} of {counted(total, 'record')} are drawn: {which}."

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
            answer_table(self.answers),
        ]


class EvaluateView(Panelled):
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

    def usual_panels(self) -> list[str]:
        first = "ranks" if self.evaluation.by_rank else "confusion"
        return [first, "roc", "precision-recall"]

    def panels(self, label: Label) -> dict[str, Panel]:
        found, bins = self.evaluation, self.evaluation.by_confidence
        panels = {"confusion": Panel("Confusion matrix", partial(self._confusion, label))}
        if found.by_rank:
            panels["ranks"] = Panel(
                "By rank", partial(charts.by_rank, ranks=found.by_rank.as_json())
            )
        if curves := [(self._short(i, label), curve) for i, curve in found.curves.items()]:
            panels["roc"] = Panel("ROC curve", partial(charts.roc, curves=curves))
            panels["precision-recall"] = Panel(
                "Precision-recall curve", partial(charts.precision_recall, curves=curves)
            )
        total = self.agreement.records
        coverage = partial(charts.accuracy_by_coverage, by_confidence=bins, total=total)
        return panels | {
            "calibration": Panel("Calibration", partial(charts.calibration, by_confidence=bins)),
            "coverage": Panel("Accuracy against coverage", coverage),
        }

    def _short(self, code: int, label: Label) -> str:
        return label(leaf(self._names[code], self.model))

    def _confusion(self, label: Label, axes: Axes) -> str:
        shown, found = self._shown(_DRAWN_CLASSES), self.evaluation
        places = {code: place for place, code in enumerate(shown)} | {-1: len(shown) + 1}
        matrix = np.zeros((len(shown) + 2,) * 2, np.int64)
        for cell, count in found.confusion.items():
            if any(code in shown for code in cell):
                matrix[tuple(places.get(code, len(shown)) for code in cell)] += count
        names = np.array([*(self._short(i, label) for i in shown), "other classes", "no data"])
        is_class = np.arange(len(names)) < len(shown)
        can_be_called = np.array([*(i < len(self.model.classes) for i in shown), False, False])
        down, across = is_class | matrix.any(axis=1), can_be_called | matrix.any(axis=0)
        charts.confusion_matrix(
            axes, names[down].tolist(), names[across].tolist(), matrix[down][:, across]
        )
        is_part = matrix.sum() < self.agreement.records or down[-2] or across[-2]
        which = f", for the {len(shown)} classes in the most mistakes" if is_part else ""
        return (
            f"Records by label and nearest class{which}, whether refused or not; the shade is the "
            "share of the row."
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
            *self._areas(),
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
            *self._rank_tables(),
        ]

    def _areas(self) -> list[list[str]]:
        areas = [(curve.auroc, curve.auprc) for curve in self.evaluation.curves.values()]
        means = np.mean(areas, axis=0) if areas else ()
        return [
            [name, f"{mean:.4f}"] for name, mean in zip(["AUROC", "AUPRC"], means, strict=False)
        ]

    def _rank_tables(self) -> list[Table]:
        if not self.evaluation.by_rank:
            return []
        keys = {"found": "found", "wrong": "calls wrong", "novel_called": "new taxa called"}
        rows = [
            [
                rank,
                row["records"],
                row["known"],
                *(share(row[k] or 0, row[k] is not None) for k in keys),
            ]
            for rank, row in self.evaluation.by_rank.as_json().items()
        ]
        return [Table("By rank", ["rank", "records", "of known taxa", *keys.values()], rows)]
