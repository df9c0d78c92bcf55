"""Score a model on labelled records."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.formats.batch import Batch
from dnaclass.formats.reader import read
from dnaclass.formats.stream import Source
from dnaclass.jobs.classify import NO_NOTE, Calls, Classification, Job, run_jobs
from dnaclass.labels.labeller import Labeller
from dnaclass.model.fitted import FittedModel
from dnaclass.numerics.metrics import Agreement
from dnaclass.runtime.arrays import Ints, row_slices
from dnaclass.settings import UNCLASSIFIED, EvaluateOptions

log = logging.getLogger("dnaclass")

CONFIDENCE_BINS = 100
_CALIBRATION_BINS = 10


class Evaluation:
    """Counts that grow batch by batch. `names` are the model's classes, then labels it lacks."""

    def __init__(self, model: FittedModel, method: str) -> None:
        self.model, self.method = model, method
        self.names = list(model.classes)
        self.confusion: Counter[tuple[int, int]] = Counter()  # by label and nearest; -1 is no data
        self.unclassified = 0
        # For each bin of confidence: records, those right, and the sum of their confidence.
        self.by_confidence = np.zeros((3, CONFIDENCE_BINS))

    def add(self, labels: Ints, calls: Calls) -> None:
        stride = len(self.model.classes) + 1
        cells, counts = np.unique(labels * stride + calls.nearest + 1, return_counts=True)
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            self.confusion[cell // stride, cell % stride - 1] += count
        self.unclassified += int(np.count_nonzero(calls.notes != NO_NOTE))
        scored = calls.nearest >= 0
        confidence, right = calls.confidence[scored], (labels == calls.nearest)[scored]
        bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(np.int64)
        self.by_confidence += [
            np.bincount(bins, w, CONFIDENCE_BINS) for w in (None, right, confidence)
        ]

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
        """The mean gap between confidence and accuracy, over ten bins of confidence."""
        records, right, claimed = self.by_confidence.reshape(3, _CALIBRATION_BINS, -1).sum(axis=2)
        return float(np.abs(right - claimed).sum() / max(1, records.sum()))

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
            "baseline": agreement.baseline,
            "unclassified": self.unclassified / agreement.records,
            "calibration_error": self.calibration_error,
            "unseen_labels": dict(
                zip(self.names[unseen], agreement.actual[unseen].tolist(), strict=True)
            ),
            "classes": {
                name: {"records": int(size), "precision": _or_none(p), "recall": _or_none(r)}
                for name, size, p, r in by_class
            },
            "confusion": confusion,
        }


def _or_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def evaluate(model: FittedModel, sources: Sequence[Source], options: EvaluateOptions) -> Evaluation:
    """Labels are cut at the rank, and sought in the column, that training used."""
    classification = Classification(model, options.classifying())
    evaluation = Evaluation(model, options.method or model.primary)
    trained = model.provenance.options
    labelling = replace(options, rank=options.rank or int(trained.get("rank", 0)) or None)
    labeller = Labeller(sources, labelling, "evaluate", trained.get("label_column", "class"))
    index_of = {name: index for index, name in enumerate(model.classes)}

    def judge(batch: Batch, labels: Ints) -> tuple[Ints, Calls]:
        return labels, classification.of_records(classification.records(batch))

    def jobs() -> Iterator[Job[tuple[Ints, Calls]]]:
        for source in sources:
            for batch in read(source):
                ids = batch.identifiers(classification.id_column(batch))
                codes = labeller.label(source, batch, ids, np.ones(len(batch), np.bool_))
                labeller.refuse_unlabelled(batch, ids, codes)
                known = [index_of.setdefault(name, len(index_of)) for name in labeller.names]
                batch, labels = batch[codes >= 0], np.array(known, np.int64)[codes[codes >= 0]]
                for rows in row_slices(len(batch), classification.width):
                    yield partial(judge, batch[rows], labels[rows]), batch.held_bytes

    for labels, calls in run_jobs(jobs(), options.threads):
        evaluation.add(labels, calls)
    labeller.finish()
    if not evaluation.confusion:
        raise DnaclassError(f"{some(s.name for s in sources)}: there are no labelled records.")
    evaluation.names = list(index_of)
    log.info("Labels from %s.", labeller.reading)
    for note in labeller.notes:
        log.warning(note)
    if unseen := evaluation.names[len(model.classes) :]:
        labels_text = counted(len(unseen), "label")
        log.warning("The model has never seen %s, counted as wrong: %s.", labels_text, some(unseen))
    return evaluation
