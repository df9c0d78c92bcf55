"""Score a model on labelled records; lineages at each rank, as Edgar 2018 (TAXXI) does."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.io import bases
from dnaclass.io.batch import Batch
from dnaclass.io.paragraphs import Table, percent
from dnaclass.io.reader import read
from dnaclass.io.stream import Source
from dnaclass.jobs.calls import NO_NOTE, Calls
from dnaclass.jobs.classify import Classification, Job, run_jobs
from dnaclass.labels.labeller import Labeller
from dnaclass.learning.near_copies import copies_among
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import Flags, Floats, Ints, row_slices, scrambled
from dnaclass.runtime.lazy import lazy
from dnaclass.settings import UNCLASSIFIED, EvaluateOptions
from dnaclass.stats.metrics import Agreement, Curve, calibration_error, confidence_bins
from dnaclass.taxonomy.tree import NO_TAXON, Taxonomy

NOVEL = -2  # a taxon that the model lacks


def true_taxa(lineages: Sequence[str], taxonomy: Taxonomy) -> Ints:
    """Shape (lineages, ranks): the model's number for each ancestor, NOVEL or NO_TAXON."""
    taxa = np.full((len(lineages), len(taxonomy.ranks)), NO_TAXON)
    for row, lineage in zip(taxa, lineages, strict=True):
        names = lineage.split(";")[: len(row)]
        for depth in (depth for depth, name in enumerate(names) if name):
            row[depth] = taxonomy.numbers.get(";".join(names[: depth + 1]), NOVEL)
    return taxa


class RankCounts:
    def __init__(self, taxonomy: Taxonomy) -> None:
        self._taxonomy = taxonomy
        self._counts = np.zeros((6, len(taxonomy.ranks)), np.int64)
        self._by_confidence = [
            confidence_bins(np.empty(0), np.empty(0, np.bool_)) for _ in taxonomy.ranks
        ]

    def add(self, truth: Ints, calls: Calls) -> None:
        taxonomy, by_rank = self._taxonomy, calls.predictions.by_rank
        assert by_rank is not None
        nearest = np.where(calls.nearest[:, None] >= 0, taxonomy.ancestors[calls.nearest], NO_TAXON)
        depths = np.where(calls.notes == NO_NOTE, taxonomy.depths[calls.taxa], -1)
        is_named, is_known = truth != NO_TAXON, truth >= 0
        is_judged = is_named & (nearest != NO_TAXON)
        is_called = is_judged & (np.arange(truth.shape[1]) <= depths[:, None])
        is_right = is_known & (nearest == truth)
        kinds = is_named, is_known, is_called, is_called & is_right, is_called & ~is_known, is_right
        self._counts += [kind.sum(axis=0) for kind in kinds]
        for depth, bins in enumerate(self._by_confidence):
            rows = is_judged[:, depth] & np.isfinite(by_rank[:, depth])
            bins += confidence_bins(by_rank[rows, depth], is_right[rows, depth])

    def as_json(self) -> dict[str, dict[str, Any]]:
        def share(part: int, whole: int) -> float | None:
            return part / whole if whole else None

        found = {}
        for rank, counts, bins in zip(
            self._taxonomy.ranks, self._counts.T.tolist(), self._by_confidence, strict=True
        ):
            records, known, called, right, novel_called, nearest_right = counts
            found[rank] = {
                "records": records,
                "known": known,
                "nearest_accuracy": share(nearest_right, known),
                "found": share(right, known),
                "acc": share(right, known + novel_called),
                "wrong": share(called - right, called),
                "novel_called": share(novel_called, records - known),
                "calibration_error": calibration_error(bins),
            }
        return found


log = logging.getLogger("dnaclass")

_RANKED_CELLS = 4_000_000  # the most probabilities that are kept for the curves


@dataclass
class Judged:
    labels: Ints
    calls: Calls
    copies: tuple[Flags, Flags]  # of training records: exact, and exact or near
    # Of the records that may join the curves: a random number, the label and the probabilities.
    ranked: tuple[Ints, Ints, Floats]


