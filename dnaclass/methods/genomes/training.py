"""Train on genomes: build the index of their seeds, and try it on simulated or held-out records."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.io.records import Records
from dnaclass.io.stored import Paged
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import add_occurrences
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import Examples, View, with_errors
from dnaclass.learning.held_out import Fit, HeldOut, held_examples, usual_length, views_of
from dnaclass.learning.predictor import Predictions
from dnaclass.methods.genomes.building import MOST_CLASSES, build_index, entries_of, memory_needed
from dnaclass.methods.genomes.composition import WORDS, K, MatchComposition
from dnaclass.methods.genomes.coverage import Genomes
from dnaclass.methods.genomes.index import (
    ADAPTER,
    FIRST_CLASS,
    SETS_PER_PAGE,
    MatchIndex,
    MatchScoring,
)
from dnaclass.methods.genomes.predictor import GenomePredictor
from dnaclass.methods.genomes.syncmers import BASES_PER_SEED, SPANS, in_parts, joined_letters
from dnaclass.runtime.arrays import Array, Ints, groups_of, places_within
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
_MARKER_SHARE, _MOST_MARKERS = 1 / 4, 1 << 22  # of the seeds, and in one genome
_FEW_MARKERS = 1 << 20
_CHROMOSOME = 1e6, 15e6  # a record of this length is a prokaryote's
_HOMOLOGOUS = 0.9  # identity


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
    predictor, used = _fitted(data.wholes(), data), frozenset(["prior"])
    # A stretch that is held out of a genome matches nothing, and so says nothing of its reads.
    if options.folds or options.holdout or options.groups or options.keep_held_out or not is_alone:
        groups = dict(groups_of(examples.folds))
        parts = [
            _fitted(((0, batch[batch.folds != fold]) for batch in data), data).predict(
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


def _fitted(batches: Iterable[tuple[int, Examples]], data: TrainingSet) -> GenomePredictor:
    """Each batch comes with the index of its input."""
    threads, classes, sizes = data.options.threads, len(data.classes), _largest_inputs(data)
    span = SPANS[np.searchsorted(_SIZES_FOR_LONGER_SEEDS, np.linalg.norm(sizes))]
    shares = np.minimum(_MARKER_SHARE, _MOST_MARKERS * BASES_PER_SEED / np.maximum(sizes, 1))
    limits = (np.r_[np.zeros(FIRST_CLASS), shares] * 2.0**64).astype(np.uint64)
    counts = np.zeros((WORDS + 1, classes), np.int64)
    records: list[Ints] = []  # the input, class and length of each
    markers: list[tuple[Array, Ints]] = []  # with their records

    def read(job: tuple[Texts, Ints, int]) -> tuple[Array, Ints, Ints, list[tuple[Array, Ints]]]:
        letters, labels, first = job
        present, columns = np.unique(labels, return_inverse=True)
        found = np.zeros((len(counts), len(present)), np.int64)
        add_occurrences(letters, columns, K, found)
        parts, chosen = [np.empty(0, np.uint64)], []
        for seeds in entries_of(letters, labels, span):
            parts.append(entries := seeds.hashes)
            rows = np.flatnonzero(entries < limits[labels + FIRST_CLASS].max())
            rows = rows[entries[rows] < limits[entries[rows] & SETS_PER_PAGE]]
            chosen.append((entries[rows], first + letters.ends.searchsorted(seeds.places[rows])))
        (entries := np.concatenate(parts)).sort()
        return entries, present, found, chosen

    def jobs() -> Iterator[tuple[Texts, Ints, int]]:
        first = 0
        for source, batch in batches:
            labels, lengths = batch.labels, batch.records.lengths
            records.append(np.array([np.full(len(labels), source), labels, lengths]))
            for rows, letters in in_parts(joined_letters(batch.records.letters, lengths), span):
                yield letters, labels[rows], first + rows.start
            first += len(labels)

    def entries() -> Iterator[Array]:
        progress.begin("Reading the k-mers", data.bases)
        for part, present, found, chosen in ordered_map(read, jobs(), threads):
            counts[:, present] += found
            progress.done += found.sum()
            markers.extend(chosen)
            yield part

    return GenomePredictor(
        index := build_index(entries(), data.bases, classes, span, threads),
        MatchComposition.of_counts(counts[:-1]),
        np.log(np.maximum(data.priors, np.finfo(np.float64).tiny)),
        data.taxonomy.ancestors[:, : len(data.taxonomy.ranks)].copy(),
        _SCORING,
        _genomes(index, np.hstack(records), markers),
    )


def _genomes(index: MatchIndex, records: Ints, markers: list[tuple[Array, Ints]]) -> Genomes:
    """Many near copies get fewer markers each, so that those never outgrow the index."""
    size, count = index.buckets.array.size, sum(len(rows) for _, rows in markers)
    limit = math.ceil(size * _MARKER_SHARE * min(1, max(size, _FEW_MARKERS) / max(count, 1)))
    parts, counts = [np.empty(0, np.uint32)], np.zeros(records.shape[1] + 1, np.int64)
    while markers:
        hashes, rows = markers.pop(0)
        sets, slots = index.look_up(hashes)
        is_kept = (sets > ADAPTER) & (slots < limit)
        parts.append(slots[is_kept].astype(np.uint32))
        np.add.at(counts, rows[is_kept] + 1, 1)
    slots, starts, (sources, labels, lengths) = np.concatenate(parts), counts.cumsum(), records
    genomes = []
    for _, rows in groups_of(sources * index.classes + labels):
        for own in _apart(rows, lengths, slots, starts, _HOMOLOGOUS**index.span):
            found = slots[np.repeat(starts[own], counts[own + 1]) + places_within(counts[own + 1])]
            ordered = np.sort(found)
            repeated = ordered[1:][ordered[1:] == ordered[:-1]]  # their counts say nothing of depth
            is_kept = ~np.isin(found, repeated)
            ends = np.append(0, is_kept.cumsum())[counts[own + 1].cumsum()]
            genomes.append((labels[own[0]], lengths[own].sum(), found[is_kept], ends))
    classes, sizes, lists, cuts = zip(*genomes, strict=True)
    starts = np.cumsum([0, *map(len, lists)])
    contigs = np.unique(np.hstack([0, *map(np.add, starts, cuts)]))
    kept = Paged(np.concatenate(lists))
    return Genomes(np.array(classes), np.array(sizes), starts, kept, limit, contigs)


def _apart(rows: Ints, lengths: Ints, slots: Array, starts: Ints, alike: float) -> list[Ints]:
    """The genomes among one input's records of one class.

    One of the longest records begins another if it is a prokaryote's chromosome, or repeats the
    last such record. Contigs, plasmids, segments and a eukaryote's chromosomes stay together.
    """
    long, cuts = np.flatnonzero(2 * lengths[rows] >= lengths[rows].max()), []
    for before, after in pairwise(long.tolist()):
        one, two = (slots[starts[row] : starts[row + 1]] for row in rows[[before, after]])
        is_chromosome = _CHROMOSOME[0] <= lengths[rows[after]] <= _CHROMOSOME[1]
        if is_chromosome or np.count_nonzero(np.isin(two, one)) > alike * len(two):
            cuts.append(after)
    return np.split(rows, cuts)


def _largest_inputs(data: TrainingSet) -> Ints:
    """For each class, the most bases that one input has of it."""
    largest = np.zeros(len(data.classes), np.int64)
    for (_, label), lengths in data.record_lengths.items():
        largest[label] = max(largest[label], lengths.sum())
    return largest
