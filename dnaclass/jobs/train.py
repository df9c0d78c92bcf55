"""The training job: read, choose the task, fit each method, and build the model."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from dnaclass import __version__
from dnaclass.errors import TooLargeError, counted, some
from dnaclass.io.contest import is_training_set
from dnaclass.io.stream import Source
from dnaclass.jobs.intake import Intake
from dnaclass.learning.classifier import dense_scorer
from dnaclass.learning.dataset import Spool, TrainingSet
from dnaclass.learning.facts import FitSummary, Measure, Provenance, Result, Validation
from dnaclass.learning.fitting import fit_named
from dnaclass.learning.held_out import (
    Fit,
    at_most,
    class_weights,
    measure_of,
    result_of,
    scored_among,
    spans_folds,
)
from dnaclass.learning.outliers import fit_outlier_test
from dnaclass.learning.predictor import Predictor
from dnaclass.methods import OF_TASKS, methods_of, trainer_of
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import BATCH_CELLS, groups_of, row_slices
from dnaclass.runtime.process import progress
from dnaclass.runtime.threads import ordered_map, single_threaded_blas
from dnaclass.settings import LINEAGE_CONFIDENCE, METHODS, TEXTBOOK_METHODS, TrainOptions, listed
from dnaclass.stats.rules import Plane
from dnaclass.taxonomy.tree import NO_TAXON

AUTO_OUTLIER_RATE = 0.01
LEAST_RECORDS_FOR_OUTLIERS = 200
_AUTO_FITTED_RECORDS = 2_000
_DRAWN_RECORDS = 600
_WORTH_CUTTING = 5_000
_ESTIMATION_OPTIONS = ("prior", "covariance", "estimator", "nu", "tol", "shrinkage", "select")
_WORD_OPTIONS = {"k", "gapped", "positional", "strand"}
_IDLE = {"matches": {*_WORD_OPTIONS, "outlier_rate"}, "references": {*_WORD_OPTIONS, "fragment"}}


def train_model(sources: Sequence[Source], options: TrainOptions) -> tuple[FittedModel, Fit]:
    """The model, and the fit of its primary method."""
    with single_threaded_blas(), contextlib.closing(Spool()) as spool:
        intake = Intake(sources, options, spool)
        labelled = intake.labelled
        if labelled.taxonomy.ranks and labelled.has_sequences and not options.names_a_model:
            options = replace(options, auto=True)
        progress.begin("Fitting")
        if options.auto:
            from dnaclass.jobs.task import fit_auto

            return _model(intake, *fit_auto(labelled, options, _outlier_rate))
        task = next((t for t, m in OF_TASKS.items() if options.methods == [m]), "patterns")
        data = TrainingSet(labelled, options, task)
        return _model(intake, data, _fit_named(data))


def _fit_named(data: TrainingSet) -> dict[str, Fit]:
    """A default method that is too large is skipped with a warning; a named one is an error."""
    options, by_trainer = data.options, dict[Any, list[str]]()
    if options.is_sparse and not options.methods:
        data.note("Skipped euclid and mahalanobis: the features are too many for them.", True)
    fits: dict[str, Fit] = {}
    refusals = []

    @contextlib.contextmanager
    def skipping(methods: list[str]) -> Iterator[None]:
        try:
            yield
        except TooLargeError as error:
            if options.methods:
                raise
            refusals.append(error)
            data.note(f"Skipped {', '.join(methods)} as too large: {error}", True)

    for method in methods_of(options):
        with skipping([method]):
            (trainer := trainer_of(method, options)).check_size(method, data)
            by_trainer.setdefault(trainer, []).append(method)
    # The first method's features are those of the figures, and the textbook's draw best.
    for trainer, methods in sorted(
        by_trainer.items(), key=lambda p: p[1][0] not in TEXTBOOK_METHODS
    ):
        with skipping(methods):
            if methods[0] in OF_TASKS.values():
                fits[methods[0]] = trainer.fit(data)
            else:
                fits |= fit_named(methods, trainer.named(methods, data), data, _outlier_rate(data))
    if not fits:
        raise refusals[-1]
    return fits


def _model(intake: Intake, data: TrainingSet, fits: dict[str, Fit]) -> tuple[FittedModel, Fit]:
    options, first = data.options, next(iter(fits.values()))
    changed = _changed_options(options)
    _note_idle_options(changed, fits, data)
    results = {method: _held_out_result(fit, data) for method, fit in fits.items()}
    ranking = sorted(
        fits,
        key=lambda m: (-round(np.nan_to_num(results[m].balanced_accuracy), 12), METHODS.index(m)),
    )
    best, task_of = fits[ranking[0]], {method: task for task, method in OF_TASKS.items()}
    of_patterns = [fits[method] for method in ranking if method not in task_of]
    rate, outlier_test = _outlier_rate(data) if of_patterns else 0.0, None
    if rate and data.has_sequences:
        outlier_test = fit_outlier_test(data, of_patterns[0].held, rate)
    # A rule that was named stays a forced choice among the labels as they are.
    is_forced = bool(of_patterns) and not options.auto
    ranks = [] if is_forced else data.taxonomy.ranks
    validation = Validation(
        scheme=best.scheme or _scheme(best, data),
        fitted=_fitted_results(fits, data),
        scored=results,
        tried=best.tried,
        by_length=best.by_length,
        by_rank=_rank_measures(best, data) if ranks else [],
        is_simulated=best.is_simulated,
    )
    if not (ranks or best.is_simulated):
        _note_unvalidated(data)
    if data.has_sequences and not data.is_plain and ranking[0] not in task_of:
        _note_confounders(best, results[ranking[0]].balanced_accuracy, data)
    summary = first.summary or FitSummary.of_kmers(
        [], np.empty(0), np.empty((len(data.classes), 0))
    )
    inputs = [f"{s.label}={s.path}" if s.label else s.path for s in intake.sources]
    model = FittedModel(
        task=task_of.get(ranking[0], "patterns"),
        classes=data.classes,
        ranks=ranks,
        prefixes=intake.prefixes if ranks else [],
        sizes=data.sizes.tolist(),
        priors=data.priors.tolist(),
        space=data.space,
        predictors={method: fit.predictor for method, fit in fits.items()},
        primary=ranking[0],
        is_forced_choice=is_forced,
        min_confidence={
            m: LINEAGE_CONFIDENCE if ranks else f.min_confidence for m, f in fits.items()
        },
        outlier_rate=rate,
        outlier_test=outlier_test,
        validation=validation,
        summary=summary,
        plane=_plane(first.predictor, summary, data),
        fingerprints=intake.fingerprints,
        words=data.words,
        provenance=Provenance(
            __version__, inputs, intake.reading, changed, _is_contest(data), intake.is_contest
        ),
        notes=data.notes,
        taxids=intake.taxids(data.taxonomy.names if ranks else data.classes),
    )
    return model, best


def _held_out_result(fit: Fit, data: TrainingSet) -> Result:
    held = fit.reported(fit.held[-1])
    rows, is_sample = held.is_scored, len(data.sample) < data.count
    return result_of(held.calls[rows], fit.examples[rows], data.sizes, is_sample)


def _rank_measures(fit: Fit, data: TrainingSet) -> list[Measure]:
    """At each rank, of the examples whose taxon there has others to learn from."""
    held, nearest, measures = fit.held[-1], fit.predictions.nearest, []
    is_fair = fit.reported(replace(held, is_scored=nearest >= 0)).is_scored
    for rank, taxa in zip(data.taxonomy.ranks, data.taxonomy.ancestors.T, strict=True):
        own = taxa[fit.examples.labels]
        has_kin = np.bincount(taxa + 1)[own + 1] > 1
        rows = is_fair & (own != NO_TAXON) & (held.is_scored | has_kin)
        is_right = (taxa[nearest] == own)[rows]
        measures.append(measure_of(rank, is_right, np.ones(len(is_right)), fit.examples.keys[rows]))
    return measures


def _fitted_results(fits: dict[str, Fit], data: TrainingSet) -> dict[str, Result]:
    examples = scored_among(data.sample, data)
    if data.options.auto:
        examples = at_most(examples, _AUTO_FITTED_RECORDS, data.options.seed)

    def result(fit: Fit) -> Result:
        slices = row_slices(len(examples), fit.predictor.width)
        found = (fit.predictor.predict([examples.records[rows]]) for rows in slices)
        calls = np.concatenate([np.where(each.tied, -1, each.nearest) for each in found])
        return result_of(calls, examples, data.sizes, len(examples) < data.count)

    return dict(zip(fits, ordered_map(result, fits.values(), data.options.threads), strict=True))


def _scheme(fit: Fit, data: TrainingSet) -> str:
    scheme, examples = data.plan.scheme, fit.examples
    if fit.tried:
        noun = "fragment" if data.fragment_length else "record"
        count = counted(int(np.count_nonzero(examples.folds == 0)), noun)
        return f"{count} that took no part in the choice, from {scheme}"
    if len(examples) < data.count and not (data.plan.holdout and len(data.sample) == data.count):
        return f"{scheme}, scored on a sample of {counted(len(examples), 'record')}"
    return scheme


def _note_unvalidated(data: TrainingSet) -> None:
    lowest, highest = spans_folds(data.sample, len(data.classes))
    if unseen := [data.classes[label] for label in np.flatnonzero(lowest == highest)]:
        lengths = data.sample.records.lengths[(lowest == highest)[data.sample.labels]]
        could_cut = data.has_sequences and lengths.min() >= _WORTH_CUTTING
        data.note(
            f"{counted(len(unseen), 'class')} not validated, with too few separate records to "
            f"have one held out: {some(unseen)}." + " Try --fragment 1000." * bool(could_cut),
            is_warning=True,
        )


def _note_confounders(fit: Fit, accuracy: float, data: TrainingSet) -> None:
    """If one number, normal in each class, calls the same held-out records about as well."""
    sample, held = data.sample, fit.examples[fit.reported(fit.held[-1]).is_scored]
    features = ((np.log(each.records.lengths), each.records.gc) for each in (sample, held))
    for name, known, asked in zip(["Length", "GC"] * bool(len(held)), *features, strict=False):
        calls = np.empty_like(held.labels)
        for fold, rows in groups_of(held.folds % 2):
            labels, values = (each[sample.folds % 2 != fold] for each in (sample.labels, known))
            sizes = np.maximum(np.bincount(labels, minlength=len(data.classes)), 1)
            means = np.bincount(labels, values, len(sizes)) / sizes
            spreads = np.bincount(labels, (values - means[labels]) ** 2, len(sizes)) / sizes + 1e-6
            calls[rows] = ((asked[rows, None] - means) ** 2 / spreads + np.log(spreads)).argmin(1)
        alone = measure_of(name, calls == held.labels, class_weights(held.labels), held.keys)
        (low, high), chance = alone.interval, 1 / len(np.unique(held.labels))
        # Three standard errors above chance, and perhaps nine tenths as far above as the model.
        if low - (high - low) / 4 > chance and high - chance >= 0.9 * (accuracy - chance):
            figures = f"{alone.accuracy:.1%} held out (balanced), and the model {accuracy:.1%}"
            data.note(f"{name} alone gets {figures}. Is it an artefact?")


def _note_idle_options(changed: dict[str, str], fits: dict[str, Fit], data: TrainingSet) -> None:
    used = {name for fit in fits.values() for name in fit.options_used}
    for name, value in changed.items():
        is_idle = value != "both" and all(name in _IDLE.get(method, ()) for method in fits)
        if is_idle or (name in _ESTIMATION_OPTIONS and name not in used):
            option = "-k" if name == "k" else "--" + name.replace("_", "-")
            hint = " Only lda, qda, bayes and sparse fisher use priors." * (name == "prior")
            hint += " It needs --estimator t." * (name == "nu")
            data.note(f"{option} has no effect on {', '.join(fits)}.{hint}", is_warning=True)


def _outlier_rate(data: TrainingSet) -> float:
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


def _plane(predictor: Predictor, summary: FitSummary, data: TrainingSet) -> Plane:
    drawn = at_most(data.sample, min(_DRAWN_RECORDS, max(20, BATCH_CELLS // len(data.classes))), 0)
    features = predictor.coordinates(drawn.records)
    if summary.selected:
        features = np.where(np.isin(summary.features, summary.selected), features, 0)
    known = np.isfinite(features).all(axis=1)
    directions = summary.coefficients
    if not dense_scorer(predictor):
        is_pair = len(data.classes) == 2 and features.shape[1] == 3
        directions = np.array([[1.0], [-1.0], [0.0]]) if is_pair else features[:0].T
    if not known.any():  # as when a class has a prior of 0
        features, known = np.zeros_like(features), ~known
    return Plane.through(features[known], drawn.labels[known], directions)


def _is_contest(data: TrainingSet) -> bool:
    return (
        data.has_sequences
        and [data.classes[label] for label in data.sample.labels[:21]] == [*"A" * 10, *"B" * 10]
        and is_training_set(data.sample.records.letters.strings())
    )


def _changed_options(options: TrainOptions) -> dict[str, str]:
    defaults, changed = TrainOptions(), {}
    for option in fields(TrainOptions):
        name, value = option.name, getattr(options, option.name)
        if name in ("threads", "keep_held_out") or value is None:
            continue
        if name in ("labels", "groups") and not isinstance(value, str | os.PathLike):
            continue
        text = ",".join(listed(value)) if isinstance(value, list | tuple | range) else str(value)
        if text and value != getattr(defaults, name):
            changed[name] = text
    return changed
