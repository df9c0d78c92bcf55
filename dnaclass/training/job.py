"""The training job: read, choose the learners, cross-validate, fit on everything."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from dnaclass import __version__
from dnaclass.classifiers import Classifier, DenseScorer, Scorer, plane_features
from dnaclass.errors import DnaclassError, counted, some
from dnaclass.families.anatomy import Anatomy
from dnaclass.features.examples import Examples
from dnaclass.formats import bundled
from dnaclass.formats.stream import Source
from dnaclass.model.fitted import FittedModel, Note, Provenance, Result, Trial, Validation
from dnaclass.numerics.confidence import POSTERIOR
from dnaclass.numerics.limits import Limits
from dnaclass.numerics.plane import Plane
from dnaclass.runtime.arrays import Floats, scrambled
from dnaclass.runtime.progress import progress
from dnaclass.runtime.threads import ordered_map, single_threaded_blas
from dnaclass.settings import METHODS, TrainOptions, listed
from dnaclass.training import dense, validation
from dnaclass.training.by_hand import named_learners
from dnaclass.training.intake import TrainingSet, read_training_set
from dnaclass.training.learner import Learner, View, costs_in_slices
from dnaclass.training.priors import class_priors

AUTO_OUTLIER_RATE = 0.01
LEAST_RECORDS_FOR_OUTLIERS = 200
_SAMPLE_RECORDS = 30_000
_SAMPLE_BASES = 12_000_000
_SAMPLE_CELLS = 10_000_000
_LEAST_SAMPLE = 1_000
_ENOUGH_TO_CALIBRATE = 1_500
_DRAWN_RECORDS = 600
_WORTH_CUTTING = 5_000


@dataclass
class Training:
    model: FittedModel
    held_out: Examples  # the validated records,
    held_out_costs: Floats  # and their costs under the primary method


def train_model(sources: Sequence[Source], options: TrainOptions) -> Training:
    with single_threaded_blas(), read_training_set(sources, options) as data:
        return _Job(sources, data, options).run()


class _Job:
    def __init__(self, sources: Sequence[Source], data: TrainingSet, options: TrainOptions) -> None:
        self.sources, self.data, self.options = sources, data, options
        self.notes = [Note(text, is_warning=True) for text in data.warnings]
        self.notes += map(Note, data.remarks)
        self.priors = class_priors(options.prior, data.classes, data.sizes)
        progress.begin("Fitting")
        self.sample = data.sample(self._sample_size())
        self.trials: list[Trial] = []

    def _warn(self, text: str) -> None:
        self.notes.append(Note(text, is_warning=True))

    def _sample_size(self) -> int:
        data, options = self.data, self.options
        if options.keep_held_out or dense.needs_all_records(data, options):
            return data.count
        width = max(len(data.space.names), 2 * len(data.classes))
        by_bases = _SAMPLE_BASES * data.count // max(1, data.bases)
        return max(_LEAST_SAMPLE, min(_SAMPLE_RECORDS, _SAMPLE_CELLS // width, by_bases))

    def _learners(self) -> list[Learner]:
        inputs = self.data, self.sample, self.priors, self.options
        if not self.options.auto:
            return named_learners(*inputs, self._warn)
        from dnaclass.training.auto import choose_learner

        learner, self.trials = choose_learner(*inputs)
        return [learner]

    def _views(self, learners: list[Learner]) -> list[View]:
        folds = self.data.plan.held_out
        if self.options.auto:  # more folds than calibration needs would only take time
            running = np.cumsum(np.bincount(self.sample.folds))
            folds = folds[: np.searchsorted(running, _ENOUGH_TO_CALIBRATE) + 1]
        rows = np.flatnonzero(self.sample.folds < len(folds))
        if not len(rows):
            raise DnaclassError("--holdout leaves no record to hold out. Give a larger share.")
        special = next(filter(None, (learner.special_lengths for learner in learners)), None)
        return validation.views_of(self.sample, rows, self.options.seed, special)

    def run(self) -> Training:
        data, options, sample = self.data, self.options, self.sample
        learners = self._learners()
        methods = [method for learner in learners for method in learner.methods]
        views = self._views(learners)
        costs: dict[str, list[Floats]] = {}
        fits = []
        for learner in learners:
            found, fit = validation.validate_and_fit(
                learner, sample, views, data.plan.leaves_one_out, options.threads
            )
            costs |= found
            fits.append(fit)
        progress.begin("Calibrating")
        scorers = {method: scorer for fit in fits for method, scorer in fit.scorers.items()}
        self.notes += [Note(text) for fit in fits for text in fit.notes]
        # Only fold 0 took no part in the choices of --auto.
        reported = (sample.folds[views[-1].rows] == 0) | (not options.auto)
        held_out = sample[views[-1].rows[reported]]
        results = {m: self._result(costs[m][-1][reported], held_out) for m in methods}
        primary = max(
            sorted(methods, key=METHODS.index),
            key=lambda method: round(np.nan_to_num(results[method].balanced_accuracy), 12),
        )
        rate = self._outlier_rate()
        outlier_test = None
        if rate and data.has_sequences:
            from dnaclass.training.outliers import fit_outlier_test

            outlier_test = fit_outlier_test(data, sample, views, costs[primary], rate)
        model = FittedModel(
            classes=data.classes,
            sizes=data.sizes.tolist(),
            priors=self.priors.tolist(),
            space=data.space,
            classifiers={
                m: self._classifier(m, scorers[m], costs[m], views, rate) for m in methods
            },
            primary=primary,
            outlier_rate=rate,
            outlier_test=outlier_test,
            validation=self._validation(scorers, results, len(held_out)),
            anatomy=fits[0].anatomy,
            plane=self._plane(next(iter(scorers.values())), fits[0].anatomy),
            provenance=self._provenance(),
            notes=self.notes,
        )
        return Training(model, held_out, costs[primary][-1][reported])

    def _result(self, costs: Floats, examples: Examples) -> Result:
        is_sampled = len(self.sample) < self.data.count
        return validation.result_of(costs, examples, self.data.sizes if is_sampled else None)

    def _validation(
        self, scorers: Mapping[str, Scorer], held_out: dict[str, Result], count: int
    ) -> Validation:
        scheme, sample = self.data.plan.scheme, self.sample
        if self.options.auto:
            scheme = f"{counted(count, 'record')} that took no part in the choice, from {scheme}"
        elif len(sample) < self.data.count:
            scheme += f", scored on a sample of {counted(count, 'record')}"
        recall = next(iter(held_out.values())).recall
        if unseen := [self.data.classes[label] for label in np.flatnonzero(np.isnan(recall))]:
            lengths = sample.records.lengths[np.isnan(recall)[sample.labels]]
            could_cut = (
                self.data.has_sequences and lengths.min(initial=_WORTH_CUTTING) >= _WORTH_CUTTING
            )
            self._warn(
                f"{counted(len(unseen), 'class')} not validated, with too few separate records to "
                f"have one held out: {some(unseen)}." + " Try --fragment 1000." * bool(could_cut)
            )

        def fitted(method: str) -> Result:
            return self._result(costs_in_slices(scorers[method], sample.records), sample)

        results = ordered_map(fitted, scorers, self.options.threads)
        return Validation(scheme, dict(zip(scorers, results, strict=True)), held_out, self.trials)

    def _outlier_rate(self) -> float:
        rate, is_enough = self.options.outlier_rate, self.data.count >= LEAST_RECORDS_FOR_OUTLIERS
        if rate is None:
            return AUTO_OUTLIER_RATE if self.options.auto and is_enough else 0.0
        if rate and rate * (self.data.count + 1) < 1:
            self._warn(
                f"{counted(self.data.count, 'record')} cannot set a limit for an outlier rate of "
                f"{rate:g}; the worst of them sets it, which refuses more."
            )
        return rate

    def _classifier(
        self, method: str, scorer: Scorer, costs: list[Floats], views: list[View], rate: float
    ) -> Classifier:
        is_exact = method in ("lda", "qda")
        calibration = (
            POSTERIOR
            if is_exact
            else validation.calibrated(scorer, costs, views, self.sample.labels)
        )
        limits = None
        if rate and isinstance(scorer, DenseScorer):
            closeness = [-found.min(axis=1, keepdims=True) for found in costs]
            limits = Limits.at_rate(rate, [view.length for view in views], closeness)
        return Classifier(scorer, calibration, is_exact or method == "bayes", limits)

    def _plane(self, scorer: Scorer, anatomy: Anatomy) -> Plane:
        drawn = self.sample[np.argsort(scrambled(np.arange(len(self.sample))))[:_DRAWN_RECORDS]]
        features = plane_features(scorer, drawn.records)
        known = ~np.isnan(features).any(axis=1)
        directions = anatomy.coefficients
        if not isinstance(scorer, DenseScorer):
            is_pair = len(self.data.classes) == 2
            directions = np.array([[1.0], [-1.0], [0.0]]) if is_pair else features[:0].T
        return Plane.through(features[known], drawn.labels[known], directions)

    def _provenance(self) -> Provenance:
        defaults, changed = TrainOptions(), {}
        for field in fields(TrainOptions):
            value = getattr(self.options, field.name)
            if field.name in ("threads", "keep_held_out") or value is None:
                continue
            if field.name == "labels" and not isinstance(value, str | os.PathLike):
                continue
            text = (
                ",".join(listed(value)) if isinstance(value, list | tuple | range) else str(value)
            )
            if text and value != getattr(defaults, field.name):
                changed[field.name] = text
        sample = self.sample
        is_contest = (
            self.data.has_sequences
            and [self.data.classes[label] for label in sample.labels[:21]] == [*"A" * 10, *"B" * 10]
            and bundled.is_training_set(sample.records.letters.strings())
        )
        inputs = [f"{s.label}={s.path}" if s.label else s.path for s in self.sources]
        return Provenance(__version__, inputs, self.data.label_source, changed, is_contest)
