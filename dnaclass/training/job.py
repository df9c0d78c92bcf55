"""The training job: read, line up the learners, cross-validate, fit on everything."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from dnaclass import __version__
from dnaclass.errors import counted, some
from dnaclass.families import registry
from dnaclass.families.anatomy import Anatomy
from dnaclass.families.interface import Learner, Scorer
from dnaclass.formats import bundled
from dnaclass.formats.stream import Source
from dnaclass.model.classifier import Wanted
from dnaclass.model.facts import Provenance, Result, Validation
from dnaclass.model.fitted import FittedModel
from dnaclass.numerics.plane import Plane
from dnaclass.runtime.arrays import BATCH_CELLS, row_slices
from dnaclass.runtime.bundles import bundle
from dnaclass.runtime.progress import progress
from dnaclass.runtime.threads import ordered_map, single_threaded_blas
from dnaclass.settings import TrainOptions, listed
from dnaclass.training.dataset import SpooledSet
from dnaclass.training.fitting import Fit, fit_lineup, scored_among
from dnaclass.training.held_out import at_most, result_of, spans_folds
from dnaclass.training.intake import Intake
from dnaclass.training.lineup import Lineup, line_up, line_up_for_genes
from dnaclass.training.spool import Spool

LONGEST_GENE = 6_000  # on average
AUTO_OUTLIER_RATE = 0.01
LEAST_RECORDS_FOR_OUTLIERS = 200
_AUTO_FITTED_RECORDS = 2_000
_DRAWN_RECORDS = 600
_WORTH_CUTTING = 5_000
_ESTIMATION_OPTIONS = ("prior", "covariance", "estimator", "nu", "tol", "shrinkage", "select")


@bundle
class Training:
    model: FittedModel
    primary: Fit


def train_model(sources: Sequence[Source], options: TrainOptions) -> Training:
    for method in options.methods:
        registry.family_of(method, options)  # bad usage comes before any reading
    with single_threaded_blas(), contextlib.closing(Spool()) as spool:
        intake = Intake(sources, options, spool)
        progress.begin("Fitting")
        data = SpooledSet(intake)
        are_genes = intake.bases <= LONGEST_GENE * intake.records.sum()
        if data.piece_length and are_genes and not options.fragment:
            uncut = SpooledSet(intake, may_cut=False)
            if lineup := line_up_for_genes(uncut):
                return _train(intake, uncut, lineup)
        return _train(intake, data, line_up(data))


def _train(intake: Intake, data: SpooledSet, lineup: Lineup) -> Training:
    learners = lineup.learners
    changed = _changed_options(data.options)
    _note_idle_options(changed, learners, data)
    tests_itself = all(learner.tests_membership for learner in learners)
    rate = 0.0 if tests_itself else _outlier_rate(data)
    fits = fit_lineup(lineup, data, rate)
    anatomy, *_ = (learner.anatomy() for learner in learners)
    anatomy = anatomy or Anatomy.of_words([], np.empty(0), np.empty((len(data.classes), 0)))
    results = {method: _held_out_result(fit, data) for method, fit in fits.items()}
    primary = max(
        sorted(fits, key=registry.methods().index),
        key=lambda method: round(np.nan_to_num(results[method].balanced_accuracy), 12),
    )
    best, outlier_test = fits[primary], None
    if rate and data.has_sequences:
        from dnaclass.training.outliers import fit_outlier_test

        views = [best.as_classified(view) for view in range(best.whole + 1)]
        outlier_test = fit_outlier_test(data, views, rate)
    # A rule that was named stays a forced choice among the labels as they are.
    ranks = data.taxonomy.ranks if data.options.auto or tests_itself else []
    validation = Validation(
        scheme=_scheme(lineup, best, data),
        fitted=_fitted_results(fits, data),
        held_out=results,
        trials=lineup.trials,
        bands=best.band_measures() if data.options.auto or len(best.held) > 1 else [],
        ranks=best.rank_measures(data) if ranks else [],
        is_simulated=any(learner.is_simulated for learner in learners),
    )
    if not (ranks or validation.is_simulated):
        _note_unvalidated(data)
    inputs = [f"{s.label}={s.path}" if s.label else s.path for s in intake.sources]
    model = FittedModel(
        classes=data.classes,
        ranks=ranks,
        sizes=data.sizes.tolist(),
        priors=data.priors.tolist(),
        space=data.space,
        classifiers={method: fit.classifier for method, fit in fits.items()},
        primary=primary,
        outlier_rate=rate,
        outlier_test=outlier_test,
        validation=validation,
        anatomy=anatomy,
        plane=_plane(next(iter(fits.values())).classifier.scorer, anatomy, data),
        fingerprints=intake.fingerprints,
        provenance=Provenance(
            __version__, inputs, intake.reading, changed, _is_contest(data), intake.is_contest
        ),
        notes=data.notes,
    )
    return Training(model, best)


def _held_out_result(fit: Fit, data: SpooledSet) -> Result:
    held = fit.as_classified(fit.whole)
    rows = fit.reported(held)
    return result_of(
        held.calls[rows], fit.examples[rows], data.sizes, len(data.sample) < data.count
    )


def _fitted_results(fits: dict[str, Fit], data: SpooledSet) -> dict[str, Result]:
    examples = scored_among(data.sample, data)
    if data.options.auto:
        examples = at_most(examples, _AUTO_FITTED_RECORDS, data.options.seed)

    def result(fit: Fit) -> Result:
        slices = row_slices(len(examples), fit.classifier.width)
        found = (fit.classifier.judge(examples.records[rows], Wanted()) for rows in slices)
        calls = np.concatenate([np.where(each.tied, -1, each.nearest) for each in found])
        return result_of(calls, examples, data.sizes, len(examples) < data.count)

    return dict(zip(fits, ordered_map(result, fits.values(), data.options.threads), strict=True))


def _scheme(lineup: Lineup, fit: Fit, data: SpooledSet) -> str:
    if all(own := [learner.scheme for learner in lineup.learners]):
        return " and ".join(own)
    scheme, examples = data.plan.scheme, fit.examples
    if fit.is_chosen:
        count = counted(int(np.count_nonzero(examples.folds == 0)), "record")
        return f"{count} that took no part in the choice, from {scheme}"
    if len(examples) < data.count and not (data.plan.holdout and len(data.sample) == data.count):
        return f"{scheme}, scored on a sample of {counted(len(examples), 'record')}"
    return scheme


def _note_unvalidated(data: SpooledSet) -> None:
    lowest, highest = spans_folds(data.sample, len(data.classes))
    if unseen := [data.classes[label] for label in np.flatnonzero(lowest == highest)]:
        lengths = data.sample.records.lengths[(lowest == highest)[data.sample.labels]]
        could_cut = data.has_sequences and lengths.min() >= _WORTH_CUTTING
        data.note(
            f"{counted(len(unseen), 'class')} not validated, with too few separate records to "
            f"have one held out: {some(unseen)}." + " Try --fragment 1000." * bool(could_cut),
            is_warning=True,
        )


def _note_idle_options(changed: dict[str, str], learners: list[Learner], data: SpooledSet) -> None:
    methods = ", ".join(dict.fromkeys(m for learner in learners for m in learner.methods))
    used = {name for learner in learners for name in learner.options_used}
    for name in _ESTIMATION_OPTIONS:
        if name in changed and name not in used:
            hint = " Only lda, qda, bayes and sparse fisher use priors." * (name == "prior")
            hint += " It needs --estimator t." * (name == "nu")
            data.note(f"--{name} has no effect on {methods}.{hint}", is_warning=True)


def _outlier_rate(data: SpooledSet) -> float:
    rate, is_enough = data.options.outlier_rate, data.count >= LEAST_RECORDS_FOR_OUTLIERS
    if rate is None:
        return AUTO_OUTLIER_RATE if data.options.auto and is_enough else 0.0
    if rate and rate * (data.count + 1) < 1:
        data.note(
            f"{counted(data.count, 'record')} cannot set a limit for an outlier rate of "
            f"{rate:g}; the worst of them sets it, which refuses more.",
            is_warning=True,
        )
    return rate


def _plane(scorer: Scorer, anatomy: Anatomy, data: SpooledSet) -> Plane:
    drawn = at_most(data.sample, min(_DRAWN_RECORDS, max(20, BATCH_CELLS // len(data.classes))), 0)
    features = scorer.plane_features(drawn.records)
    if anatomy.selected:
        features = np.where(np.isin(anatomy.features, anatomy.selected), features, 0)
    known = np.isfinite(features).all(axis=1)
    directions = anatomy.coefficients
    if not scorer.features:
        is_pair = len(data.classes) == 2 and features.shape[1] == 3
        directions = np.array([[1.0], [-1.0], [0.0]]) if is_pair else features[:0].T
    if not known.any():  # as when a class has a prior of 0
        features, known = np.zeros_like(features), ~known
    return Plane.through(features[known], drawn.labels[known], directions)


def _is_contest(data: SpooledSet) -> bool:
    return (
        data.has_sequences
        and [data.classes[label] for label in data.sample.labels[:21]] == [*"A" * 10, *"B" * 10]
        and bundled.is_training_set(data.sample.records.letters.strings())
    )


def _changed_options(options: TrainOptions) -> dict[str, str]:
    defaults, changed = TrainOptions(), {}
    for field in fields(TrainOptions):
        value = getattr(options, field.name)
        if field.name in ("threads", "keep_held_out") or value is None:
            continue
        if field.name == "labels" and not isinstance(value, str | os.PathLike):
            continue
        text = ",".join(listed(value)) if isinstance(value, list | tuple | range) else str(value)
        if text and value != getattr(defaults, field.name):
            changed[field.name] = text
    return changed
