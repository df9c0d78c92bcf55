"""The one held-out loop, the views that it scores, and what is drawn from their costs."""

from collections.abc import Sequence

import numpy as np

from dnaclass.errors import TooLargeError
from dnaclass.families.interface import HeldOut, Learner, Scorer, View
from dnaclass.features.examples import Examples
from dnaclass.formats.texts import Texts
from dnaclass.model.facts import Measure, Result
from dnaclass.numerics.confidence import Softmax, doubt_after, fit_sharpness
from dnaclass.numerics.metrics import Agreement, wilson_interval
from dnaclass.runtime.arrays import Flags, Floats, Ints, groups_of, scrambled
from dnaclass.runtime.progress import progress
from dnaclass.runtime.threads import ordered_map

CROP_LENGTHS = (30, 75, 150, 300, 600, 1200, 2400, 5000, 10_000)
MAX_REFITS = 2_000
_CROPS = 4_000
_FEW_WRONG = 12


def at_most(examples: Examples, most: int, seed: int) -> Examples:
    """All, or a random choice in their order."""
    if len(examples) <= most:
        return examples
    return examples[np.sort(np.argsort(scrambled(np.arange(len(examples)), seed))[:most])]


def usual_length(examples: Examples) -> int:
    return int(np.sort(examples.records.lengths)[len(examples) // 2])


def cropped(examples: Examples, length: int, seed: int, most: int = _CROPS) -> View:
    """One random stretch of each of up to `most` records that are long enough."""
    crops = at_most(examples[examples.records.lengths >= length], most, seed)[:]
    rows = np.arange(len(crops))
    starts = scrambled(rows, seed + length) % (crops.records.lengths - length + 1)
    crops.records = crops.records.pieces(rows, starts, starts + length)
    return View(crops, length)


def rotated(view: View) -> View:
    """Records of one length with their halves swapped: the same words in other places."""
    examples = view.examples[:]
    letters = examples.records.letters
    rows = np.roll(letters.joined().reshape(len(examples), -1), view.length // 2, axis=1)
    examples.records.sequences = Texts.back_to_back(rows.ravel(), letters.sizes)
    return View(examples, view.length)


def views_of(examples: Examples, seed: int, also: Sequence[int] = ()) -> list[View]:
    """Crops from short to long, which show how answers depend on length, and then whole records."""
    typical = usual_length(examples)
    lengths = {*(length for length in CROP_LENGTHS if length < 0.8 * typical), *also}
    lengths = set() if examples.records.sequences is None else lengths
    return [*(cropped(examples, n, seed) for n in sorted(lengths)), View(examples, typical)]


def hold_out(
    learner: Learner, views: Sequence[View], sample: Examples, threads: int | None,
    also_on_all: bool = False,
) -> tuple[dict[str, list[HeldOut]], dict[str, Scorer]]:  # fmt: skip
    """Each method's costs in each view and, if asked, its scorer from all the examples.

    `sample` tells which classes a fit without some fold can know.
    """
    costs = {m: [learner.shortcut(m, view) for view in views] for m in learner.methods}
    pending = {m: list(map(_unscored, views, found)) for m, found in costs.items()}
    waiting = [
        v.examples.folds[rows] for m in pending for v, rows in zip(views, pending[m], strict=True)
    ]
    folds = [fold for fold, _ in groups_of(np.concatenate(waiting))]
    if len(folds) > MAX_REFITS:
        raise TooLargeError(
            f"leave-one-out would refit this model {len(folds):,} times, past the limit of "
            f"{MAX_REFITS:,}. Use --folds 10."
        )

    def refit(fold: int | None) -> tuple[dict[str, Scorer], list[tuple[str, int, Flags, Floats]]]:
        if fold is None:
            return learner.fit(None), []
        others, parts = sample.labels[sample.folds != fold], []
        if len(others) and others.min() != others.max():
            for method, scorer in learner.fit(fold).items():
                for index, view in enumerate(views):
                    rows = pending[method][index] & (view.examples.folds == fold)
                    if rows.any():
                        found = scorer.costs_in_slices(view.examples.records[rows])
                        parts.append((method, index, rows, found))
        return {}, parts

    on_all: dict[str, Scorer] = {}
    turns: list[int | None] = [*[None] * also_on_all, *folds]
    for scorers, parts in ordered_map(refit, turns, threads if learner.can_fit_in_parallel else 1):
        progress.done += also_on_all / len(turns)
        on_all |= scorers
        for method, index, rows, found in parts:
            if (table := costs[method][index]) is None:
                table = costs[method][index] = np.full((len(rows), found.shape[1]), np.nan)
            table[rows] = found
    classes = int(sample.labels.max()) + 1
    return {
        method: [
            judged(view, np.full((len(view.examples), classes), np.nan) if found is None else found,
                   sample, on_all.get(method, Scorer))
            for view, found in zip(views, costs[method], strict=True)
        ]
        for method in learner.methods
    }, on_all  # fmt: skip


def _unscored(view: View, costs: Floats | None) -> Flags:
    return np.ones(len(view.examples), np.bool_) if costs is None else np.isnan(costs).any(axis=1)  # type: ignore[return-value]


def spans_folds(sample: Examples, classes: int) -> tuple[Ints, Ints]:
    """The lowest and the highest fold of each class; -1 for a class with no example."""
    highest = np.full(classes, -1)
    np.maximum.at(highest, sample.labels, sample.folds)
    lowest = highest.copy()
    np.minimum.at(lowest, sample.labels, sample.folds)
    return lowest, highest


def judged(view: View, costs: Floats, sample: Examples, scorer: Scorer | type[Scorer]) -> HeldOut:
    labels, folds = view.examples.labels, view.examples.folds
    lowest, highest = spans_folds(sample, max(sample.labels.max(), labels.max(initial=0)) + 1)
    is_known = (highest[labels] >= 0) & ((lowest[labels] != folds) | (highest[labels] != folds))
    return HeldOut(view, costs, scorer.nearest(costs), is_known & ~np.isnan(costs).all(axis=1))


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
    )


def class_weights(labels: Ints) -> Floats:
    """For each example, such that every class weighs the same and all add up to 1."""
    sizes = np.bincount(labels)
    return 1 / (sizes[labels] * np.count_nonzero(sizes))


def measure_of(scope: str, is_right: Flags, weights: Floats) -> Measure:
    """Unequal weights tell as much as fewer records of equal weight would (Kish's number)."""
    if not len(is_right):
        return Measure(scope, 0, np.nan, [0.0, 1.0])
    accuracy = min(1.0, float(weights @ is_right))
    return Measure(
        scope, len(is_right), accuracy, [*wilson_interval(accuracy, 1 / float(weights @ weights))]
    )


def softmax_of(held_out: Sequence[HeldOut]) -> Softmax:
    doubt = doubt_after(max(int(held.judgeable.sum()) for held in held_out))
    knots: dict[float, float] = {}
    for held in held_out:
        rows = np.flatnonzero(held.judgeable)
        if len(rows := rows[:: max(1, len(rows) // _CROPS)]):
            labels = held.view.examples.labels[rows]
            knots[held.view.length] = fit_sharpness(held.costs[rows], labels, doubt)
    if not knots or max(knots) <= 0:
        return Softmax([], [*knots.values()] or [0.5], doubt)
    return Softmax(sorted(knots), [knots[length] for length in sorted(knots)], doubt)
