"""The one held-out loop, the views that it scores, and what is drawn from their costs."""

from collections.abc import Sequence
from dataclasses import field, replace

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.io.texts import Texts
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import Examples, View
from dnaclass.learning.facts import CandidateResult, FitSummary, Measure, Result
from dnaclass.learning.predictor import Predictions, Predictor
from dnaclass.learning.scorer import Learner, Scorer
from dnaclass.runtime.arrays import Flags, Floats, Ints, groups_of, scrambled
from dnaclass.runtime.lazy import bundle
from dnaclass.runtime.process import progress
from dnaclass.runtime.threads import ordered_map
from dnaclass.stats.calibration import (
    POSTERIOR,
    Decision,
    Softmax,
    fit_temperature,
    smoothing_after,
)
from dnaclass.stats.metrics import Agreement, wilson_interval

SUBSEQUENCE_LENGTHS = (30, 75, 150, 300, 600, 1200, 2400, 5000, 10_000)
MAX_REFITS = 2_000
_SUBSEQUENCES = 4_000
_FEW_WRONG = 12
MAX_KEPT_CELLS = 100_000_000
_SCORED_CELLS = 10_000_000
_LEAST_SCORED = 200
_ENOUGH_TO_CALIBRATE = 1_500


@bundle
class HeldOut:
    """A view's examples, each scored by a fit without its fold."""

    view: View
    calls: Ints  # the nearest class; negative for a tie or no data
    is_scored: Flags  # the example has data, and its class has examples in another fold
    costs: Floats  # from scorers alone; NaN where there was no fit

    @classmethod
    def of_costs(cls, view: View, costs: Floats, sample: Examples) -> "HeldOut":
        decision = POSTERIOR.decide(costs, np.ones(len(costs), np.int64))
        return replace(cls.of(view, decision, sample), costs=costs)

    @classmethod
    def of(cls, view: View, found: Predictions | Decision, sample: Examples) -> "HeldOut":
        """`sample` tells which classes a fit without some fold can know."""
        labels, folds = view.examples.labels, view.examples.folds
        lowest, highest = spans_folds(sample, max(sample.labels.max(), labels.max(initial=0)) + 1)
        is_known = (highest[labels] >= 0) & ((lowest[labels] != folds) | (highest[labels] != folds))
        calls = np.where(found.tied, -1, found.nearest)
        return cls(view, calls, is_known & (found.nearest >= 0), np.empty((len(labels), 0)))

    def measure(self, scope: str = "") -> Measure:
        """Its balanced accuracy."""
        examples = self.view.examples[self.is_scored]
        is_right = examples.labels == self.calls[self.is_scored]
        scope = scope or f"{self.view.length:,} bases"
        return measure_of(scope, is_right, class_weights(examples.labels), examples.keys)


@bundle
class Fit:
    """A trained method, and how it did on examples that it had not seen."""

    predictor: Predictor
    held: list[HeldOut]  # from short subsequences to the whole examples
    predictions: Predictions  # of the latter
    scheme: str = ""  # how they were held out, if not by the planned folds
    is_simulated: bool = False  # they were made from the very records that it was fitted on
    min_confidence: float = 0.0  # the default of --min-confidence, for flat labels
    options_used: frozenset[str] = frozenset()  # of those for estimation
    summary: FitSummary | None = None
    by_length: list[Measure] = field(default_factory=list)
    tried: list[CandidateResult] = field(default_factory=list)  # only fold 0 had no part in those

    @property
    def examples(self) -> Examples:
        return self.held[-1].view.examples

    def reported(self, held: HeldOut) -> HeldOut:
        is_fair = (held.view.examples.folds == 0) | (not self.tried)
        return replace(held, is_scored=held.is_scored & is_fair)


def at_most(examples: Examples, most: int, seed: int) -> Examples:
    """All, or a random choice in their order."""
    if len(examples) <= most:
        return examples
    return examples[np.sort(np.argsort(scrambled(np.arange(len(examples)), seed))[:most])]


