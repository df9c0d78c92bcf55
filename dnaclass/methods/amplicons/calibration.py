"""Fit the model of the ranks to pieces of the references, each met as a sample's read would be."""

from dataclasses import dataclass

import numpy as np

from dnaclass.io.texts import Texts
from dnaclass.methods.amplicons.neighbours import Neighbours, neighbours_of
from dnaclass.methods.amplicons.ranks import DONE, PRIOR, PULL, Lineages, RankModel, options_at
from dnaclass.methods.amplicons.reference import Library
from dnaclass.methods.amplicons.search import NOBODY, Bars, shortlist
from dnaclass.runtime.arrays import Array, Flags, Floats, Ints, places_within, row_slices
from dnaclass.runtime.process import progress
from dnaclass.runtime.threads import ordered_map
from dnaclass.stats.logistic import fit_choice

_LEAST_PIECES, _MOST_PIECES, _MOST_BASES, _PIECES_PER_RECORD = 6_000, 50_000, 25_000_000, 10
_SHORTEST, _WHOLE = 60, 0.25  # bases, and the share of the pieces that is not cut
# What is assumed of a sample: the share of its species or genera that is new, and of new taxa, the
# share whose parent is new too.
_NEW, _NEW_GENUS, _NEW_ABOVE = 0.6, 0.15, 0.25
_KEPT = 0.2  # the very strain is among the references
_MISLABELLED = 0.025  # Kozlov et al. 2016 found up to 2.5% of records so
_NOISY, _MOST_ERRORS, _UNTRIMMED = 0.5, 0.07, 0.1
_FARTHEST, _SLACK = 0.002, 0.03  # a quantile of the pieces' identities, and a share of the bases


@dataclass
class References:
    """The distinct records in the order of their lineages, so that each taxon is one range."""

    library: Library
    labels: Ints
    copies: Ints  # the identical records of its class that each stands for
    ancestors: Ints

    def __post_init__(self) -> None:
        sizes = np.bincount(self.labels, self.copies, len(self.ancestors)).astype(np.int64)
        self.lineages = Lineages(self.ancestors, sizes)

    def near(self, codes: Texts, bars: Bars | None = None) -> Neighbours:
        listed = shortlist(self.library, self.labels, self.copies, self.ancestors, codes, bars)
        return neighbours_of(self.library, self.labels, codes, listed)


def calibrated(
    known: References, has_species: bool, groups: Ints | None = None,
    outlier_rate: float | None = None, seed: int = 0, threads: int | None = None,
) -> RankModel:  # fmt: skip
    """A piece meets no reference of its own group."""
    lengths, steps = known.library.lengths, known.lineages.steps
    count = np.clip(_PIECES_PER_RECORD * len(lengths), _LEAST_PIECES, _MOST_PIECES)
    count = min(count, int(2 * _MOST_BASES / lengths.mean()) + 1)

    def cases(rows: slice) -> tuple[Floats, list[tuple[Floats, Floats, Ints, Flags]]]:
        rng = np.random.default_rng([seed, rows.start])
        near, labels, is_known, is_short = _pieces(
            known, rows.stop - rows.start, has_species, groups, rng
        )
        by_rank = []
        for rank in range(len(steps) - 1):
            parents, truth = steps[rank : rank + 2, labels]
            parents = np.where((truth < 0) | (truth == parents), DONE, parents)
            shortened = np.where(is_short, truth, NOBODY)
            options = options_at(rank, parents, near, known.lineages, shortened)
            is_true = options.taxa == truth[options.rows]
            by_rank.append((options.terms, options.settings, options.rows + rows.start, is_true))
        identities = near.identities.max(axis=1)
        progress.done += len(labels)
        return identities[is_known | (not outlier_rate)], by_rank

    def fitted(rank: int) -> tuple[Floats, Floats]:
        terms, settings, rows, is_true = map(np.hstack, zip(*(p[rank] for p in parts), strict=True))
        products = (settings[:, None] * terms).reshape(PRIOR.size, -1).T
        pull = PULL.ravel() * max(1, count / _PIECES_PER_RECORD / len(lengths)) ** 0.5
        return fit_choice(products, rows, is_true, PRIOR.ravel(), pull).reshape(
            PRIOR.shape
        ), settings

    progress.begin("Classifying pieces of the references", count)
    by_part, parts = zip(
        *ordered_map(cases, row_slices(count, 2 * int(lengths.mean())), threads), strict=True
    )
    weights, settings = zip(*ordered_map(fitted, range(len(steps) - 1), threads), strict=True)
    seen, identities = np.hstack([*settings, [[1], [0], [0], [0]]]), np.hstack(by_part)
    least = 0.0
    if outlier_rate != 0 and identities.any():
        least = np.quantile(identities[identities > 0], outlier_rate or _FARTHEST) - _SLACK * (
            not outlier_rate
        )
    return RankModel(
        np.array(weights), np.array([seen.min(axis=1), seen.max(axis=1)]), float(least)
    )


