"""Score held-out records, and draw accuracy and calibration from their costs."""

from collections.abc import Sequence

import numpy as np

from dnaclass.errors import TooLargeError
from dnaclass.methods.confidence import POSTERIOR, Calibration, doubt_after, fit_sharpness
from dnaclass.methods.metrics import Agreement
from dnaclass.model import Result
from dnaclass.runtime.arrays import Flags, Floats, Ints, scrambled
from dnaclass.runtime.progress import progress
from dnaclass.runtime.threads import ordered_map
from dnaclass.training.examples import Examples
from dnaclass.training.learner import Learner, View, costs_in_slices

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


def views_of(sample: Examples, rows: Ints, seed: int, near_whole: bool) -> list[View]:
    """Crops from short to long, which show how answers depend on length, and then whole records."""
    typical = int(np.sort(sample.records.lengths[rows])[len(rows) // 2])
    lengths = [length for length in CROP_LENGTHS if length < 0.8 * typical]
    if near_whole and typical > 1:
        lengths.append(typical - 1)
    if sample.records.sequences is None:
        lengths = []
    crops = [cropped(sample, rows, length, seed) for length in lengths]
    return [*crops, View(rows, sample.records[rows], typical)]


def held_out_costs(
    learner: Learner, sample: Examples, views: Sequence[View], shortcut: bool, threads: int | None
) -> dict[str, list[Floats]]:
    """For each method and view, the costs under the fit without each record's fold.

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

    def refit(fold: int) -> None:
        others = sample.labels[sample.folds != fold]
        if len(others) and others.min() != others.max():
            for method, scorer in learner.fit_without(fold).items():
                for view, found in zip(views, costs[method], strict=True):
                    inside = sample.folds[view.rows] == fold
                    if inside.any():
                        found[inside] = costs_in_slices(scorer, view.records[inside])
        progress.done += 1

    progress.begin("Cross-validating", len(folds))
    list(ordered_map(refit, folds.tolist(), threads if learner.can_fit_in_parallel else 1))
    return costs


def judgeable(costs: Floats, labels: Ints) -> Flags:
    """The records whose own class could have been the answer."""
    return np.isfinite(costs[np.arange(len(labels)), labels])


def result_of(costs: Floats, examples: Examples, sizes: Ints | None) -> Result:
    """Given `sizes`, the examples are a sample, and each class counts by its true size."""
    kept = judgeable(costs, examples.labels)
    examples = examples[kept]
    decision = POSTERIOR.decide(costs[kept], examples.records.lengths)
    calls = np.where(decision.tied, -1, decision.nearest)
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


def calibrated(costs: Sequence[Floats], views: Sequence[View], labels: Ints) -> Calibration:
    lengths, sharpness = [], []
    doubt = doubt_after(int(judgeable(costs[-1], labels[views[-1].rows]).sum()))
    for found, view in zip(costs, views, strict=True):
        rows = np.flatnonzero(judgeable(found, labels[view.rows]))
        rows = rows[:: max(1, len(rows) // _CROPS)]
        if len(rows):
            lengths.append(float(view.length))
            sharpness.append(fit_sharpness(found[rows], labels[view.rows[rows]], doubt))
    if len(lengths) > 1 and lengths[-2] == lengths[-1] - 1:
        # Only records of just that length have position-specific features.
        lengths, sharpness = [*lengths, lengths[-1] + 1], [*sharpness, sharpness[-2]]
    if not lengths or lengths[-1] <= 0:
        return Calibration([], sharpness[-1:] or [0.5], doubt)
    return Calibration(lengths, sharpness, doubt)
