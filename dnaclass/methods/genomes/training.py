"""Train on genomes: build the index of their seeds, and try it on simulated or held-out records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.io.records import Records
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import add_occurrences
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import Examples, View, with_errors
from dnaclass.learning.held_out import Fit, HeldOut, held_examples, usual_length, views_of
from dnaclass.learning.predictor import Predictions
from dnaclass.methods.genomes.building import MOST_CLASSES, build_index, entries_of, memory_needed
from dnaclass.methods.genomes.composition import WORDS, K, MatchComposition
from dnaclass.methods.genomes.index import MatchScoring
from dnaclass.methods.genomes.predictor import GenomePredictor
from dnaclass.methods.genomes.syncmers import SPANS, in_parts, joined_letters
from dnaclass.runtime.arrays import Array, Ints, groups_of
from dnaclass.runtime.process import progress, require_memory
from dnaclass.runtime.threads import ordered_map

# Chosen on reads of other strains than those in the index. Each model keeps its own copy.
# A long read may be noisy, so 1% will do. What is longer is an assembly, where relatives reach 10%.
_SCORING = MatchScoring(
    informative=[16, 42, 142, 300, 1_000, 30_000, 200_000, 2e13],
    needed=[20, 25, 34, 39, 47, 300, 30_000, 3e12],
    weights=[4.0, 0.3, 2.5, 0.15, 2e-4, 0.005],
)
# Two chance matches in one class grow with the square of its size, so longer seeds take over where
# the squares add up to those of one genome of these sizes.
_SIZES_FOR_LONGER_SEEDS = (50e6, 800e6)
_ERROR_RATE = 0.01
_SHORTEST_READ = 50


def check_size(method: str, data: TrainingSet) -> None:
    if not data.has_sequences:
        raise DnaclassError("a feature table has no exact matches. Give the sequences.")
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


def fit(data: TrainingSet) -> Fit:
    options, examples = data.options, held_examples(data)
    is_alone = len(options.methods) <= 1
    for option, is_given in [
        ("-k", options.ks),
        ("--strand forward", options.strand == "forward"),
        ("--outlier-rate", options.outlier_rate is not None),
    ]:
        if is_given and is_alone:
            data.note(f"{option} has no effect on exact matches.", is_warning=True)
    predictor, used = _fitted((whole for _, whole in data.wholes()), data), frozenset(["prior"])
    # A stretch that is held out of a genome matches nothing, and so says nothing of its reads.
    if options.folds or options.holdout or options.groups or options.keep_held_out or not is_alone:
        groups = dict(groups_of(examples.folds))
        parts = [
            _fitted((batch[batch.folds != fold] for batch in data), data).predict(
                [examples.records[rows]]
            )
            for fold, rows in groups.items()
        ]
        found = Predictions.merged(parts, [*groups.values()])
        held = [HeldOut.of(View(examples, usual_length(examples)), found, data.sample)]
        return Fit(predictor, held, found, options_used=used)
    *shorter, whole = views_of(examples, options.seed)
    held = []
    for view in [*(each for each in shorter if each.length >= _SHORTEST_READ), whole]:
        records, rng = view.examples.records, np.random.default_rng(options.seed)
        letters = with_errors(records.letters, np.full(len(records), _ERROR_RATE), rng)
        found = predictor.predict([Records.of_sequences(records.ids, letters)])
        held.append(replace(HeldOut.of(view, found, data.sample), is_scored=found.nearest >= 0))
    scheme = f"stretches of the training genomes, with {_ERROR_RATE:.0%} errors"
    by_length = [each.measure() for each in held]
    return Fit(predictor, held, found, scheme, True, options_used=used, by_length=by_length)


def _fitted(batches: Iterable[Examples], data: TrainingSet) -> GenomePredictor:
    threads, classes = data.options.threads, len(data.classes)
    span = SPANS[np.searchsorted(_SIZES_FOR_LONGER_SEEDS, np.linalg.norm(_largest_inputs(data)))]
    counts = np.zeros((WORDS + 1, classes), np.int64)

    def read(job: tuple[Texts, Ints]) -> tuple[Array, Ints, Ints]:
        letters, labels = job
        present, columns = np.unique(labels, return_inverse=True)
        found = np.zeros((len(counts), len(present)), np.int64)
        add_occurrences(letters, columns, K, found)
        return entries_of(letters, labels, span), present, found

    def entries() -> Iterator[Array]:
        progress.begin("Reading the k-mers", data.bases)
        jobs = (
            (letters, batch.labels[rows])
            for batch in batches
            for rows, letters in in_parts(
                joined_letters(batch.records.letters, batch.records.lengths), span
            )
        )
        for part, present, found in ordered_map(read, jobs, threads):
            counts[:, present] += found
            progress.done += found.sum()
            yield part

    return GenomePredictor(
        build_index(entries(), data.bases, classes, span, threads),
        MatchComposition.of_counts(counts[:-1]),
        np.log(np.maximum(data.priors, np.finfo(np.float64).tiny)),
        data.taxonomy.ancestors[:, : len(data.taxonomy.ranks)].copy(),
        _SCORING,
    )


def _largest_inputs(data: TrainingSet) -> Ints:
    """For each class, the most bases that one input has of it."""
    largest = np.zeros(len(data.classes), np.int64)
    for (_, label), lengths in data.record_lengths.items():
        largest[label] = max(largest[label], lengths.sum())
    return largest