def usual_length(examples: Examples) -> int:
    return int(np.sort(examples.records.lengths)[len(examples) // 2])


def subsequences(examples: Examples, length: int, seed: int) -> View:
    """One random stretch of each of some records that are long enough."""
    parts = at_most(examples[examples.records.lengths >= length], _SUBSEQUENCES, seed)[:]
    rows = np.arange(len(parts))
    starts = scrambled(rows, seed + length) % (parts.records.lengths - length + 1)
    parts.records = parts.records.fragments(rows, starts, starts + length)
    return View(parts, length)


def rotated(view: View) -> View:
    """Records of one length with their halves swapped: the same words in other places."""
    examples = view.examples[:]
    letters = examples.records.letters
    rows = np.roll(letters.joined().reshape(len(examples), -1), view.length // 2, axis=1)
    examples.records.sequences = Texts.back_to_back(rows.ravel(), letters.sizes)
    return View(examples, view.length)


def views_of(examples: Examples, seed: int, also: Sequence[int] = ()) -> list[View]:
    """Subsequences from short to long, to show how answers depend on length; then the whole."""
    typical = usual_length(examples)
    lengths = {*(length for length in SUBSEQUENCE_LENGTHS if length < 0.8 * typical), *also}
    lengths = set() if examples.records.sequences is None else lengths
    return [*(subsequences(examples, n, seed) for n in sorted(lengths)), View(examples, typical)]


def hold_out(
    learner: Learner, views: Sequence[View], data: TrainingSet, threads: int | None,
    also_on_all: bool = False,
) -> tuple[dict[str, list[HeldOut]], dict[str, Scorer]]:  # fmt: skip
    """Each method's costs in each view and, if asked, its scorer from all the examples."""
    sample, classes = data.sample, len(data.classes)
    costs = {
        method: [np.full((len(view.examples), classes), np.nan) for view in views]
        for method in learner.methods
    }
    pending = []  # a method, some examples, their costs, and the rows that need a refit
    for method, tables in costs.items():
        for view, table in zip(views, tables, strict=True):
            learner.shortcut(method, view, table)
            pending.append((method, view.examples, table, np.isnan(table).any(axis=1)))
    waiting = np.concatenate([examples.folds[rows] for _, examples, _, rows in pending])
    folds = [fold for fold, _ in groups_of(waiting)]
    if len(folds) > MAX_REFITS:
        raise TooLargeError(
            f"leave-one-out would refit this model {len(folds):,} times, past the limit of "
            f"{MAX_REFITS:,}. Use --folds 10."
        )

    def refit(fold: int | None) -> dict[str, Scorer]:
        """Each fold fills its own rows, so threads never meet."""
        if fold is None:
            return learner.fit(None)
        others = sample.labels[sample.folds != fold]
        if len(others) and others.min() != others.max():
            scorers = learner.fit(fold)
            for method, examples, table, is_pending in pending:
                if (rows := is_pending & (examples.folds == fold)).any():
                    table[rows] = scorers[method].costs_in_slices(examples.records[rows])
        return {}

    on_all: dict[str, Scorer] = {}
    turns: list[int | None] = [*[None] * also_on_all, *folds]
    for scorers in ordered_map(refit, turns, threads if learner.can_fit_in_parallel else 1):
        progress.done += also_on_all / len(turns)
        on_all |= scorers
    held = {
        method: [HeldOut.of_costs(v, table, sample) for v, table in zip(views, tables, strict=True)]
        for method, tables in costs.items()
    }
    return held, on_all


def spans_folds(sample: Examples, classes: int) -> tuple[Ints, Ints]:
    """The lowest and the highest fold of each class; -1 for a class with no example."""
    highest = np.full(classes, -1)
    np.maximum.at(highest, sample.labels, sample.folds)
    lowest = highest.copy()
    np.minimum.at(lowest, sample.labels, sample.folds)
    return lowest, highest


def result_of(calls: Ints, examples: Examples, sizes: Ints, is_sample: bool) -> Result:
    """If the examples are a sample, each class counts by its true size."""
    agreement = Agreement.between(examples.labels, calls, len(sizes))
    accuracy = agreement.accuracy
    if is_sample and len(calls):
        scored = agreement.actual > 0
        accuracy = float(np.average(agreement.recall[scored], weights=sizes[scored]))
    wrong = examples.records.ids[calls != examples.labels]
    names = wrong.strings() if len(wrong) <= _FEW_WRONG and not is_sample else []
    return Result(
        records=len(calls),
        accuracy=accuracy,
        balanced_accuracy=agreement.balanced_accuracy,
        recall=agreement.recall,
        wrong=len(wrong),
        wrong_ids=list(dict.fromkeys(names)),
        interval=_interval(accuracy, np.ones(len(calls)), examples.keys) if len(calls) else None,
    )


def class_weights(labels: Ints) -> Floats:
    """For each example, such that every class weighs the same and all add up to 1."""
    sizes = np.bincount(labels)
    return 1 / (sizes[labels] * np.count_nonzero(sizes))


def _interval(accuracy: float, weights: Floats, keys: Ints) -> list[float]:
    """A record's fragments are one observation, and unequal weights tell as much as fewer records
    of equal weight would (Kish's number)."""
    by_record = np.bincount(np.unique(keys, return_inverse=True)[1], weights)
    effective = float(by_record.sum() ** 2 / (by_record @ by_record))
    return [float(end) for end in wilson_interval(accuracy, effective)]


def measure_of(scope: str, is_right: Flags, weights: Floats, keys: Ints) -> Measure:
    if not len(is_right):
        return Measure(scope, 0, np.nan, [0.0, 1.0])
    accuracy = float(np.average(is_right, weights=weights))
    return Measure(scope, len(is_right), accuracy, _interval(accuracy, weights, keys))


def softmax_of(held_out: Sequence[HeldOut]) -> Softmax:
    smoothing = smoothing_after(max(int(held.is_scored.sum()) for held in held_out))
    knots: dict[float, float] = {}
    for held in held_out:
        rows = np.flatnonzero(held.is_scored)
        if len(rows := rows[:: max(1, len(rows) // _SUBSEQUENCES)]):
            labels = held.view.examples.labels[rows]
            knots[held.view.length] = fit_temperature(held.costs[rows], labels, smoothing)
    if not knots or max(knots) <= 0:
        return Softmax([], [*knots.values()] or [0.5], smoothing)
    return Softmax(sorted(knots), [knots[length] for length in sorted(knots)], smoothing)


def scored_among(examples: Examples, data: TrainingSet) -> Examples:
    """Their costs take records x classes numbers, so with many classes fewer are scored."""
    return at_most(examples, max(_LEAST_SCORED, _SCORED_CELLS // len(data.classes)), data.plan.seed)


def held_examples(data: TrainingSet) -> Examples:
    """With --auto, more folds than calibration needs would only take time."""
    folds = len(data.plan.held_out)
    if data.options.auto and not data.options.keep_held_out:
        running = np.cumsum(np.bincount(data.sample.folds))
        folds = min(folds, int(np.searchsorted(running, _ENOUGH_TO_CALIBRATE)) + 1)
    examples = data.sample[data.sample.folds < folds]
    if not len(examples):
        raise DnaclassError("--holdout leaves no record to hold out. Give a larger share.")
    if not data.options.keep_held_out:
        return scored_among(examples, data)
    if len(examples) * len(data.classes) > MAX_KEPT_CELLS:
        raise TooLargeError(
            f"--cv-output holds a score for each of {len(examples):,} records and "
            f"{len(data.classes):,} classes, past the limit of {MAX_KEPT_CELLS:,}. Leave it out, "
            "or hold out fewer records with --holdout."
        )
    return examples