def _pieces(
    known: References, count: int, has_species: bool, groups: Ints | None, rng: np.random.Generator
) -> tuple[Neighbours, Ints, Flags, Flags]:
    """Their neighbours and classes, whether those are known, and whether they lost a record."""
    labels, lineages = known.labels, known.lineages
    # A library of one record for each class is meant to be complete, and lacks half as much.
    curated = np.count_nonzero(lineages.sizes == 1) / lineages.sizes.sum()
    is_new = rng.random(count) < (_NEW if has_species else _NEW_GENUS) * (1 - curated / 2)
    # It is rare classes that turn out to be new.
    by_record, by_class = known.copies, known.copies / lineages.sizes[labels]
    new, old = (
        rng.choice(len(labels), count, p=each / each.sum()) for each in (by_class, by_record)
    )
    numbers = np.where(is_new, new, old)
    rules = np.column_stack(
        [np.full(count, NOBODY), numbers, numbers + (known.copies[numbers] == 1), numbers]
    )
    ranks = np.maximum(lineages.ancestors.shape[1] - rng.geometric(1 - _NEW_ABOVE, count), 0)
    for rank in np.unique(ranks[is_new]).tolist():
        edges = np.flatnonzero(np.diff(lineages.steps[rank + 1, labels], prepend=-2, append=-2))
        after = np.searchsorted(edges, numbers[rows := is_new & (ranks == rank)], "right")
        rules[rows, 1:3] = np.column_stack([edges[after - 1], edges[after]])
    # Where many classes were cut to one size, being a record short would give the true one away.
    # So they all lose the record in one slot.
    of_size = np.bincount(lineages.sizes)
    is_cut = (of_size[lineages.sizes] > 2 * of_size[lineages.sizes - 1] + 1) & (lineages.sizes > 1)
    if groups is None:
        slots = places_within(np.diff(np.flatnonzero(np.diff(labels, prepend=-1, append=-1))))
        groups, rules[:, 0] = np.where(is_cut[labels], slots, DONE), slots[numbers]
    else:
        rules[:, 0], rules[:, 3] = groups[numbers], NOBODY
    bars, whole = Bars(groups, rules), known.library.lengths[numbers]
    power = np.minimum(rng.random(count) / (1 - _WHOLE), 1) ** 0.8  # fewer of the shortest
    sizes: Array = _SHORTEST * (whole / _SHORTEST) ** power
    sizes = np.minimum(sizes.round().astype(np.int64), whole)
    codes = known.library.stretches(numbers, rng.integers(0, whole - sizes + 1), sizes)

    is_alone, chance = lineages.sizes[labels[numbers]] == 1, rng.random(count)
    is_kept = ~is_new & (is_alone | (chance < _KEPT))
    kept = np.flatnonzero(is_kept)
    others = known.near(Texts.concatenate([codes[kept]]), bars[kept])
    _vary(codes, kept, others, rng)
    # A record that lies among another taxon's may be mislabelled, and must not vouch for itself.
    nearest = others.labels[np.arange(len(kept)), others.identities.argmax(axis=1)]
    is_kept[kept] = is_alone[kept] | np.equal(*lineages.steps[-2, [nearest, labels[numbers[kept]]]])
    rules[is_kept] = NOBODY
    near = known.near(_misread(codes, rng), bars)
    is_misfiled = ~is_alone & (chance < _MISLABELLED * _KEPT) & (known.copies[numbers] == 1)
    rows, places = np.nonzero(
        (near.entries >> 1 == numbers[:, None]) & is_misfiled[:, None] & (near.labels >= 0)
    )
    near.labels[rows, places] = labels[old[rows - 1]]
    return near, labels[numbers], ~is_new, ~is_new & ~is_kept & ~is_cut[labels[numbers]]


def _vary(codes: Texts, rows: Ints, others: Neighbours, rng: np.random.Generator) -> None:
    """Make other members of these records' classes, which have some of their relatives' bases.

    On average they lie a tenth as far as the nearest other record does (Hebert et al. 2004).
    """
    identities = others.identities.max(axis=1)
    sizes, owners = others.codes.sizes, np.repeat(np.arange(len(rows)), others.codes.sizes)
    changes = (1 - identities) * sizes * rng.exponential(0.1, len(rows))
    rates = changes / np.maximum(np.bincount(owners, others.alleles > 0, len(rows)), 1)
    is_changed = (others.alleles > 0) & (rng.random(len(owners)) < rates[owners])
    places = codes.starts[rows][owners] + places_within(sizes)
    codes.data[places] = others.codes.data  # which may have been turned
    is_offered = others.alleles[is_changed, None] >> np.arange(4) & 1
    codes.data[places[is_changed]] = 1 << (is_offered * rng.random(is_offered.shape)).argmax(axis=1)


def _misread(codes: Texts, rng: np.random.Generator) -> Texts:
    """With errors, in some reads half of them indels, and with junk at the end."""
    chances = np.array([_NOISY, 0.5, _UNTRIMMED])
    is_noisy, has_indels, is_untrimmed = rng.random((3, len(codes))) < chances[:, None]
    tails = rng.integers(0, codes.sizes // 3 + 1) * is_untrimmed
    _change(codes, (codes.ends - tails).repeat(tails) + places_within(tails), rng)
    counts = rng.binomial(codes.sizes, _MOST_ERRORS * rng.random(len(codes)) ** 2 * is_noisy)
    places = rng.integers(codes.starts.repeat(counts), codes.ends.repeat(counts))
    before = codes.data.copy()
    _change(codes, places, rng)
    copies = np.ones(len(codes.data), np.int64)
    copies[places] = np.where(has_indels.repeat(counts), rng.choice([0, 1, 1, 2], len(places)), 1)
    reads = Texts.back_to_back(codes.data.repeat(copies), np.add.reduceat(copies, codes.starts))
    reads.data[np.cumsum(copies)[copies == 2] - 1] = before[copies == 2]
    return reads


def _change(codes: Texts, places: Ints, rng: np.random.Generator) -> None:
    moved = codes.data[places] << rng.integers(1, 4, len(places), np.uint8)
    codes.data[places] = (moved | moved >> 4) & 15
