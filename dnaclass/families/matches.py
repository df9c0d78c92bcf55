"""The family of exact matches: a class is claimed where its genomes' words cover a record."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError, counted, some
from dnaclass.families.interface import (
    Calibration,
    Candidate,
    Family,
    HeldOut,
    Learner,
    Scorer,
    TrainingSet,
    View,
)
from dnaclass.families.match_building import MOST_CLASSES, build_index, entries_of, memory_needed
from dnaclass.families.match_composition import WORDS, K, MatchComposition
from dnaclass.families.match_scorer import MatchCalibration, MatchScorer
from dnaclass.families.match_survey import Survey
from dnaclass.features.examples import Examples
from dnaclass.features.records import Records
from dnaclass.features.seeds import SPANS, in_parts, joined_letters
from dnaclass.features.vocabulary import add_occurrences
from dnaclass.formats.bases import KIND
from dnaclass.formats.texts import Texts, as_array
from dnaclass.runtime.arrays import Array, Flags, Floats, Ints, scrambled
from dnaclass.runtime.progress import progress
from dnaclass.runtime.resources import require_memory
from dnaclass.runtime.threads import ordered_map

METHOD = "matches"
# Strains of Helicobacter pylori, which differ in 5% of their bases, share a third of their seeds.
# Escherichia and Klebsiella share a fiftieth.
_LEAST_SHARED = 0.2
# Two chance matches in one class grow with the square of its size, so longer seeds take over where
# the squares add up to those of one genome of these sizes.
_SIZES_FOR_LONGER_SEEDS = (50e6, 800e6)
_ERROR_RATE = 0.01
_SHORTEST_READ = 50


class MatchLearner(Learner):
    can_fit_in_parallel = False  # each fit has threads of its own, and may take most of the memory
    gives_posteriors = True

    def __init__(self, data: TrainingSet, survey: Survey, broad: Flags) -> None:
        self.methods, self.tests_membership = [METHOD], not broad.any()
        self._data, self._bases, self._broad = data, int(survey.bases.sum()), broad
        self._span = SPANS[np.searchsorted(_SIZES_FOR_LONGER_SEEDS, np.linalg.norm(survey.largest))]
        self._on_all: MatchScorer | None = None
        options = data.options
        if len(options.methods) <= 1:
            _note_idle_options(data, self.tests_membership)
        wants_folds = options.folds or options.holdout or options.groups or options.keep_held_out
        # A stretch that is held out of a genome matches nothing, and so says nothing of its reads.
        self.is_simulated = survey.finds_genomes and not wants_folds and len(options.methods) <= 1
        if self.is_simulated:
            self.scheme = f"stretches of the training genomes, with {_ERROR_RATE:.0%} errors"

    def fit(self, without: int | None) -> dict[str, Scorer]:
        if without is not None and not self.is_simulated:
            return {METHOD: self._fitted(batch[batch.folds != without] for batch in self._data)}
        self._on_all = self._on_all or self._fitted(whole for _, whole in self._data.wholes())
        return {METHOD: self._on_all}

    def _fitted(self, batches: Iterable[Examples]) -> MatchScorer:
        data, span = self._data, self._span
        counts = np.zeros((WORDS + 1, len(data.classes)), np.int64)

        def read(job: tuple[Texts, Ints]) -> tuple[Array, Ints, Ints]:
            letters, labels = job
            present, columns = np.unique(labels, return_inverse=True)
            found = np.zeros((len(counts), len(present)), np.int64)
            add_occurrences(letters, columns, K, found)
            return entries_of(letters, labels, span), present, found

        def entries() -> Iterator[Array]:
            progress.begin("Reading the words", self._bases)
            jobs = (
                (letters, batch.labels[rows])
                for batch in batches
                for rows, letters in in_parts(joined_letters(batch.records), span)
            )
            for part, present, found in ordered_map(read, jobs, data.options.threads):
                counts[:, present] += found
                progress.done += found.sum()
                yield part

        index = build_index(entries(), self._bases, len(data.classes), span, data.options.threads)
        log_priors = np.log(np.maximum(data.priors, np.finfo(np.float64).tiny))
        return MatchScorer(index, MatchComposition.of_counts(counts[:-1]), log_priors)

    def views(self, usual: Callable[[], list[View]]) -> list[View]:
        if not self.is_simulated:
            return usual()
        *crops, whole = usual()
        views = [*(view for view in crops if view.length >= _SHORTEST_READ), whole]
        return [
            View(_misread(view.examples, self._data.options.seed), view.length) for view in views
        ]

    def shortcut(self, method: str, view: View) -> Floats | None:
        if not self.is_simulated:
            return None
        return self.fit(None)[method].costs_in_slices(view.examples.records)

    def calibration(self, method: str, held_out: Sequence[HeldOut]) -> Calibration:
        taxonomy = self._data.taxonomy
        ancestors = taxonomy.ancestors[:, : len(taxonomy.ranks)].copy()
        return MatchCalibration(ancestors, self._broad)


def _note_idle_options(data: TrainingSet, tests_membership: bool) -> None:
    options = data.options
    for option, is_given in [
        ("-k", options.ks),
        ("--strand forward", options.strand == "forward"),
        ("--outlier-rate", tests_membership and options.outlier_rate is not None),
    ]:
        if is_given:
            data.note(f"{option} has no effect on exact matches.", is_warning=True)


def _misread(examples: Examples, seed: int) -> Examples:
    """With some bases replaced by others."""
    letters = Texts.concatenate([examples.records.letters])
    count = int(_ERROR_RATE * len(letters.data))
    places = scrambled(np.arange(count), seed) % max(1, len(letters.data))
    others = (KIND[letters.data[places]] + 1 + np.arange(count) % 3) % 4
    letters.data[places] = as_array(b"ACGT")[others]
    return replace(examples, records=Records.of_sequences(examples.records.ids, letters))


class Matches(Family):
    def named(self, methods: list[str], data: TrainingSet) -> list[Candidate]:
        def learners(data: TrainingSet) -> list[Learner]:
            return [MatchLearner(data, Survey(data), np.zeros(len(data.classes), np.bool_))]

        return [Candidate(METHOD, "exact matches", learners)]

    def check_size(self, method: str, data: TrainingSet) -> None:
        if not data.has_sequences:
            raise DnaclassError(f"a feature table has no exact {METHOD}. Give the sequences.")
        if len(data.classes) > MOST_CLASSES:
            raise TooLargeError(
                f"{len(data.classes):,} classes pass the limit of {MOST_CLASSES:,} for exact "
                "matches. Merge some, as --rank does for lineages."
            )
        require_memory(
            memory_needed(data.bases),
            f"an index of {data.bases:,} bases",
            "Train on a larger machine, or on fewer genomes of each class.",
        )

    def leader(self, data: TrainingSet) -> Learner | None:
        if not (Survey.is_worthwhile(data) and (survey := Survey(data)).finds_genomes):
            return None
        shares = survey.held_out_shares()
        broad = shares < _LEAST_SHARED
        leads = 2 * broad.sum() < len(broad)
        if leads:
            self.check_size(METHOD, data)
        _note_decision(data, shares, broad, leads)
        return MatchLearner(data, survey, broad) if leads else None


def _note_decision(data: TrainingSet, shares: Floats, broad: Flags, leads: bool) -> None:
    def listed(chosen: Flags) -> str:
        labels = np.flatnonzero(chosen)
        return some(f"{data.classes[label]} {shares[label]:.0%}" for label in labels)

    if broad.any():
        data.note(
            f"Held-out genomes share few long words with their class ({listed(broad)}), "
            f"so {'those classes' if leads else 'the classes'} are broad and go by composition. If "
            "such records are parts of one genome, use --method matches."
        )
    if not leads:
        return
    findings = []
    if (narrow := shares >= _LEAST_SHARED).any():
        findings.append(f"held-out genomes share long words with their class ({listed(narrow)})")
    if singles := int(np.isnan(shares).sum()):
        findings.append(f"{counted(singles, 'class')} of one genome each")
    data.note(
        f"{'Other classes' if broad.any() else 'Classes'} are claimed only on exact matches: "
        f"{'; '.join(findings)}."
    )


FAMILY = Matches()
