"""--auto: race candidates by cross-validation, away from fold 0, which is kept for reporting."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dnaclass.classifiers import Scorer
from dnaclass.errors import DnaclassError, TooLargeError, some
from dnaclass.features.blocks import Block, Blocks
from dnaclass.features.examples import Examples
from dnaclass.features.words import hold_a_word
from dnaclass.model.fitted import Trial
from dnaclass.runtime.arrays import Flags, Floats, scrambled
from dnaclass.runtime.progress import progress
from dnaclass.runtime.threads import available_cpus, ordered_map
from dnaclass.settings import TrainOptions
from dnaclass.training.blocks import MAX_ENTRIES, PENALTIES, BlockLearner, ByLengthLearner
from dnaclass.training.intake import TrainingSet
from dnaclass.training.learner import Learner, View, calls_of, costs_in_slices
from dnaclass.training.validation import cropped
from dnaclass.training.words import WordLearner, WordRecipe

# The patterns read the same backward, so one column serves a word and its reverse complement.
_GAPPED = (
    "11 1111 1110111 111010111 11111111 111101111 1110110111 1101111011 1111001111 11011011011"
)
_BY_POSITION = [(1, 1), (2, 1), (3, 1), (4, 3), (5, 6), (2, 0), (4, 0), (6, 0)]
_LONGEST_BY_POSITION = 2_000
_MOST_CLASSES_GAPPED = 8
_READ = 150  # long training records are judged in pieces of this length too, as queries are often
_ROUNDS = [(2_000, 1_000_000), (12_000, 8_000_000)]  # the most records and bases in each
_ENOUGH_JUDGES, _ENOUGH_BASES = 6_000, 1_500_000
# Leads, in standard errors. Positions need a clear one, as they cost the other strand.
_DROP, _POSITIONAL_LEAD, _SPECIALIST_LEAD, _WORSENING = 3.0, 2.0, 0.5, 1.0
_PRICE_OF_SPEED = 0.01  # in accuracy, for a rule that makes one look-up a base and not several
_LEAST_RECORDS = 200
_MOST_AT_ONCE = 3  # each may hold a large matrix


@dataclass
class _Candidate:
    recipe: Blocks | WordRecipe
    penalty: float = PENALTIES[0]
    right: Flags = field(default_factory=lambda: np.zeros(0, np.bool_))  # for each held-out record
    right_on_reads: Flags = field(default_factory=lambda: np.zeros(0, np.bool_))
    outcome: str = ""

    @property
    def is_positional(self) -> bool:
        return isinstance(self.recipe, Blocks) and self.recipe.length > 0

    @property
    def method(self) -> str:
        return "fisher" if isinstance(self.recipe, Blocks) else "bayes"

    @property
    def kind(self) -> object:
        size = self.recipe.length if isinstance(self.recipe, Blocks) else self.recipe.k
        return self.method, self.recipe.strand, size

    @property
    def merit(self) -> float:
        """A model of long records will meet reads by the million, so there its speed counts."""
        is_slow = self.method == "fisher" and len(self.right_on_reads) > 0
        return float(self.right.sum() + self.right_on_reads.sum()) * (1 - _PRICE_OF_SPEED * is_slow)

    def learner(self, examples: Examples, priors: Floats) -> Learner:
        if isinstance(self.recipe, Blocks):
            return BlockLearner(self.recipe, examples, priors, self.penalty)
        return WordLearner(self.recipe, [examples], priors)

    def trial(self) -> Trial:
        whole, reads = (
            float(r.mean()) if len(r) else None for r in (self.right, self.right_on_reads)
        )
        return Trial(self.method, str(self.recipe), whole, reads, len(self.right), self.outcome)


def _candidates(data: TrainingSet, sample: Examples, options: TrainOptions) -> list[_Candidate]:
    """In the order that wins ties: short words always have something to say, long ones may not."""
    strand = options.strand or "both"
    recipes: list[Blocks | WordRecipe] = [Blocks([Block("1" * k) for k in (1, 4, 8)], strand)]
    if hold_a_word(sample.records.letters, 11).mean() > 0.99:
        recipes += [WordRecipe(k, strand, by_share) for k in (8, 11) for by_share in (True, False)]
        recipes.append(WordRecipe(11, strand, backs_off=True))
    if len(data.classes) <= _MOST_CLASSES_GAPPED:
        recipes.append(Blocks([Block(pattern) for pattern in _GAPPED.split()], strand))
    # Pieces start anywhere, so their positions mean nothing.
    is_aligned = np.isnan(sample.places).all() and options.strand != "both"
    if is_aligned and 0 < (data.common_length or 0) <= _LONGEST_BY_POSITION:
        blocks = [Block("1" * k, bin) for k, bin in _BY_POSITION]
        # The control tells a gain from positions apart from a gain from knowing the strand.
        control = Blocks([block for block in blocks if not block.bin], "forward")
        recipes += [control, Blocks(blocks, "forward", data.common_length or 0)]
    return [_Candidate(recipe) for recipe in recipes]


def _lead(one: Flags, two: Flags) -> float:
    """McNemar's statistic: by how many standard errors `one` is right more often."""
    return (int(one.sum()) - int(two.sum())) / math.sqrt(max(1, int(np.sum(one != two))))


