"""Score held-out records, and draw accuracy and calibration from their costs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dnaclass.classifiers import ByLengthScorer, Scorer
from dnaclass.errors import TooLargeError
from dnaclass.features.examples import Examples
from dnaclass.model.fitted import Result
from dnaclass.numerics.confidence import Calibration, doubt_after, fit_sharpness
from dnaclass.numerics.metrics import Agreement
from dnaclass.runtime.arrays import Flags, Floats, Ints, scrambled
from dnaclass.runtime.progress import progress
from dnaclass.runtime.threads import ordered_map
from dnaclass.training.learner import Fitted, Learner, View, calls_of, costs_in_slices

CROP_LENGTHS = (30, 75, 150, 300, 600, 1200, 2400, 5000, 10_000)
MAX_REFITS = 2_000
_CROPS = 4_000
_FEW_WRONG = 12


def cropped(examples: Examples, rows: Ints, length: int, seed: int, most: int = _CROPS) -> View:
    """One random stretch of each of up to `most` records that are long enough."""
    rows = rows[examples.records.lengths[rows] >= length]
    rows = np.sort(rows[np.argsort(scrambled(rows, seed))[:most]])
    starts = scrambled(rows, seed + length) % (examples.records.lengths[rows] - length + 1)
    return View(rows, examples.records.pieces(rows, starts, starts + length), length)


def views_of(
    sample: Examples, rows: Ints, seed: int, special: tuple[int, int] | None
) -> list[View]:
    """Crops from short to long, which show how answers depend on length, and then whole records."""
    typical = int(np.sort(sample.records.lengths[rows])[len(rows) // 2])
    lengths = [length for length in CROP_LENGTHS if length < 0.8 * typical]
    if special and 1 < special[0] <= typical:
        lengths = sorted({*lengths, special[0] - 1})
    if sample.records.sequences is None:
        lengths = []
    crops = [cropped(sample, rows, length, seed) for length in lengths]
    return [*crops, View(rows, sample.records[rows], typical)]


def validate_and_fit(
    learner: Learner, sample: Examples, views: Sequence[View], shortcut: bool, threads: int | None
) -> tuple[dict[str, list[Floats]], Fitted]:
    """Each method's costs for each view without the records' own folds, and the fit on all.

    A row is NaN if there was no such fit, and infinite for a class that the fit lacked.
    """
    classes = sample.labels.max() + 1
    costs: dict[str, list[Floats]] = {}
    for method in learner.methods:
        quick = [learner.leave_one_out(method, view) if shortcut else None for view in views]
        costs[method] = [
            np.full((len(view.rows), classes), np.nan) if found is None else found
            for view, found in zip(views, quick, strict=True)
        ]
    unscored = np.isnan([each[-1].sum(axis=1) for each in costs.values()]).any(axis=0)
    folds = np.flatnonzero(np.bincount(sample.folds[views[-1].rows[unscored]]))
    if len(folds) > MAX_REFITS:
        raise TooLargeError(
            f"leave-one-out would refit this model {len(folds):,} times, past the limit of "
            f"{MAX_REFITS:,}. Use --folds 10."
        )

    def refit(fold: int | None) -> Fitted | None:
        progress.done += 1
        if fold is None:
            return learner.fit_all()
        others = sample.labels[sample.folds != fold]
        if len(others) and others.min() != others.max():
            for method, scorer in learner.fit_without(fold).items():
                for view, found in zip(views, costs[method], strict=True):
                    inside = sample.folds[view.rows] == fold
                    if inside.any():
                        found[inside] = costs_in_slices(scorer, view.records[inside])
        return None

    progress.begin("Cross-validating", len(folds) + 2)
    threads = threads if learner.can_fit_in_parallel else 1
    fitted, *_ = ordered_map(refit, [None, *folds.tolist()], threads)
    assert fitted
    return costs, fitted


def judgeable(costs: Floats, labels: Ints) -> Flags:
    """The records whose own class could have been the answer."""
    return np.isfinite(costs[np.arange(len(labels)), labels])


def result_of(costs: Floats, examples: Examples, sizes: Ints | None) -> Result:
    """Given `sizes`, the examples are a sample, and each class counts by its true size."""
    kept = judgeable(costs, examples.labels)
    examples = examples[kept]
    calls = calls_of(costs[kept])
    agreement = Agreement.between(examples.labels, calls, costs.shape[1])
    accuracy = agreement.accuracy
    if sizes is not None and len(calls):
        scored = agreement.actual > 0
        accuracy = float(np.average(agreement.recall[scored], weights=sizes[scored]))
    wrong = examples.records.ids[calls != examples.labels]
    names = wrong.strings() if len(wrong) <= _FEW_WRONG and sizes is None else []
    return Result(
        records=len(calls),
        accuracy=accuracy,
        balanced_accuracy=agreement.balanced_accuracy,
        recall=agreement.recall,
        wrong=len(wrong),
        wrong_ids=list(dict.fromkeys(names)),
    )


def calibrated(
    scorer: Scorer, costs: Sequence[Floats], views: Sequence[View], labels: Ints
) -> Calibration:
    doubt = doubt_after(int(judgeable(costs[-1], labels[views[-1].rows]).sum()))
    least, most = (scorer.least, scorer.most) if isinstance(scorer, ByLengthScorer) else (0, 0)

    def is_special(length: Any) -> Any:
        return (least <= length) & (length <= most)

    knots: dict[float, float] = {}
    for found, view in zip(costs, views, strict=True):
        alike = is_special(view.records.lengths) == is_special(view.length)
        rows = np.flatnonzero(judgeable(found, labels[view.rows]) & alike)
        rows = rows[:: max(1, len(rows) // _CROPS)]
        if len(rows):
            knots[view.length] = fit_sharpness(found[rows], labels[view.rows[rows]], doubt)
    if not knots or max(knots) <= 0:
        return Calibration([], [*knots.values()] or [0.5], doubt)
    # Two scorers have costs on two scales, so nothing is interpolated from one to the other.
    special = [sharpness for length, sharpness in knots.items() if is_special(length)]
    if special and least - 1 in knots:
        knots |= {least: special[0], most: special[-1], most + 1: knots[least - 1]}
    return Calibration(sorted(knots), [knots[length] for length in sorted(knots)], doubt)
