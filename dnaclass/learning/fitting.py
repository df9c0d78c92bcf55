"""Decide which learners serve which lengths; then hold out, fit and calibrate them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.io.texts import Texts
from dnaclass.learning.classifier import Blend, Classifier, LengthBin, Windowed
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import Examples, View
from dnaclass.learning.facts import CandidateResult
from dnaclass.learning.held_out import (
    Fit,
    HeldOut,
    at_most,
    held_examples,
    hold_out,
    softmax_of,
    usual_length,
    views_of,
)
from dnaclass.learning.motifs import Motif, motifs_of
from dnaclass.learning.predictor import Predictions
from dnaclass.learning.scorer import Candidate, Learner, Scorer
from dnaclass.learning.search import (
    SHORT,
    USUAL,
    Entry,
    auto_search,
    best_for,
    choose_named,
    short_length,
)
from dnaclass.runtime.arrays import Floats, groups_of
from dnaclass.runtime.lazy import bundle
from dnaclass.runtime.process import progress, require_memory
from dnaclass.settings import METHODS
from dnaclass.stats.attribution import Rivals
from dnaclass.stats.calibration import POSTERIOR, Limits
from dnaclass.stats.logistic import Blending

_TABLES_OF_COSTS = 6  # for the usual methods and lengths
_WINDOWS_TO_CALIBRATE = 10
_RECORDS_FOR_MOTIFS, _BASES_FOR_MOTIFS, _MOST_CLASSES = 2_000, 400_000, 20
_STRONG = 10  # as a Bayes factor (Jeffreys 1961)
_Found: TypeAlias = dict[Learner, tuple[dict[str, list[HeldOut]], dict[str, Scorer]]]


@bundle
class _BinPlan:
    """The learners of the records from `least` bases on."""

    least: int
    members: list[Learner]
    blending: Blending | None = None  # unless one learner's costs serve as they are
    only_length: int | None = None
    window: int | None = None


def fit_named(
    methods: list[str], candidates: list[Candidate], data: TrainingSet, outlier_rate: float
) -> dict[str, Fit]:
    """The search picks among the candidates for --method, and the first wins ties."""
    general = choose_named(data, [each for each in candidates if not each.only_length])
    plans, usual = [_BinPlan(0, [general])], 0
    if special := next((each for each in candidates if each.only_length), None):
        length, usual = special.only_length or 0, 1
        plans.append(_BinPlan(length, [choose_named(data, [special])], only_length=length))
        plans.append(_BinPlan(length + 1, [general]))
    elif general.depends_on_length:
        length = data.fragment_length or usual_length(data.sample)
        plans.append(_BinPlan(max(2 * length, data.longest + 1), [general], window=length))
    return _fit(methods, plans, usual, [], data, outlier_rate)


def fit_searched(candidates: list[Candidate], data: TrainingSet, rate: float) -> dict[str, Fit]:
    """For --auto: the best for short records, and the best blend for usual ones and for windows."""
    search = auto_search(data)
    entries = search.enter_all([each for each in candidates if not each.is_slow])
    is_aligned = any(entry.candidate.only_length and not entry.outcome for entry in entries)
    slow = [each for each in candidates if each.is_slow and bool(each.only_length) == is_aligned]
    entries += [search.enter(each, data.options.threads) for each in slow]
    learners: dict[Entry, Learner] = {}

    def fits(entry: Entry) -> bool:
        """A candidate that was small enough on the sample may be too large on all the records."""
        try:
            if entry not in learners:
                learners[entry] = entry.candidate.learners(data)[entry.step]
        except TooLargeError:
            entry.losses, entry.outcome = {}, "too large"
        return entry in learners

    while True:
        usual = search.best_blend(best := best_for(entries, USUAL), entries)
        only = max(entry.candidate.only_length or 0 for entry in usual)
        quick = [entry for entry in entries if not entry.candidate.is_slow]
        chosen = {"shorter": [best_for(quick, SHORT)], "usual": usual}
        chosen["longer"] = [best] if only else usual
        if all(fits(entry) for members in chosen.values() for entry in members):
            break
    for entry in entries:
        if won := [name for name in chosen if entry in chosen[name]]:
            entry.outcome = f"chosen: {', '.join(won)}"
    length = search.views[USUAL].length
    # The first two meet halfway, on a scale of ratios, between the lengths that were scored.
    edges = [0, only or round((short_length(length) * length) ** 0.5)]
    edges.append(only + 1 if only else max(3 * length // 2, data.longest + 1))
    plans = []
    for least, (name, members) in zip(edges, chosen.items(), strict=True):
        found = search.blended(
            members, SHORT if name == "shorter" and SHORT in search.views else USUAL
        )
        is_needed = len(members) > 1 or found.offsets.any()
        plans.append(_BinPlan(least, [learners[e] for e in members], found if is_needed else None))
    plans[1].only_length, plans[2].window = only or None, length
    method = min((entry.candidate.method for entry in usual), key=METHODS.index)
    return _fit([method], plans, 1, [entry.result() for entry in entries], data, rate)


def _fit(
    methods: list[str], plans: list[_BinPlan], usual: int, tried: list[CandidateResult],
    data: TrainingSet, outlier_rate: float,
) -> dict[str, Fit]:  # fmt: skip
    learners = list(dict.fromkeys(each for plan in [plans[usual], *plans] for each in plan.members))
    examples = held_examples(data)
    size = 8 * len(examples) * len(data.classes) * _TABLES_OF_COSTS
    require_memory(size, "holding out records", "Name one --method, and leave out --cv-output.")
    short = short_length(usual_length(examples))
    views = views_of(examples, data.options.seed, [short] * bool(tried))
    progress.begin("Cross-validating", len(learners))
    found = {
        each: hold_out(each, each.views(views), data, data.options.threads, True)
        for each in learners
    }
    progress.begin("Calibrating")
    summary, *_ = [each.summary() for each in learners]
    used = frozenset(name for each in learners for name in each.options_used)
    fits = {}
    for method in methods:
        bins, held = zip(*(_bin(p, method, found, data, outlier_rate) for p in plans), strict=True)
        classifier = Classifier(list(bins), usual, _motifs(bins[usual].scorer, data))
        taken = [_as_classified(classifier, each) for each in zip(*held, strict=False)]
        whole, lengths = len(taken) - 1, examples.records.lengths
        groups = classifier.by_bin(lengths)
        parts = [
            bins[i].predictions(held[i][whole].costs[r], lengths[r]) for i, r in groups.items()
        ]
        fits[method] = fit = Fit(
            classifier, taken, Predictions.merged(parts, [*groups.values()]),
            options_used=used, summary=summary, tried=tried,
        )  # fmt: skip
        for index, own in enumerate(held if len(bins) > 1 else ()):
            # Each bin is scored at the length that stands for it.
            one = min(own, key=lambda h: abs(h.view.length - short)) if index < usual else own[-1]
            scope = f"{classifier.lengths_of(index)}, judged at {one.view.length:,}"
            fit.by_length.append(fit.reported(one).measure(scope))
    return fits


def _as_classified(classifier: Classifier, by_bin: Sequence[HeldOut]) -> HeldOut:
    """One view, with each example's call from the bin that would take it."""
    bins = classifier.bins_of(by_bin[0].view.examples.records.lengths)
    return replace(
        by_bin[0],
        calls=np.choose(bins, [held.calls for held in by_bin]),
        is_scored=np.choose(bins, [held.is_scored for held in by_bin]),
    )


