"""Score a model on labelled records."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.features.records import Records, fingerprints_of
from dnaclass.formats import bases
from dnaclass.formats.batch import Batch
from dnaclass.formats.reader import read
from dnaclass.formats.stream import Source
from dnaclass.jobs.by_rank import RankCounts, true_taxa
from dnaclass.jobs.calls import NO_NOTE, Calls
from dnaclass.jobs.classify import Classification
from dnaclass.jobs.work import Job, run_jobs
from dnaclass.labels.labeller import Labeller
from dnaclass.model.classifier import Wanted
from dnaclass.model.fitted import FittedModel
from dnaclass.numerics.curves import Curve
from dnaclass.numerics.metrics import Agreement, calibration_error, confidence_bins
from dnaclass.runtime.arrays import Floats, Ints, row_slices, scrambled
from dnaclass.runtime.lazy import lazy
from dnaclass.settings import UNCLASSIFIED, EvaluateOptions

log = logging.getLogger("dnaclass")

_RANKED_CELLS = 4_000_000  # the most probabilities that are kept for the curves


@dataclass
class Judged:
    labels: Ints
    calls: Calls
    trained_on: int  # how many of the records
    # Of the records that may join the curves: a random number, the label and the probabilities.
    ranked: tuple[Ints, Ints, Floats]


class Evaluation:
    """Counts that grow batch by batch. `names` are the model's classes, then labels it lacks."""

    def __init__(self, model: FittedModel, method: str) -> None:
        self.model, self.method = model, method
        self.names = list(model.classes)
        self.confusion: Counter[tuple[int, int]] = Counter()  # by label and nearest; -1 is no data
        self.unclassified = 0
        self.trained_on = 0
        self.by_confidence = confidence_bins(np.empty(0), np.empty(0, np.bool_))
        self.by_rank = RankCounts(model.taxonomy) if model.ranks else None
        self.chance = 2**63 - 1  # that a record is kept for the curves; it halves as they fill up
        self._ranked: list[tuple[Ints, Ints, Floats]] = []

    def add(self, judged: Judged) -> None:
        labels, calls = judged.labels, judged.calls
        self.trained_on += judged.trained_on
        self._keep_ranked(judged.ranked)
        stride = len(self.model.classes) + 1
        cells, counts = np.unique(labels * stride + calls.nearest + 1, return_counts=True)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            self.confusion[cell // stride, cell % stride - 1] += count
        self.unclassified += int(np.count_nonzero(calls.notes != NO_NOTE))
        scored = calls.nearest >= 0
        is_right = labels == calls.nearest
        self.by_confidence += confidence_bins(calls.verdicts.confidence[scored], is_right[scored])

    def _keep_ranked(self, part: tuple[Ints, Ints, Floats]) -> None:
        def thinned(chances: Ints, labels: Ints, numbers: Floats) -> tuple[Ints, Ints, Floats]:
            kept = chances <= self.chance
            return chances[kept], labels[kept], numbers[kept]

        self._ranked.append(thinned(*part))
        while sum(numbers.size for _, _, numbers in self._ranked) > _RANKED_CELLS:
            self.chance //= 2
            self._ranked = [thinned(*each) for each in self._ranked]

    @lazy
    def _curves(self) -> dict[int, Curve]:
        _, labels, probabilities = map(np.concatenate, zip(*self._ranked, strict=True))
        sizes = np.bincount(labels, minlength=len(self.model.classes))[: len(self.model.classes)]
        present = np.flatnonzero((sizes > 0) & (sizes < len(labels))).tolist()
        if len(sizes) == 2 and sizes.sum() == len(labels):
            present = present[1:]  # the second class is the positive one, as 1 is beside 0
        return {c: Curve.of(np.nan_to_num(probabilities[:, c]), labels == c) for c in present}

    def curves(self) -> dict[int, Curve]:
        """Of each class that occurs against the rest or, with two classes, of the second."""
        return self._curves

    @property
    def agreement(self) -> Agreement:
        actual, predicted, right = np.zeros((3, len(self.names)), np.int64)
        for (label, nearest), count in self.confusion.items():
            actual[label] += count
            predicted[nearest] += count * (nearest >= 0)
            right[label] += count * (label == nearest)
        return Agreement(actual, predicted, right)

    @property
    def calibration_error(self) -> float:
        return calibration_error(self.by_confidence)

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
            "auroc": _mean([curve.auroc for curve in self.curves().values()]),
            "auprc": _mean([curve.auprc for curve in self.curves().values()]),
            "baseline": agreement.baseline,
            "unclassified": self.unclassified / agreement.records,
            "calibration_error": self.calibration_error,
            "trained_on": self.trained_on,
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
    evaluation = Evaluation(model, classification.options.method or model.primary)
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
        probabilities = np.empty((len(rows), len(model.classes)))
        for part in row_slices(len(rows), len(model.classes)):
            verdicts = classification.classifier.judge(
                records[rows[part]], Wanted(probabilities=True)
            )
            probabilities[part] = verdicts.probabilities
        ranked = chances[rows], labels[rows], probabilities
        return Judged(labels, calls, _count_trained_on(model, records), ranked)

    def jobs() -> Iterator[Job[Judged]]:
        first = 0
        for source in sources:
            for batch in read(source, needed=True):
                ids = batch.identifiers(classification.id_column(batch))
                codes = labeller.label(source, batch, ids, np.ones(len(batch), np.bool_))
                labeller.refuse_unlabelled(batch, ids, codes)
                known = [index_of.setdefault(name, len(index_of)) for name in labeller.names]
                batch, labels = batch[codes >= 0], np.array(known, np.int64)[codes[codes >= 0]]
                for rows in row_slices(len(batch), classification.width):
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


def _count_trained_on(model: FittedModel, records: Records) -> int:
    if not len(model.fingerprints):
        return 0
    if records.sequences is not None:
        records.sequences = bases.squeezed(records.sequences)
    found = np.sort(fingerprints_of(records))
    return int(
        np.sum(
            model.fingerprints.take(model.fingerprints.searchsorted(found), mode="clip") == found
        )
    )