def _too_few_records(classes: Sequence[str] = ()) -> DnaclassError:
    return DnaclassError(
        f"--auto has too few separate records {f'of {some(classes)} ' * bool(classes)}to compare "
        "candidates on. Add records, cut long ones with --fragment, or train without --auto."
    )


class _Round:
    """Scores candidates on the same held-out records."""

    def __init__(self, examples: Examples, priors: Floats, options: TrainOptions) -> None:
        self._examples, self._priors = examples, priors
        self._views: dict[int, list[View]] = {}
        lengths, labels, judged = examples.records.lengths, examples.labels, np.zeros(2)
        for fold in np.unique(examples.folds).tolist():
            known = np.bincount(labels[examples.folds != fold], minlength=len(priors)) > 0
            rows = np.flatnonzero((examples.folds == fold) & known[labels])
            if len(rows) and known.sum() > 1 and (judged < [_ENOUGH_JUDGES, _ENOUGH_BASES]).all():
                judged += len(rows), lengths[rows].sum()
                reads = cropped(examples, rows[lengths[rows] > 2 * _READ], _READ, options.seed)
                self._views[fold] = [View(rows, examples.records[rows], 0), reads]
        if not self._views:
            raise _too_few_records()

    def _judge(self, fold: int, scorer: Scorer) -> list[Flags]:
        return [
            calls_of(costs_in_slices(scorer, view.records)) == self._examples.labels[view.rows]
            for view in self._views[fold]
        ]

    def score(self, candidate: _Candidate, penalties: tuple[float, ...]) -> _Candidate:
        """The candidate at its best penalty. Smaller ones are tried until they do clearly worse."""
        try:
            learner = candidate.learner(self._examples, self._priors)
        except TooLargeError:
            return _Candidate(candidate.recipe, outcome="too large")
        steps: Iterable[Iterable[Scorer]]  # for each penalty, each fold's scorer
        if isinstance(learner, BlockLearner):
            paths = [learner.path(self._examples.folds != f, penalties) for f in self._views]
            steps = zip(*paths, strict=True)
        else:
            steps = [(learner.fit_without(fold)["bayes"] for fold in self._views)]
        tried: list[_Candidate] = []
        for penalty, scorers in zip(penalties, steps, strict=False):
            verdicts = zip(*map(self._judge, self._views, scorers), strict=True)
            whole, reads = map(np.concatenate, verdicts)
            reads = reads[:0] if candidate.is_positional else reads
            tried.append(_Candidate(candidate.recipe, penalty, whole, reads))
            best = max(tried, key=lambda each: each.right.sum())
            if best is not tried[-1] and _lead(best.right, tried[-1].right) > _WORSENING:
                break
        progress.done += 1
        return best


def _limited(examples: Examples, records: int, bases: int, seed: int) -> Examples:
    order = np.argsort(scrambled(np.arange(len(examples)), seed))[:records]
    fitting = np.searchsorted(np.cumsum(examples.records.lengths[order]), bases)
    return examples[np.sort(order[: max(fitting, _LEAST_RECORDS)])]