class Evaluation:
    """Counts that grow batch by batch. `names` are the model's classes, then labels it lacks."""

    def __init__(self, model: FittedModel, method: str, positive: str | None = None) -> None:
        self.model, self.method, self.positive = model, method, model.positive(positive)
        self.names = list(model.classes)
        self.confusion: Counter[tuple[int, int]] = Counter()  # by label and nearest; -1 is no data
        self.unclassified = 0
        self.trained_on = 0
        self._fresh = np.zeros(2, np.int64)  # wrong and right, of those that are no near copies
        self.by_confidence = confidence_bins(np.empty(0), np.empty(0, np.bool_))
        self.by_rank = RankCounts(model.taxonomy) if model.ranks else None
        self.chance = 2**63 - 1  # that a record is kept for the curves; it halves as they fill up
        self._ranked: list[tuple[Ints, Ints, Floats]] = []

    def add(self, judged: Judged) -> None:
        labels, calls = judged.labels, judged.calls
        self.trained_on += int(judged.copies[0].sum())
        self._fresh += np.bincount((labels == calls.nearest)[~judged.copies[1]], minlength=2)
        self._keep_ranked(judged.ranked)
        stride = len(self.model.classes) + 1
        cells, counts = np.unique(labels * stride + calls.nearest + 1, return_counts=True)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            self.confusion[cell // stride, cell % stride - 1] += count
        self.unclassified += int(np.count_nonzero(calls.notes != NO_NOTE))
        scored = calls.nearest >= 0
        is_right = labels == calls.nearest
        self.by_confidence += confidence_bins(
            calls.predictions.confidence[scored], is_right[scored]
        )

    def _keep_ranked(self, part: tuple[Ints, Ints, Floats]) -> None:
        def thinned(chances: Ints, labels: Ints, numbers: Floats) -> tuple[Ints, Ints, Floats]:
            kept = chances <= self.chance
            return chances[kept], labels[kept], numbers[kept]

        self._ranked.append(thinned(*part))
        while sum(numbers.size for _, _, numbers in self._ranked) > _RANKED_CELLS:
            self.chance //= 2
            self._ranked = [thinned(*each) for each in self._ranked]

    @lazy
    def curves(self) -> dict[int, Curve]:
        """Of each class that occurs against the rest or, with two classes, of the positive one."""
        _, labels, probabilities = map(np.concatenate, zip(*self._ranked, strict=True))
        sizes = np.bincount(labels, minlength=len(self.model.classes))[: len(self.model.classes)]
        wanted = [self.positive] if len(sizes) == 2 else range(len(sizes))
        present = [c for c in wanted if 0 < sizes[c] < len(labels)]
        return {c: Curve.of(np.nan_to_num(probabilities[:, c]), labels == c) for c in present}

    @property
    def agreement(self) -> Agreement:
        actual, predicted, right = np.zeros((3, len(self.names)), np.int64)
        for (label, nearest), count in self.confusion.items():
            actual[label] += count
            predicted[nearest] += count * (nearest >= 0)
            right[label] += count * (label == nearest)
        return Agreement(actual, predicted, right)

    def as_json(self) -> dict[str, Any]:
        agreement, names = self.agreement, [*self.names, UNCLASSIFIED]
        confusion: dict[str, dict[str, int]] = {}
        for (label, nearest), count in sorted(self.confusion.items()):
            confusion.setdefault(names[label], {})[names[nearest]] = count
        by_class = zip(
            self.names, agreement.actual, agreement.precision, agreement.recall, strict=True
        )
        unseen = slice(len(self.model.classes), None)
        return {
            "method": self.method,
            "records": agreement.records,
            "accuracy": agreement.accuracy,
            "accuracy_interval": agreement.accuracy_interval,
            "balanced_accuracy": agreement.balanced_accuracy,
            "mcc": agreement.mcc,
            "macro_f1": agreement.macro_f1,
            "positive": names[self.positive] if len(self.model.classes) == 2 else None,
            "auroc": _mean([curve.auroc for curve in self.curves.values()]),
            "auprc": _mean([curve.auprc for curve in self.curves.values()]),
            "baseline": agreement.baseline,
            "unclassified": self.unclassified / agreement.records,
            "calibration_error": calibration_error(self.by_confidence),
            "trained_on": self.trained_on,
            "near_copies": agreement.records - (fresh := int(self._fresh.sum())),
            "accuracy_without_copies": int(self._fresh[1]) / fresh if fresh else None,
            "ranks": self.by_rank.as_json() if self.by_rank else {},
            "unseen_labels": dict(
                zip(self.names[unseen], agreement.actual[unseen].tolist(), strict=True)
            ),
            "classes": {
                name: {"records": int(size), "precision": _or_none(p), "recall": _or_none(r)}
                for name, size, p, r in by_class
            },
            "confusion": confusion,
        }


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def evaluate(model: FittedModel, sources: Sequence[Source], options: EvaluateOptions) -> Evaluation:
    """Labels are cut at the rank, and sought in the column, that training used."""
    classification = Classification(model, options.classifying())
    evaluation = Evaluation(model, classification.method, options.positive)
    trained = model.provenance.options
    labelling = replace(options, rank=options.rank or trained.get("rank"))
    labeller = Labeller(
        sources, labelling, "evaluate", trained.get("label_column", "class"), model=model.taxonomy
    )
    index_of = {name: index for index, name in enumerate(model.classes)}

    truth = np.empty((0, len(model.ranks)), np.int64)  # the taxa of each label

    def judge(batch: Batch, labels: Ints, first: int) -> Judged:
        records = classification.records(batch)
        calls = classification.of_records(records)
        chances = scrambled(first + np.arange(len(records)))
        rows = np.flatnonzero(chances <= evaluation.chance)
        ranked = chances[rows], labels[rows], calls.predictions.probabilities(rows)
        if records.sequences is not None:
            records.sequences = bases.ungapped(records.sequences)
        return Judged(labels, calls, copies_among(records, model.fingerprints, model.words), ranked)

    def jobs() -> Iterator[Job[Judged]]:
        first = 0
        for source in sources:
            for batch in read(source, needed=True):
                ids = batch.identifiers(classification.id_column(batch))
                codes = labeller.label(source, batch, ids, np.ones(len(batch), np.bool_))
                labeller.refuse_unlabelled(batch, ids, codes)
                known = [index_of.setdefault(name, len(index_of)) for name in labeller.names]
                batch, labels = batch[codes >= 0], np.array(known, np.int64)[codes[codes >= 0]]
                # Ever fewer records need a probability for every class.
                width = classification.width + int(len(model.classes) * evaluation.chance / 2**63)
                for rows in row_slices(len(batch), width):
                    yield (
                        partial(judge, batch[rows], labels[rows], first + rows.start),
                        batch.held_bytes,
                    )
                first += len(batch)

    for judged in run_jobs(jobs(), options.threads):
        evaluation.add(judged)
        if evaluation.by_rank:
            truth = np.vstack([truth, true_taxa(list(index_of)[len(truth) :], model.taxonomy)])
            evaluation.by_rank.add(truth[judged.labels], judged.calls)
    labeller.finish()
    if not evaluation.confusion:
        raise DnaclassError(f"{some(s.name for s in sources)}: there are no labelled records.")
    evaluation.names = list(index_of)
    log.info("Labels from %s.", labeller.reading)
    for remark in labeller.remarks:
        log.info(remark)
    for note in labeller.notes:
        log.warning(note)
    if evaluation.trained_on:
        log.warning(
            f"The model was trained on at least {evaluation.trained_on:,} of these "
            f"{counted(evaluation.agreement.records, 'record')}, so the figures flatter it."
        )
    if unseen := evaluation.names[len(model.classes) :]:
        unseen = [name.rpartition(";")[2] for name in unseen] if model.ranks else unseen
        labels_text = counted(len(unseen), "label")
        log.warning("The model has never seen %s, counted as wrong: %s.", labels_text, some(unseen))
    return evaluation


_BY_RANK = {
    "nearest_accuracy": "nearest right",
    "found": "found",
    "acc": "Acc",
    "wrong": "wrong calls",
    "novel_called": "novel called",
}


def measure_tables(found: dict[str, Any]) -> Iterator[Table]:
    """Of an evaluation's JSON, for the terminal and the page."""
    low, high = map(percent, found["accuracy_interval"])
    measures = [
        ["records", f"{found['records']:,}"],
        ["accuracy", f"{percent(found['accuracy'])} (95% interval {low} to {high})"],
        ["majority baseline", percent(found["baseline"])],
        ["balanced accuracy", percent(found["balanced_accuracy"])],
        ["MCC", f"{found['mcc']:.4f}"],
        ["macro-F1", f"{found['macro_f1']:.4f}"],
        *[["positive class", found["positive"]]] * bool(found["positive"]),
        *([name.upper(), f"{found[name]:.4f}"] for name in ("auroc", "auprc") if found[name]),
        ["unclassified", percent(found["unclassified"])],
        ["calibration error", f"{found['calibration_error']:.4f}"],
    ]
    if copies := found["near_copies"]:
        measures.append(["near copies of training records", f"{copies:,}"])
        measures.append(["accuracy without them", percent(found["accuracy_without_copies"])])
    yield Table(["measure", found["method"]], measures, "Measures")
    if found["ranks"]:
        rows = [
            [
                rank,
                f"{each['records']:,}",
                f"{each['known']:,}",
                *(percent(each[key]) for key in _BY_RANK),
            ]
            for rank, each in found["ranks"].items()
        ]
        yield Table(["rank", "records", "known", *_BY_RANK.values()], rows, "By rank")
