"""Choose among candidates by one held-out measure: the Brier score, with classes weighed equally.

The same search picks the scorers of --auto, and the strand and the penalty of a named method.
"""

import math
from collections.abc import Sequence
from dataclasses import field, replace
from itertools import compress

import numpy as np

from dnaclass.errors import TooFewError, TooLargeError, some
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import Examples, View
from dnaclass.learning.facts import CandidateResult, FitSummary
from dnaclass.learning.held_out import (
    HeldOut,
    at_most,
    class_weights,
    hold_out,
    rotated,
    spans_folds,
    subsequences,
    usual_length,
)
from dnaclass.learning.scorer import Candidate, Learner, Scorer
from dnaclass.runtime.arrays import Floats, scrambled
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.runtime.process import progress
from dnaclass.runtime.threads import available_cpus, ordered_map
from dnaclass.stats.logistic import Blending, blending

SHORT, USUAL, _ROTATED = range(3)  # the views that candidates are scored in
READ = 150
_EQUAL = 0.002  # losses closer than this are a tie
_LEAD = 2.0  # in standard errors: what a blend must gain
_MOST_BLENDED, _MOST_OFFSETS = 3, 8
# What the search may spend: examples to fit on, and of those, examples to judge by.
_MOST_RECORDS, _MOST_BASES = 12_000, 8_000_000
_ENOUGH_RECORDS, _ENOUGH_BASES, _MOST_CELLS = 6_000, 1_500_000, 2_000_000
_LEAST_RECORDS, _LEAST_TO_CHOOSE = 200, 50
_INNER_FOLDS = 4
_MOST_AT_ONCE = 3  # each may hold a large matrix


@bundle
class Entry:
    """A candidate at its best penalty, with its costs and losses in each view."""

    candidate: Candidate
    step: int = 0  # among the candidate's learners
    held: dict[int, HeldOut] = field(default_factory=dict)
    losses: dict[int, Floats] = field(default_factory=dict)
    accuracies: dict[int, float] = field(default_factory=dict)
    outcome: str = ""

    def result(self) -> CandidateResult:
        validating = len(self.losses.get(USUAL, ()))
        names = self.candidate.method, self.candidate.features
        return CandidateResult(
            *names, self.accuracies.get(USUAL), self.accuracies.get(SHORT), validating, self.outcome
        )


