"""Hold out, fit and calibrate the learners of a lineup, and measure how they did."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.families.interface import HeldOut, Learner, Scorer, Verdicts, View
from dnaclass.features.examples import Examples
from dnaclass.labels.taxonomy import NO_TAXON
from dnaclass.model.calibration import CostCalibration
from dnaclass.model.classifier import Band, Blend, Classifier, Wanted, read_costs
from dnaclass.model.facts import Measure
from dnaclass.numerics.confidence import POSTERIOR
from dnaclass.numerics.limits import Limits
from dnaclass.runtime.arrays import Flags, Ints, Rows
from dnaclass.runtime.bundles import bundle
from dnaclass.runtime.progress import progress
from dnaclass.runtime.resources import require_memory
from dnaclass.training import search
from dnaclass.training.dataset import SpooledSet
from dnaclass.training.held_out import (
    at_most,
    class_weights,
    hold_out,
    judged,
    measure_of,
    softmax_of,
    usual_length,
    views_of,
)
from dnaclass.training.lineup import Lineup, Post

MAX_KEPT_CELLS = 100_000_000
_SCORED_CELLS = 10_000_000
_LEAST_SCORED = 200
_TABLES_OF_COSTS = 6  # for the usual methods and lengths
_ENOUGH_TO_CALIBRATE = 1_500


def scored_among(examples: Examples, data: SpooledSet) -> Examples:
    """Their costs take records x classes numbers, so with many classes fewer are scored."""
    return at_most(examples, max(_LEAST_SCORED, _SCORED_CELLS // len(data.classes)), data.plan.seed)


@bundle
class Fit:
    """One method, and for each of its bands the held-out costs in each view."""

    classifier: Classifier
    held: list[list[HeldOut]]
    whole: int  # the view of the examples as they are; only a view of long pieces comes after it
    is_chosen: bool  # by --auto, in which fold 0 alone took no part

    @property
    def examples(self) -> Examples:
        return self.held[0][self.whole].view.examples

    def verdicts(self, wanted: Wanted) -> Verdicts:
        """Of the whole examples, each in its band."""
        lengths = self.examples.records.lengths

        def of_band(band: int, rows: Rows) -> Verdicts:
            costs = self.held[band][self.whole].costs[rows]
            return read_costs(self.classifier.bands[band], costs, lengths[rows], wanted)

        return self.classifier.merged(lengths, of_band)

    def as_classified(self, view: int) -> HeldOut:
        """A view with each example's call from the band that would take it."""
        each = [band[view] for band in self.held]
        bands = self.classifier.bands_of(each[0].view.examples.records.lengths)
        calls = np.choose(bands, [held.calls for held in each])
        return replace(
            each[0], calls=calls, judgeable=np.choose(bands, [h.judgeable for h in each])
        )

    def reported(self, held: HeldOut) -> Flags:
        return held.judgeable & ((held.view.examples.folds == 0) | (not self.is_chosen))  # type: ignore[no-any-return]

    def band_measures(self) -> list[Measure]:
        """Each band at the judged length that stands for it, or a lone band at every length."""
        if len(self.held) == 1:
            rows = [(f"{held.view.length:,} bases", held) for held in self.held[0]]
        else:
            short = search.short_length(self.held[0][self.whole].view.length)
            reads = min(self.held[0], key=lambda held: abs(held.view.length - short))
            rows = [
                (f"{self.classifier.lengths_of(band)}, judged at {held.view.length:,}", held)
                for band, held in enumerate([reads, self.held[1][self.whole], self.held[2][-1]])
            ]
        measures = []
        for scope, held in rows:
            labels, calls = (
                each[self.reported(held)] for each in (held.view.examples.labels, held.calls)
            )
            measures.append(measure_of(scope, labels == calls, class_weights(labels)))
        return measures

    def rank_measures(self, data: SpooledSet) -> list[Measure]:
        """At each rank, of the examples whose taxon there has others to learn from."""
        held, ancestors = self.as_classified(self.whole), data.taxonomy.ancestors
        is_fair = self.reported(
            replace(held, judgeable=~np.asarray(np.isnan(held.costs).all(axis=1)))
        )
        nearest: Ints = self.verdicts(Wanted()).nearest
        measures = []
        for rank, taxa in zip(data.taxonomy.ranks, ancestors.T, strict=True):
            own = taxa[held.view.examples.labels]
            has_kin = np.bincount(taxa + 1)[own + 1] > 1
            rows = is_fair & (own != NO_TAXON) & (held.judgeable | has_kin)
            is_right = ((nearest >= 0) & (taxa[nearest] == own))[rows]
            measures.append(
                measure_of(rank, is_right, np.full(len(is_right), 1 / max(1, len(is_right))))
            )
        return measures