def _bin(
    plan: _BinPlan, method: str, found: _Found, data: TrainingSet, outlier_rate: float
) -> tuple[LengthBin, list[HeldOut]]:
    names = {each: method if method in each.methods else each.methods[0] for each in plan.members}
    parts = [found[each][0][name] for each, name in names.items()]
    scorers = [found[each][1][name] for each, name in names.items()]
    scorer, held = scorers[0], parts[0]
    if plan.blending:
        scorer = Blend(scorers, plan.blending.weights, plan.blending.offsets)
        held = [
            HeldOut.of_costs(each[0].view, scorer.joined([h.costs for h in each]), data.sample)
            for each in zip(*parts, strict=True)
        ]
    is_exact = method in plan.members[0].exact_methods
    fitting = [each for each in held if plan.only_length in (None, each.view.length)]
    softmax, limits = POSTERIOR if is_exact else softmax_of(fitting), None
    if plan.window:
        scorer = Windowed(scorer, softmax, plan.window, *_background(scorer, data))
        longer = _in_runs(scorer, held[-1], data)
        softmax, held = softmax_of(longer), [*held[:-1], *longer]
    if outlier_rate and scorer.features:
        closeness = [-each.costs.min(axis=1, keepdims=True) for each in held]
        limits = Limits.at_rate(outlier_rate, [each.view.length for each in held], closeness)
    # One method's scores must mean the same in every bin.
    are_posteriors = is_exact or all(each.gives_posteriors for each in found)
    return LengthBin(plan.least, scorer, softmax, are_posteriors, limits), held


