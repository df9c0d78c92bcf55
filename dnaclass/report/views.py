"""What each command shows: a headline, a figure with its caption, and tables."""

from collections import Counter
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from dnaclass.errors import counted
from dnaclass.io.paragraphs import Table
from dnaclass.jobs.calls import NO_NOTE, NOTES, Calls
from dnaclass.jobs.classify import Classification
from dnaclass.jobs.compare import Comparison, VoteCounts, Votes
from dnaclass.jobs.evaluate import Evaluation, measure_tables
from dnaclass.jobs.summaries import AnswerLists, ClassCounts
from dnaclass.model.fitted import FittedModel
from dnaclass.report import charts
from dnaclass.report.charts import share
from dnaclass.report.margins import DRAWN, Sample, draw_margins
from dnaclass.report.output import MOST_ROWS
from dnaclass.report.scatter import NAMED, Scatter, own_axes
from dnaclass.report.style import Label, Panel, Panelled, leaf
from dnaclass.runtime.arrays import Ints
from dnaclass.settings import UNCLASSIFIED, CompareOptions

_DRAWN_CLASSES = 15
_CONFIDENCE_BINS = 50
_LINEAGE_LETTERS, _LIST_LETTERS = 240, 4000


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
        self.usual_panels = ["data" if self._sample else "classes"]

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

    def panels(self, label: Label) -> dict[str, Panel]:
        panels: dict[str, Panel] = {}
        if self._sample:
            scatter = Scatter(self._alone, self._sample.drawn(0), label)
            panels["data"] = ("Training and new records", scatter.whole)
        panels["classes"] = ("Classes", partial(self._classes, label))
        if self.model.ranks:
            panels["ranks"] = ("Depth of the calls", self._ranks)
        classified, refused = self.confidence
        histogram = partial(charts.confidence_histogram, classified=classified, refused=refused)
        return panels | {"confidence": ("Confidence", histogram)}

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
            Table(header, classes, "Classes", present, _LINEAGE_LETTERS),
            Table(["note", "records"], notes, "Why records are unclassified"),
            _answer_table({self.method: self.answers}),
        ]


class CompareView(Panelled):
    usual_panels = ("data", "disputes")

    def __init__(self, comparison: Comparison) -> None:
        self.model, self.comparison = comparison.model, comparison
        self.counts, self.sample = VoteCounts(comparison), Sample(comparison)

    def add(self, votes: Votes) -> None:
        self.counts.add(votes)
        self.sample.add(votes)

    def headline(self) -> str:
        counts = self.counts
        return f"The methods disagree on {counts.disputed:,} of {counted(counts.records, 'record')}"

    def panels(self, label: Label) -> dict[str, Panel]:
        rows = self.sample.drawn(NAMED)
        scatter = Scatter(self.comparison, rows, label)
        margins, named = partial(draw_margins, self.comparison), scatter.named[:NAMED]
        whole = partial(self._whole, scatter)
        panels: dict[str, Panel] = {"data": ("Training and compared records", whole)}
        if scatter.needs_close_up:
            panels["close-up"] = ("Close-up of the disputed records", scatter.close_up)
        if len(rows) > len(named):
            ranked = rows[np.argsort(rows["margins"].mean(axis=1), stable=True)]
            panels["margins"] = ("Margins", partial(margins, ranked, label, "the records, sorted"))
        if len(named):
            which = f"the {'first ' * (self.counts.disputed > len(named))}disputed records"
            panels["disputes"] = ("Disputed records", partial(margins, named, label, which))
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
        classes = [[names[i], *counts.counts[:, i]] for i in _largest(counts.counts.sum(axis=0))]
        pairs = [[*pair, n, share(n, counts.records)] for pair, n in counts.agreements.items()]
        disputed = [
            [row["id"], *(names[call] for call in row["nearest"])] for row in rows[rows["listed"]]
        ]
        return [
            Table(["class", *methods], classes, "Records in each class", len(names)),
            Table(["method", "and method", "records", "share"], pairs, "Agreement"),
            Table(["id", *methods], disputed, "Disputed records", counts.disputed),
            _answer_table(counts.answers),
        ]


class InspectView(CompareView):
    """The training records alone."""

    def __init__(self, model: FittedModel) -> None:
        super().__init__(Comparison(model, CompareOptions(all=True)))

    def headline(self) -> str:
        return f"Discriminant analysis of {counted(sum(self.model.sizes), 'record')}"

    def tables(self) -> list[Table]:
        return []


class EvaluateView(Panelled):
    def __init__(self, evaluation: Evaluation) -> None:
        self.model, self.evaluation = evaluation.model, evaluation
        self.agreement = evaluation.agreement
        self._names = [*evaluation.names, "no data"]
        first = "ranks" if evaluation.by_rank else "confusion"
        self.usual_panels = [first, "roc", "precision-recall"]

    def headline(self) -> str:
        found = self.agreement
        records = counted(found.records, "record")
        return f"{self.evaluation.method} is right on {found.right.sum():,} of {records}"

    def _shown(self, most: int) -> list[int]:
        """The classes that occur or, if they are many, those in the most mistakes."""
        found = self.agreement
        involved = found.actual + found.predicted
        present = np.flatnonzero(involved)
        return present[_largest((involved - 2 * found.right)[present], most)].tolist()  # type: ignore[no-any-return]

    def panels(self, label: Label) -> dict[str, Panel]:
        found, bins = self.evaluation, self.evaluation.by_confidence
        panels: dict[str, Panel] = {
            "confusion": ("Confusion matrix", partial(self._confusion, label))
        }
        if found.by_rank:
            panels["ranks"] = ("By rank", partial(charts.by_rank, ranks=found.by_rank.as_json()))
        if curves := [(self._short(i, label), curve) for i, curve in found.curves.items()]:
            panels["roc"] = ("ROC curve", partial(charts.roc, curves=curves))
            panels["precision-recall"] = (
                "Precision-recall curve",
                partial(charts.precision_recall, curves=curves),
            )
        total = self.agreement.records
        coverage = partial(charts.accuracy_by_coverage, by_confidence=bins, total=total)
        return panels | {
            "calibration": ("Calibration", partial(charts.calibration, by_confidence=bins)),
            "coverage": ("Accuracy against coverage", coverage),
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
        actual, predicted, right = found.actual, found.predicted, found.right
        classes = [
            [names[i], actual[i], share(right[i], predicted[i]), share(right[i], actual[i])]
            for i in self._shown(MOST_ROWS)
        ]
        wrong = Counter({(a, b): n for (a, b), n in sorted(evaluation.confusion.items()) if a != b})
        mistakes = [[names[a], names[b], n] for (a, b), n in wrong.most_common(MOST_ROWS)]
        present = int(np.count_nonzero(actual + predicted))
        return [
            *measure_tables(evaluation.as_json()),
            Table(["class", "records", "precision", "recall"], classes, "Classes", present),
            Table(["label", "taken for", "records"], mistakes, "Commonest mistakes", len(wrong)),
        ]


def _largest(counts: Ints, most: int = MOST_ROWS) -> Ints:
    """All the positions in order if they are few, else those of the largest counts."""
    return (
        np.arange(len(counts)) if len(counts) <= most else np.argsort(-counts, stable=True)[:most]
    )


def _answer_table(answers: dict[str, AnswerLists]) -> Table:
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
    return Table(header, [row[first:] for row in rows], "The answers", most_letters=_LIST_LETTERS)