def short_length(usual: int) -> int:
    return max(1, min(READ, 3 * usual // 4))


class Search:
    """Candidates fitted on the same examples, and judged on the same held-out ones."""

    def __init__(self, data: TrainingSet, pool: Examples, folds: int) -> None:
        """Those come from up to `folds` of the pool's folds, as many as it takes."""
        seed = data.options.seed
        order = np.argsort(scrambled(np.arange(len(pool)), seed))[:_MOST_RECORDS]
        fitting = np.searchsorted(np.cumsum(pool.records.lengths[order]), _MOST_BASES)
        pool = pool[np.sort(order[: max(fitting, _LEAST_RECORDS)])]
        self.data, self.folds = data.narrowed(pool), list[int]()
        lowest, highest = spans_folds(pool, len(data.classes))
        self._is_known = lowest != highest
        validating = pool[:0]
        for fold in np.unique(pool.folds)[:folds].tolist():
            others = pool.labels[pool.folds != fold]
            is_enough = len(np.unique(validating.keys)) >= _LEAST_TO_CHOOSE and (
                len(validating) >= _ENOUGH_RECORDS
                or validating.records.lengths.sum() >= _ENOUGH_BASES
            )
            if len(others) and others.min() != others.max() and not is_enough:
                self.folds.append(fold)
                validating = self.validating_among(pool)
        self.views = {USUAL: View(validating, usual_length(pool))}

    def validating_among(self, examples: Examples) -> Examples:
        validating = examples[np.isin(examples.folds, self.folds) & self._is_known[examples.labels]]
        return at_most(validating, max(_LEAST_RECORDS, _MOST_CELLS // len(self._is_known)), 0)

    def lead(self, one: Floats, two: Floats, length_bin: int = USUAL) -> float:
        """By how many standard errors `one` has the lower loss. Fragments count as their record."""
        examples = self.views.get(length_bin, self.views[USUAL]).examples
        units = np.unique(examples.keys + examples.folds, return_inverse=True)[1]
        gains = np.bincount(units, two - one)
        return float(gains.sum() / (math.sqrt(len(gains)) * gains.std() + 1e-12))

    def blended(self, entries: Sequence[Entry], length_bin: int) -> Blending:
        """A rule that leans toward some classes gets offsets, where they mend that."""
        labels = entries[0].held[length_bin].view.examples.labels
        # A record with no data is as near to one class as to any other.
        costs = [np.nan_to_num(entry.held[length_bin].costs, posinf=np.inf) for entry in entries]
        shares, priors = class_weights(labels), self.data.priors
        plain = blending(costs, labels, shares, with_offsets=False)
        if len(priors) > _MOST_OFFSETS or len(np.unique(labels)) < len(priors) or not priors.all():
            return plain
        moved = blending(costs, labels, shares, with_offsets=True)
        if (
            self.lead(moved.losses, plain.losses, length_bin) <= _LEAD / 2
            or not moved.weights.any()
        ):
            return plain
        return replace(moved, offsets=moved.offsets - np.log(priors * len(priors)))

    def enter(self, candidate: Candidate, threads: int | None = 1) -> Entry:
        """Penalties are tried from the greatest down, until one does worse than the last."""
        views = self.views
        if candidate.only_length:
            views = {USUAL: views[USUAL], _ROTATED: rotated(views[USUAL])}
        best = Entry(candidate, outcome="too large")
        try:
            learners = candidate.learners(self.data)
        except TooLargeError:
            learners = []
        for step, learner in enumerate(learners):
            held = hold_out(learner, [*views.values()], self.data, threads)[0][candidate.method]
            entry = Entry(candidate, step, dict(zip(views, held, strict=True)))
            for length_bin in views:
                found = self.blended([entry], length_bin)
                entry.losses[length_bin] = found.losses
                entry.accuracies[length_bin] = found.accuracy
            if step and entry.losses[USUAL].sum() >= best.losses[USUAL].sum():
                break
            best = entry
        # Positions cost the other strand and every other length, so they must be what helps.
        if (
            _ROTATED in best.losses
            and self.lead(best.losses[USUAL], best.losses[_ROTATED]) <= 2 * _LEAD
        ):
            best.outcome = "positions do not matter"
        return best

    def enter_all(self, candidates: Sequence[Candidate]) -> list[Entry]:
        progress.begin(f"Trying candidates on {self.data.count:,} records", len(candidates))
        threads = min(self.data.options.threads or available_cpus(), _MOST_AT_ONCE)
        entries = []
        for entry in ordered_map(self.enter, candidates, threads):
            entries.append(entry)
            progress.done += 1
        return entries

    def best_blend(self, first: Entry, entries: Sequence[Entry]) -> list[Entry]:
        """Add to the best entry, one at a time, those that clearly lower the loss."""
        members, best = [first], self.blended([first], USUAL)
        for _ in range(_MOST_BLENDED - 1):
            others = [entry for entry in entries if not entry.outcome and entry not in members]
            tried = {other: self.blended([*members, other], USUAL) for other in others}
            other = min(tried, key=lambda each: tried[each].losses.sum(), default=None)
            if other is None or self.lead(tried[other].losses, best.losses) <= _LEAD:
                break
            members, best = [*members, other], tried[other]
        return [*compress(members, best.weights > 0)] or [first]


def best_of(entries: Sequence[Entry], length_bin: int, is_priced: bool) -> Entry | None:
    """Of those that take any length, the first with the least loss, give or take _EQUAL."""
    running = [e for e in entries if length_bin in e.losses and not e.candidate.only_length]
    losses = [e.losses[length_bin].sum() * (1 + e.candidate.price * is_priced) for e in running]
    return next(
        (e for e, own in zip(running, losses, strict=True) if own <= min(losses) + _EQUAL), None
    )


def auto_search(data: TrainingSet) -> Search:
    """Away from fold 0, which is kept for reporting."""
    pool = data.sample[data.sample.folds != 0]
    if len(np.unique(pool.folds)) < 3:
        pool.folds = pool.chance_folds(_INNER_FOLDS)
    lowest, highest = spans_folds(pool, len(data.classes))
    if np.count_nonzero(lowest != highest) < 2:
        few = some(data.classes[label] for label in np.flatnonzero(lowest == highest))
        raise TooFewError(
            f"--auto has too few separate records of {few} to compare candidates on. Add records, "
            "cut long ones with --fragment, or train without --auto."
        )
    search = Search(data, pool, _INNER_FOLDS)
    usual = search.views[USUAL]
    short = subsequences(usual.examples, short_length(usual.length), data.options.seed)
    # Judged on one class alone, the winner would be a rule that never calls the others.
    if len(np.unique(short.examples.labels)) > 1:
        search.views[SHORT] = short
    return search


def best_for(entries: Sequence[Entry], length_bin: int) -> Entry:
    """Reads come by the million, so among them speed has its price."""
    found = best_of(entries, length_bin, length_bin == SHORT) or best_of(entries, USUAL, False)
    if found is None:
        raise TooLargeError(
            "the classes are too many for --auto. Merge some, or try -k 6 --method bayes."
        )
    return found


def _inner_search(data: TrainingSet, without: int | None) -> Search | None:
    """On the sample outside a fold, unless that is too small to choose by."""
    pool = data.sample[data.sample.folds != without]
    if len(pool) < _LEAST_TO_CHOOSE:
        return None
    pool.folds = pool.chance_folds(_INNER_FOLDS + 1)
    search = Search(data, pool, 1)
    return search if len(np.unique(search.views[USUAL].examples.labels)) > 1 else None


def choose_named(data: TrainingSet, candidates: Sequence[Candidate]) -> Learner:
    """Among the ways to fit one named method, such as on one strand or on both."""
    candidate = candidates[0]
    if len(candidates) > 1 and (search := _inner_search(data, None)):
        entry = best_of(search.enter_all(candidates), USUAL, is_priced=True)
        candidate = entry.candidate if entry else candidate
    learners = candidate.learners(data)
    return learners[0] if len(learners) == 1 else _Penalised(data, candidate, learners)


class _Penalised(Learner):
    """Chooses its penalty anew in every fit, so that held-out records have no say in it."""

    def __init__(
        self, data: TrainingSet, candidate: Candidate, learners: Sequence[Learner]
    ) -> None:
        self._data, self._candidate, self._learners = data, candidate, learners
        first = learners[0]
        self.methods, self.options_used = first.methods, first.options_used
        self.can_fit_in_parallel = first.can_fit_in_parallel
        self.gives_posteriors = first.gives_posteriors
        self.depends_on_length = first.depends_on_length

    def _chosen(self, without: int | None) -> Learner:
        search = _inner_search(self._data, without)
        middle = len(self._learners) // 2
        return self._learners[search.enter(self._candidate).step if search else middle]

    @lazy
    def _on_all(self) -> Learner:
        return self._chosen(None)

    def fit(self, without: int | None) -> dict[str, Scorer]:
        return (self._on_all if without is None else self._chosen(without)).fit(without)

    def summary(self) -> FitSummary | None:
        return self._on_all.summary()
