"""The rules of means and covariances, on composition, k-mer frequencies or a table's columns."""

import numpy as np

from dnaclass.errors import TooLargeError, counted, some
from dnaclass.io.records import Records
from dnaclass.io.texts import Texts
from dnaclass.kmers.blocks import Block, Blocks
from dnaclass.kmers.composition import Composition, Projector
from dnaclass.kmers.contributions import KmerRule
from dnaclass.kmers.counting import reverse_complements
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import Examples, View
from dnaclass.learning.facts import FitSummary, Scatters
from dnaclass.learning.features import Space
from dnaclass.learning.predictor import Attributions
from dnaclass.learning.scorer import Candidate, Learner, Scorer
from dnaclass.methods.discriminant.fit import (
    RULES,
    GaussianFit,
    Recipe,
    can_update,
    leave_one_out,
    needs_class_covariances,
)
from dnaclass.methods.discriminant.moments import Moments, Scatter
from dnaclass.runtime.arrays import BATCH_CELLS, Floats, groups_of, row_slices
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.runtime.process import require_memory
from dnaclass.runtime.threads import ordered_map, thread_count
from dnaclass.settings import TrainOptions
from dnaclass.stats.attribution import Rivals, largest_terms, linear_terms
from dnaclass.stats.rules import MatrixMap, Rule, SharedMetricRule

_MAX_LOOKED_UP_DIMENSIONS = 64  # beyond this, a matrix product is quicker
MAX_FEATURES_BY_CLASSES = 10_000_000
MAX_POOLED_CELLS = 32_000_000  # of the pooled covariance, or the rows that stand for it
MAX_CLASS_CELLS = 16_000_000  # of all the classes' covariances
MAX_CELLS_IN_MEMORY = 100_000_000
_SUBSEQUENCE_CELLS, _LEAST_SUBSEQUENCES = 2_500_000, 200
# What `inspect` needs is kept up to these sizes, and gathered for it alone up to the last two.
_KEPT_COLUMNS, _KEPT_CELLS = 400, 1_000_000
_GATHERED_COLUMNS, _GATHERED_CLASSES = 100, 100