def _race(
    candidates: list[_Candidate], pool: Examples, priors: Floats, options: TrainOptions
) -> list[_Candidate]:
    def run(examples: Examples, penalties: tuple[float, ...]) -> list[_Candidate]:
        contest = _Round(examples, priors, options)
        progress.begin(f"Trying candidates on {len(examples):,} records", len(candidates))
        # The slowest come last in the list, and should start first.
        scored = ordered_map(
            lambda each: each if each.outcome else contest.score(each, penalties),
            reversed(candidates),
            min(options.threads or available_cpus(), _MOST_AT_ONCE),
        )
        return list(scored)[::-1]

    first, last = (_limited(pool, *limits, options.seed) for limits in _ROUNDS)
    # A first round pays only if it is much smaller, and tells only if it has several of each class.
    if 10 * len(priors) <= len(first) <= len(last) / 2:
        candidates = run(first, PENALTIES[1:2])
        running = [candidate for candidate in candidates if not candidate.outcome]
        for candidate in running:
            # Long words gain the most from more records, and some position-free candidate is
            # always needed, so those are dropped only by their own kind.
            rivals = [c for c in running if c.kind == candidate.kind or candidate.is_positional]
            if any(_lead(rival.right, candidate.right) > _DROP for rival in rivals):
                candidate.outcome = "dropped early"
    return run(last, PENALTIES)


def choose_learner(
    data: TrainingSet, sample: Examples, priors: Floats, options: TrainOptions
) -> tuple[Learner, list[Trial]]:
    candidates = _race(
        _candidates(data, sample, options), _pool(sample, data.classes), priors, options
    )
    running = [candidate for candidate in candidates if not candidate.outcome]
    free = [candidate for candidate in running if not candidate.is_positional]
    for candidate in free:
        if candidate.recipe.strand != (options.strand or "both"):
            candidate.outcome = "control for position"
    eligible = sorted((c for c in free if not c.outcome), key=lambda c: -c.merit)
    general = _first_that_fits(eligible, data, sample, priors)
    if general is None:
        raise TooLargeError(
            f"{len(priors):,} classes are too many for --auto. Try -k 6 --method bayes."
        )
    best, learner = general
    best.outcome = "chosen"
    specialists = [
        candidate
        for candidate in sorted(running, key=lambda c: -c.right.sum())
        if not candidate.outcome
        and _is_specialist(candidate, best, max((c.right for c in free), key=np.count_nonzero))
    ]
    if special := _first_that_fits(specialists, data, sample, priors):
        special[0].outcome, best.outcome = "chosen", "kept for other lengths"
        typical = int(np.median(sample.records.lengths))
        lengths = (
            (typical, typical) if special[0].is_positional else (3 * typical // 4, 2 * typical)
        )
        learner = ByLengthLearner(lengths, special[1], learner)
    return learner, [candidate.trial() for candidate in candidates]


def _is_specialist(candidate: _Candidate, general: _Candidate, best_free: Flags) -> bool:
    """Whether it beats, on records as long as the training records, the choice for any length."""
    if candidate.is_positional:
        return _lead(candidate.right, best_free) > _POSITIONAL_LEAD
    is_other_kind = (candidate.method, general.method) == ("fisher", "bayes")
    return is_other_kind and _lead(candidate.right, general.right) > _SPECIALIST_LEAD


def _first_that_fits(
    candidates: list[_Candidate], data: TrainingSet, sample: Examples, priors: Floats
) -> tuple[_Candidate, Learner] | None:
    """A candidate that was small enough on the sample may be too large on all the records."""
    for candidate in candidates:
        try:
            return candidate, _final_learner(candidate, data, sample, priors)
        except TooLargeError:
            candidate.outcome = "too large"
    return None


def _pool(sample: Examples, classes: list[str]) -> Examples:
    """The records that may take part in the choice, in at least three folds if they can be."""
    pool = sample[sample.folds != 0]
    if len(np.unique(pool.folds)) < 3:
        pool.folds = pool.chance_folds(4)
    # Judged on one class alone, the winner would be a rule that never calls the others.
    labels = np.unique([pool.labels, pool.folds], axis=1)[0]
    is_judged = np.bincount(labels, minlength=len(classes)) > 1
    if is_judged.sum() < 2:
        raise _too_few_records([classes[label] for label in np.flatnonzero(~is_judged)])
    return pool


def _final_learner(
    candidate: _Candidate, data: TrainingSet, sample: Examples, priors: Floats
) -> Learner:
    if isinstance(candidate.recipe, WordRecipe):
        return WordLearner(candidate.recipe, data, priors)
    share = MAX_ENTRIES / (data.bases * candidate.recipe.entries_per_base())
    wanted = min(data.count, int(share * data.count))
    examples = sample if wanted == len(sample) else data.sample(wanted)
    learner = BlockLearner(candidate.recipe, examples, priors, candidate.penalty)
    learner.left_out = len(examples) < data.count
    return learner
