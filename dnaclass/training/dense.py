"""Learn the rules of means and covariances from composition, k-mer frequencies or a table."""

import numpy as np

from dnaclass.classifiers import DenseScorer, Scorer
from dnaclass.errors import TooLargeError, counted, some
from dnaclass.families.anatomy import Anatomy
from dnaclass.features.composition import Composition
from dnaclass.features.examples import Examples
from dnaclass.numerics.discriminants import RULES, GaussianFit, Recipe, needs_class_covariances
from dnaclass.numerics.leave_one_out import can_update, leave_one_out
from dnaclass.numerics.moments import Moments
from dnaclass.runtime.arrays import Floats, groups_of, row_slices
from dnaclass.runtime.lazy import lazy
from dnaclass.runtime.threads import ordered_map
from dnaclass.settings import TrainOptions
from dnaclass.training.intake import TrainingSet
from dnaclass.training.learner import Fitted, Learner, View

MAX_FEATURES_BY_CLASSES = 10_000_000
MAX_POOLED_CELLS = 32_000_000  # of the pooled covariance, or the rows that stand for it
MAX_CLASS_CELLS = 16_000_000  # of all the classes' covariances
MAX_CELLS_IN_MEMORY = 100_000_000


def needs_all_records(data: TrainingSet, options: TrainOptions) -> bool:
    return data.plan.leaves_one_out or options.estimator in ("t", "mve")


def check_size(method: str, data: TrainingSet, options: TrainOptions) -> None:
    width, classes = len(data.space.names), len(data.classes)
    size = f"{width:,} features and {classes:,} classes"
    remedy = "Use a smaller -k, fewer --columns, or --auto"
    if width * classes > MAX_FEATURES_BY_CLASSES:
        raise TooLargeError(
            f"{size} pass the limit of {MAX_FEATURES_BY_CLASSES:,} cells. {remedy}."
        )
    if width * min(width, data.count) > MAX_POOLED_CELLS:
        raise TooLargeError(f"the covariance of {width:,} features is too large. {remedy}.")
    if needs_all_records(data, options) and width * data.count > MAX_CELLS_IN_MEMORY:
        raise TooLargeError(
            f"--folds loo, t and mve hold every record's features, and {data.count:,} x {width:,} "
            f"passes their limit of {MAX_CELLS_IN_MEMORY:,}. Use --folds 5 and --estimator moment."
        )
    cells = width * int(np.minimum(width, data.sizes).sum())
    if needs_class_covariances(method, options) and cells > MAX_CLASS_CELLS:
        raise TooLargeError(
            f"{method} needs a covariance for each class, and with {size} those pass the limit of "
            f"{MAX_CLASS_CELLS:,} cells (the largest class: {data.classes[data.sizes.argmax()]}). "
            "Use a smaller -k, or pool them: --covariance pooled, or --method lda."
        )