@bundle
class DenseScorer(Scorer, tag="gaussian", keys="space rule"):
    space: Space
    rule: Rule

    def __post_init__(self) -> None:
        self.strand, self.features = getattr(self.space, "strand", "forward"), self.space

    def __str__(self) -> str:
        return str(self.space)

    @lazy
    def _projector(self) -> Projector | None:
        rule, space = self.rule, self.space
        if not (isinstance(space, Composition) and space.ks and isinstance(rule, SharedMetricRule)):
            return None
        if not isinstance(rule.mapping, MatrixMap):
            return None
        dimensions = rule.centres.shape[1]
        if not 0 < dimensions <= min(_MAX_LOOKED_UP_DIMENSIONS, len(space.names) // 4):
            return None
        return space.projector(rule.origin, rule.mapping.matrix)

    @property
    def width(self) -> int:  # type: ignore[override]
        return len(self.rule.offsets) + (0 if self._projector else len(self.space.names))

    def costs(self, records: Records) -> Floats:
        if records.sequences is None:
            return self.rule.costs(self.space.measure(records))
        return self.costs_of(self.tally(records))

    def tally(self, records: Records) -> Floats:
        assert isinstance(self.space, Composition)
        return (self._projector or self.space).tally(records)

    def costs_of(self, tally: Floats) -> Floats:
        if self._projector and isinstance(self.rule, SharedMetricRule):
            return self.rule.costs_at(self._projector.finish(tally))
        assert isinstance(self.space, Composition)
        return self.rule.costs(self.space.finish(tally))

    @lazy
    def _slopes(self) -> Floats | None:
        return linear_terms(self.rule).T.copy() if isinstance(self.rule, SharedMetricRule) else None

    def explain(self, records: Records, most: int) -> Attributions:
        rivals, features = Rivals.of(self.costs(records)), self.space.measure(records)
        found = largest_terms(self.rule, self._slopes, features, rivals, most)
        return Attributions.of(found, rivals, Texts.of(self.space.names).__getitem__)

    def kmer_rules(self) -> list[KmerRule]:
        """A linear rule on frequencies is a sum over k-mers, and composition one over bases."""
        space = self.space
        if self._slopes is None or not isinstance(space, Composition):
            return []
        na, nt, ng = self._slopes.T[:3]
        slopes = np.vstack([na, 0 * na, ng, nt, self._slopes.T[3:]])
        blocks = Blocks([Block("1" * k) for k in [1, *space.ks]], "forward")
        if space.strand == "both":
            edges = zip(blocks.edges, [1, *space.ks], strict=False)
            twins = [first + reverse_complements(np.arange(4**k), k) for first, k in edges]
            slopes = (slopes + slopes[np.concatenate(twins)]) / 2
        return [KmerRule(blocks, np.arange(len(slopes), dtype=np.int32), slopes, 1, False)]


def _needs_all_records(data: TrainingSet) -> bool:
    return data.leaves_one_out or data.options.estimator in ("t", "mve")


def check_size(method: str, data: TrainingSet) -> None:
    width, classes, options = len(data.space.names), len(data.classes), data.options
    size = f"{width:,} features and {classes:,} classes"
    remedy = "Use a smaller -k, or --auto" if data.has_sequences else "Use fewer --columns"
    if width * classes > MAX_FEATURES_BY_CLASSES:
        raise TooLargeError(
            f"{size} pass the limit of {MAX_FEATURES_BY_CLASSES:,} cells. {remedy}."
        )
    if width * min(width, data.count) > MAX_POOLED_CELLS:
        raise TooLargeError(f"the covariance of {width:,} features is too large. {remedy}.")
    if _needs_all_records(data) and width * data.count > MAX_CELLS_IN_MEMORY:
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
    held = 2 * width * min(width, data.count) + 3 * cells * needs_class_covariances(method, options)
    fits = min(thread_count(options.threads), data.fold_count) + 1
    if (size_in_bytes := 8 * held * fits) > 8 * BATCH_CELLS:
        require_memory(size_in_bytes, f"{method} on {size}", f"{remedy}.")


class DenseLearner(Learner):
    """Keeps each fold's moments or, where `_needs_all_records`, their features."""

    exact_methods = ("lda", "qda")

    def __init__(self, methods: list[str], data: TrainingSet) -> None:
        self.methods, self._data = methods, data
        options, priors = data.options, data.priors
        self.options_used = _options_used(methods, options)
        space = self._space = data.space
        has_kmers = isinstance(space, Composition) and bool(space.ks)
        self._recipe = Recipe(options, priors, space.distinct(), always_shrink=has_kmers)
        self._by_class = any(needs_class_covariances(method, options) for method in methods)
        classes, width = len(data.classes), len(space.names)
        is_small = width <= _GATHERED_COLUMNS and classes <= _GATHERED_CLASSES
        self._nothing = Moments(classes, width, self._by_class or is_small)
        self._features: Floats | None = None
        self._by_fold: list[Moments] = []
        if _needs_all_records(data):
            self._sample = data.drawn(data.count)
            self._features = space.measure(self._sample.records)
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
        by_fold = [self._nothing.empty_like() for _ in range(self._data.fold_count)]
        for measured in ordered_map(measure, parts, self._recipe.options.threads):
            for fold, moments in measured:
                by_fold[fold].merge(moments)
        # Every fit needs the matrix, and would else multiply the other folds' rows anew.
        if not self._nothing.separate and self._data.count > 2 * width and len(by_fold) <= 10:
            scatters = [moments.scatters[0] for moments in by_fold]
            list(ordered_map(Scatter.multiply_out, scatters, self._recipe.options.threads))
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

    def fit(self, without: int | None) -> dict[str, Scorer]:
        fit = self._whole if without is None else self._fit(without)
        return {method: DenseScorer(self._space, RULES[method](fit)) for method in self.methods}

    def views(self, usual: list[View]) -> list[View]:
        """Subsequences only set a temperature, so fewer do where they are costly."""
        *parts, whole = usual
        most = max(
            _LEAST_SUBSEQUENCES,
            _SUBSEQUENCE_CELLS // max(len(self._data.classes), len(self._space.names)),
        )
        for index, view in enumerate(parts):
            if (count := len(view.examples)) > most:
                parts[index] = View(view.examples[np.arange(most) * count // most], view.length)
        return [*parts, whole]

    def shortcut(self, method: str, view: View, costs: Floats) -> None:
        if self._features is None or not (
            self._data.leaves_one_out and can_update(self._whole, method)
        ):
            return
        features, labels, folds = self._features, self._sample.labels, self._sample.folds
        # The update takes out copies of one record, so a fold of unlike records needs a refit.
        units, firsts, unit, copies = np.unique(folds, True, True, True)
        unlike = (features != features[firsts[unit]]).any(axis=1) | (labels != labels[firsts[unit]])
        own = np.searchsorted(units, view.examples.folds)
        for part in row_slices(len(own), features.shape[1] * len(self._data.classes)):
            rows, queries = firsts[own[part]], self._space.measure(view.examples.records[part])
            left_out = features[rows], labels[rows], copies[own[part]]
            costs[part] = leave_one_out(self._whole, method, *left_out, queries)
        costs[(np.bincount(unit, unlike) > 0)[own]] = np.nan

    def summary(self) -> FitSummary:
        fit, names = self._whole, self._space.names
        shrinkage = {"pooled": fit.pooled.shrinkage}
        if self._by_class:
            for name, whitening in zip(self._data.classes, fit.by_class, strict=True):
                shrinkage[f"class {name}"] = whitening.shrinkage
        shrinkage = {name: weight for name, weight in shrinkage.items() if weight}
        for note in self._notes(fit, shrinkage):
            self._data.note(note)
        return FitSummary(
            features=names,
            separation=fit.explained,
            means=fit.pooled_moments.means,
            coefficients=fit.variates[0],
            proportion_of_trace=fit.variates[1],
            selected=[names[column] for column, _ in fit.steps],
            wilks_lambda=[wilks for _, wilks in fit.steps],
            shrinkage=shrinkage,
            scatters=_scatters_of(fit),
        )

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
        if self._by_class and (lone := np.flatnonzero(self._data.sizes == 1)).size:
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


def _scatters_of(fit: GaussianFit) -> Scatters:
    columns, moments, pooled = fit.columns, fit.moments, fit.pooled
    solved = pooled.then(pooled.apply(fit.pooled_moments.means).T).T.copy()
    scatters = Scatters(columns, solved, None, moments.means[:, :0], None, None)
    if len(columns) <= _KEPT_COLUMNS:
        scatters.whitening, scatters.means = pooled.mapping, moments.means[:, columns]
        scatters.within = moments.within().among(columns)
        labels = range(len(moments.counts))
        if moments.separate and len(labels) * len(columns) ** 2 <= _KEPT_CELLS:
            scatters.by_class = np.array(
                [moments.scatters[label].among(columns) for label in labels]
            )
    return scatters


def _options_used(methods: list[str], options: TrainOptions) -> frozenset[str]:
    uses = {
        "prior": {"lda", "qda"} & set(methods),
        "covariance": "mahalanobis" in methods,
        "nu": options.estimator == "t",
        "shrinkage": methods != ["euclid"],
    }
    return frozenset(["estimator", "tol", "select", *(name for name in uses if uses[name])])


def named(methods: list[str], data: TrainingSet) -> list[Candidate]:
    return [Candidate(methods[0], str(data.space), lambda data: [DenseLearner(methods, data)])]