def _in_runs(scorer: Windowed, held: HeldOut, data: TrainingSet) -> list[HeldOut]:
    """Held-out examples as single windows; and runs of one record's fragments as long records."""
    examples, count = held.view.examples, _WINDOWS_TO_CALIBRATE
    shares = scorer.shares(held.costs, examples.records.lengths)
    views = [HeldOut.of_costs(held.view, scorer.costs_of(shares), data.sample)]
    runs = np.arange(len(examples) // count * count).reshape(-1, count)
    units = (examples.keys + examples.folds)[runs]
    runs = runs[(units == units[:, :1]).all(axis=1) & ~np.isnan(examples.places[runs[:, 0]])]
    if len(np.unique((firsts := examples[runs[:, 0]]).labels[firsts.folds == 0])) > 1:
        costs = scorer.costs_of(shares[runs].sum(axis=1))
        views.append(HeldOut.of_costs(View(firsts, count * scorer.length), costs, data.sample))
    return views


def _some_records(data: TrainingSet) -> Examples:
    """None where motifs mean nothing: in measurements, pieces of genomes, or many classes."""
    is_apt = data.has_sequences and not data.fragment_length and len(data.classes) <= _MOST_CLASSES
    count = min(_RECORDS_FOR_MOTIFS, _BASES_FOR_MOTIFS * data.count // max(data.bases, 1))
    return at_most(data.sample, count * is_apt, data.options.seed)


def _motifs(scorer: Scorer, data: TrainingSet) -> list[Motif]:
    if scorer.features or not len(examples := _some_records(data)):
        return []
    examples = examples[
        Rivals.of(scorer.costs_in_slices(examples.records)).winners == examples.labels
    ]
    try:
        shares = scorer.by_base(examples.records, Rivals.of(scorer.costs(examples.records)))
    except DnaclassError:  # it has no share for each base
        return []
    return motifs_of(examples.records, examples.labels, shares)


def _background(scorer: Scorer, data: TrainingSet) -> tuple[int, Floats]:
    """The class that most records of every class get once they are shuffled, if there is one."""
    examples = _some_records(data)
    lengths, rng = examples.records.lengths, np.random.default_rng(data.options.seed)
    order = np.argsort(np.arange(len(lengths)).repeat(lengths) + rng.random(lengths.sum()))
    shuffled = Texts.back_to_back(examples.records.letters.joined()[order], lengths)
    calls = scorer.costs_in_slices(replace(examples.records, sequences=shuffled)).argmin(axis=1)
    label = int(np.bincount(calls, minlength=1).argmax())
    shares = [np.mean(calls[rows] == label) for _, rows in groups_of(examples.labels)]
    if len(shares) < 2 or min(shares) < 0.75 or not data.priors.all():
        return 0, np.empty(0)
    return label, _STRONG * data.priors / data.priors[label]