def fit_lineup(lineup: Lineup, data: SpooledSet, outlier_rate: float) -> dict[str, Fit]:
    learners, is_chosen = lineup.learners, bool(lineup.trials)
    usual: list[View] = []
    found: dict[Learner, tuple[dict[str, list[HeldOut]], dict[str, Scorer]]] = {}
    longer = _longer_views(data) if is_chosen else []

    def usual_views() -> list[View]:
        usual[:] = usual or _usual_views(data, is_chosen)
        return usual

    progress.begin("Cross-validating", len(learners))
    for learner in learners:
        views = [*learner.views(usual_views), *longer]
        found[learner] = hold_out(learner, views, data.sample, data.options.threads, True)
    progress.begin("Calibrating")
    fits = {}
    for method, posts in lineup.posts.items():
        bands, held = zip(
            *(_band(post, method, found, data, outlier_rate) for post in posts), strict=True
        )
        classifier = Classifier(list(bands), len(bands) // 2)
        fits[method] = Fit(classifier, list(held), len(held[0]) - 1 - len(longer), is_chosen)
    return fits


def _held_folds(data: SpooledSet) -> int:
    """With --auto, more folds than calibration needs would only take time."""
    count = len(data.plan.held_out)
    if not data.options.auto or data.options.keep_held_out:
        return count
    running = np.cumsum(np.bincount(data.sample.folds))
    return min(count, int(np.searchsorted(running, _ENOUGH_TO_CALIBRATE)) + 1)


def _usual_views(data: SpooledSet, is_chosen: bool) -> list[View]:
    examples = data.sample[data.sample.folds < _held_folds(data)]
    if not len(examples):
        raise DnaclassError("--holdout leaves no record to hold out. Give a larger share.")
    if not data.options.keep_held_out:
        examples = scored_among(examples, data)
    elif len(examples) * len(data.classes) > MAX_KEPT_CELLS:
        raise TooLargeError(
            f"--cv-output holds a score for each of {len(examples):,} records and "
            f"{len(data.classes):,} classes, past the limit of {MAX_KEPT_CELLS:,}. Leave it out, "
            "or hold out fewer records with --holdout."
        )
    size = 8 * len(examples) * len(data.classes) * _TABLES_OF_COSTS
    require_memory(size, "holding out records", "Name one --method, and leave out --cv-output.")
    short = [search.short_length(usual_length(examples))] * is_chosen
    return views_of(examples, data.options.seed, short)


def _longer_views(data: SpooledSet) -> list[View]:
    if not data.piece_length:
        return []
    length = search.LONG_FACTOR * data.piece_length
    examples = data.stretches(length)
    examples = scored_among(examples[examples.folds < _held_folds(data)], data)
    return [View(examples, length)] * (len(np.unique(examples.labels[examples.folds == 0])) > 1)


def _band(
    post: Post, method: str,
    found: dict[Learner, tuple[dict[str, list[HeldOut]], dict[str, Scorer]]],
    data: SpooledSet, outlier_rate: float,
) -> tuple[Band, list[HeldOut]]:  # fmt: skip
    learners = post.members
    names = [method if method in each.methods else each.methods[0] for each in learners]
    parts = [found[each][0][name] for each, name in zip(learners, names, strict=True)]
    scorers = [found[each][1][name] for each, name in zip(learners, names, strict=True)]
    scorer, held = scorers[0], parts[0]
    if post.blending:
        scorer = Blend(scorers, post.blending.weights, post.blending.offsets)
        held = [_blended(scorer, each, data) for each in zip(*parts, strict=True)]
    fitting = [each for each in held if post.only_length in (None, each.view.length)]
    calibration = learners[0].calibration(names[0], fitting)
    if calibration is None:
        is_exact = method in learners[0].exact_methods
        # One method's scores must mean the same in every band.
        are_posteriors = all(
            each.gives_posteriors for each in (found if data.options.auto else learners)
        )
        limits = None
        if outlier_rate and scorer.features:
            closeness = [-each.costs.min(axis=1, keepdims=True) for each in held]
            limits = Limits.at_rate(outlier_rate, [each.view.length for each in held], closeness)
        softmax = POSTERIOR if is_exact else softmax_of(fitting)
        calibration = CostCalibration(softmax, is_exact or are_posteriors, limits)
    return Band(post.least, scorer, calibration), held


def _blended(blend: Blend, parts: Sequence[HeldOut], data: SpooledSet) -> HeldOut:
    return judged(parts[0].view, blend.joined([part.costs for part in parts]), data.sample, blend)