class DenseLearner(Learner):
    """Keeps each fold's moments or, where `needs_all_records`, the features of `sample`."""

    def __init__(
        self,
        methods: list[str],
        data: TrainingSet,
        sample: Examples,
        priors: Floats,
        options: TrainOptions,
    ) -> None:
        self.methods, self._data, self._sample = methods, data, sample
        space = self._space = data.space
        has_words = isinstance(space, Composition) and bool(space.ks)
        self._recipe = Recipe(options, priors, space.distinct(), always_shrink=has_words)
        separate = any(needs_class_covariances(method, options) for method in methods)
        self._nothing = Moments(len(data.classes), len(space.names), separate)
        self._features: Floats | None = None
        self._by_fold: list[Moments] = []
        if needs_all_records(data, options):
            self._features = space.measure(sample.records)
        else:
            self._by_fold = self._fold_moments()

    def _fold_moments(self) -> list[Moments]:
        def measure(examples: Examples) -> list[tuple[int, Moments]]:
            features = self._space.measure(examples.records)
            return [
                (fold, self._nothing.empty_like().add(features[rows], examples.labels[rows]))
                for fold, rows in groups_of(examples.folds)
            ]

        width = len(self._space.names)
        parts = (batch[rows] for batch in self._data for rows in row_slices(len(batch), width // 4))
        by_fold = [self._nothing.empty_like() for _ in range(self._data.plan.count)]
        for measured in ordered_map(measure, parts, self._recipe.options.threads):
            for fold, moments in measured:
                by_fold[fold].merge(moments)
        return by_fold

    def _fit(self, without: int | None) -> GaussianFit:
        moments = self._nothing.empty_like()
        if self._features is not None:
            kept = self._sample.folds != without
            records = self._features[kept], self._sample.labels[kept]
            return GaussianFit(moments.add(*records), self._recipe, records)
        for fold, part in enumerate(self._by_fold):
            if fold != without:
                moments.merge(part)
        return GaussianFit(moments, self._recipe)

    @lazy
    def _whole(self) -> GaussianFit:
        return self._fit(None)

    def _scorers(self, fit: GaussianFit) -> dict[str, Scorer]:
        return {method: DenseScorer(self._space, RULES[method](fit)) for method in self.methods}

    def fit_without(self, fold: int) -> dict[str, Scorer]:
        return self._scorers(self._fit(fold))

    def leave_one_out(self, method: str, view: View) -> Floats | None:
        if self._features is None or not can_update(self._whole, method):
            return None
        features, labels, folds = self._features, self._sample.labels, self._sample.folds
        # The update takes out copies of one record, so a fold of unlike records needs a refit.
        _, firsts, unit, copies = np.unique(folds, True, True, True)
        unlike = (features != features[firsts[unit]]).any(axis=1) | (labels != labels[firsts[unit]])
        parts = []
        for part in row_slices(len(view.rows), features.shape[1] * len(self._data.classes)):
            rows, queries = view.rows[part], self._space.measure(view.records[part])
            left_out = features[rows], labels[rows], copies[unit[rows]]
            parts.append(leave_one_out(self._whole, method, *left_out, queries))
        costs = np.concatenate(parts)
        costs[(np.bincount(unit, unlike) > 0)[unit[view.rows]]] = np.nan
        return costs

    def fit_all(self) -> Fitted:
        fit, names = self._whole, self._space.names
        shrinkage = {"pooled": fit.pooled.shrinkage}
        if self._nothing.separate:
            for name, whitening in zip(self._data.classes, fit.by_class, strict=True):
                shrinkage[f"class {name}"] = whitening.shrinkage
        shrinkage = {name: weight for name, weight in shrinkage.items() if weight}
        anatomy = Anatomy(
            features=names,
            separation=fit.explained,
            means=fit.pooled_moments.means,
            coefficients=fit.variates[0],
            proportion_of_trace=fit.variates[1],
            selected=[names[column] for column, _ in fit.steps],
            wilks_lambda=[wilks for _, wilks in fit.steps],
            shrinkage=shrinkage,
        )
        return Fitted(self._scorers(fit), anatomy, self._notes(fit, shrinkage))

    def _notes(self, fit: GaussianFit, shrinkage: dict[str, float]) -> list[str]:
        notes, options, classes = [], self._recipe.options, self._data.classes
        unused = self._recipe.candidates.copy()
        unused[fit.columns] = False
        if unused.any() and not options.select:
            names = some(self._space.names[column] for column in np.flatnonzero(unused))
            dropped = counted(int(unused.sum()), "column")
            notes.append(f"Dropped {dropped} as constant or dependent (collinear): {names}.")
        if shrinkage and self.methods != ["euclid"]:
            cause = "too few records, or features constant or collinear within classes"
            if options.shrinkage or self._recipe.always_shrink:
                cause = "as asked" if options.shrinkage else "as always with k-mers"
            weights = some(f"{name} {weight:.3g}" for name, weight in shrinkage.items())
            notes.append(f"Shrinkage toward the pooled diagonal ({cause}): {weights}.")
        if self._nothing.separate and (lone := np.flatnonzero(self._data.sizes == 1)).size:
            lone_names = some(classes[label] for label in lone)
            notes.append(f"A class of one record takes the pooled covariance: {lone_names}.")
        if fit.steps:
            steps = (f"{self._space.names[column]} {wilks:.4g}" for column, wilks in fit.steps)
            notes.append(f"Selected, with Wilks' lambda after each step: {some(steps, 30)}.")
        if fit.untrimmed:
            small = some(classes[label] for label in fit.untrimmed)
            notes.append(
                f"mve kept every record of the classes too small or flat to trim: {small}."
            )
        return notes
