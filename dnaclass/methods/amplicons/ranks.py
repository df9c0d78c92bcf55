"""The model: a nested logit that goes down the lineages of a query's neighbours.

At each rank the query is of one of the taxa under the one chosen above, or of a new one. A taxon's
log odds against that are linear in its `_terms`, with weights that are linear in the query's
`_settings`. The chance of a lineage is the product of its steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dnaclass.io.stored import Stored
from dnaclass.methods.amplicons.alignment import fill
from dnaclass.methods.amplicons.neighbours import (
    CLIPPED,
    DISTANCE,
    EDITS,
    ERRORS,
    PRIVATE,
    SMEAR,
    SPAN,
    VARIABLE,
    Neighbours,
    count_flags,
)
from dnaclass.methods.amplicons.reference import search_kernel
from dnaclass.methods.amplicons.search import NOBODY
from dnaclass.runtime.arrays import Bytes, Floats, Ints, unsigned
from dnaclass.runtime.lazy import bundle, lazy

# The terms, with the weights that are believed before training.
_TERMS = {
    "constant": 0.5,
    "closest": -0.4,  # the distance to the taxon's closest reference
    "edits": -0.2,
    "second": -0.2,
    "mosaic": -0.4,  # counting only the words that none of its references has
    "rival": 0.3,  # the distance to the closest reference of another taxon
    "whole": 0.0,  # the closest and the rival, with the private differences
    "whole rival": 0.0,
    "divergence": -0.5,  # all differences from the closest, less the likely errors
    "rate": -0.5,  # the same, without the logarithm
    "behind": -0.7,  # the closest of all, in standard errors
    "just behind": -0.7,
    "ahead": 0.7,  # of the rival
    "support": 1.0,  # the records that are about as close as the closest
    "size": 0.1,
    "scarcity": 0.0,
    "equal": 0.3,
    "private": -0.3,
    "errors": 0.0,
    "variable": 0.0,
    "clipped": -0.5,
}
_SETTINGS = 4
PRIOR = np.vstack([list(_TERMS.values()), np.zeros((_SETTINGS - 1, len(_TERMS)))])
# How firmly. Equally close records are votes: leaving one out would only teach the opposite.
_FIRM = {"support": 1e4, "size": 50, "scarcity": 10}
PULL = np.outer([1.0, 10.0, 10.0, 10.0], [_FIRM.get(name, 1) for name in _TERMS])
_USUAL_LENGTH, _USUAL_RATE = 300, 1 / 30  # these only centre the terms
_MOSAIC_RANKS = 2  # the lowest. Higher taxa hold every word between them
ANY, DONE = -1, -2  # in place of a parent
_ROW, _TAXON, _PLACE, _BEST, _SECOND, _MOSAIC, _SUPPORT, _RIVAL, _LEAST = range(9)


@dataclass
class RankModel(Stored, tag="rank-model", keys="weights bounds least_identity"):
    weights: Floats  # (ranks, settings, terms)
    bounds: Floats  # (2, settings): they are not extrapolated beyond those of training
    least_identity: float  # of any training query to its nearest reference


@bundle
class Lineages:
    ancestors: Ints  # (classes, ranks); negative where a rank has no name
    sizes: Ints  # the records of each class

    @lazy
    def steps(self) -> Ints:
        """Shape (ranks + 1, classes), from ANY down. A rank with no name takes the next below."""
        steps = np.vstack([np.full(len(self.sizes), ANY), self.ancestors.T]).astype(np.int64)
        for rank in range(len(steps) - 2, 0, -1):
            steps[rank] = np.where(steps[rank] < 0, steps[rank + 1], steps[rank])
        return steps

    @lazy
    def taxon_sizes(self) -> Ints:
        sizes = np.zeros(max(self.ancestors.max() + 1, len(self.ancestors)) + 1, np.int64)
        np.add.at(sizes, self.ancestors, self.sizes[:, None])
        return sizes


@bundle
class Options:
    """The taxa of one rank that some queries may be of, query by query."""

    rows: Ints
    taxa: Ints
    places: Ints  # of each one's closest reference
    terms: Floats  # (terms, options)
    settings: Floats  # (settings, options)

    @lazy
    def starts(self) -> Ints:
        return np.flatnonzero(np.diff(self.rows, prepend=-1))


def options_at(
    rank: int, parents: Ints, near: Neighbours, lineages: Lineages, shortened: Ints | None = None
) -> Options:
    """`shortened` has each query's taxon that lacks its own record."""
    steps, codes = lineages.steps, near.codes
    table = np.empty((np.count_nonzero(near.labels >= 0), _LEAST + 1), np.float32)
    count = _list_options(
        codes.data, codes.starts, codes.ends, parents, steps[rank], steps[rank + 1], near.labels,
        near.copies, near.by_place, near.spoilt, rank + _MOSAIC_RANKS >= len(steps) - 1,
        np.empty((len(near.spoilt), codes.sizes.max(initial=0)), np.uint8), table,
    )  # fmt: skip
    table = table[:count].T.copy()
    rows, taxa, places = table[:_BEST].astype(np.int64)
    query = near.by_query.T.astype(np.float32)[:, rows]
    span, best, least = query[SPAN], table[_BEST], table[_LEAST]
    edits = near.by_place[rows, places, EDITS].astype(np.float32)
    # Errors fall in the columns that vary as often as in the others.
    due = query[ERRORS] * query[VARIABLE] / (span - query[VARIABLE] + 1)
    private, far = query[PRIVATE], best + span / 10
    rival, usual = np.minimum(table[_RIVAL], far), span * _USUAL_RATE + 1
    distances = [best, edits, np.minimum(table[_SECOND], far), table[_MOSAIC], rival]
    distances += [best + private + query[ERRORS], rival + private + query[ERRORS]]
    distances.append((edits + private - due).clip(0))
    behind, ahead = (best - least) / np.sqrt(least + 2), (rival - best).clip(0) / np.sqrt(best + 2)
    sizes = lineages.taxon_sizes[taxa] - (0 if shortened is None else shortened[rows] == taxa)
    terms = [
        np.ones_like(span),
        *np.log((np.array(distances) + 1) / usual),
        distances[-1] / usual,
        behind,
        np.minimum(behind, 1),
        np.log1p(ahead),
        np.log(table[_SUPPORT]),
        np.log(sizes.clip(1), dtype=np.float32),
        1 / sizes.clip(1).astype(np.float32),
        edits + private + query[ERRORS] < 0.5,
        *np.log((query[[PRIVATE, ERRORS]] + 1) / usual),
        query[VARIABLE] / span,
        query[CLIPPED] / (span + query[CLIPPED]),
    ]
    settings = _settings(span, (least + private - due).clip(0), query[ERRORS])
    return Options(rows, taxa, places, np.array(terms), settings)


def _settings(span: Floats, differences: Floats, errors: Floats) -> Floats:
    """What a term is worth depends on how long the query is, how new, and how noisy."""
    usual = span * _USUAL_RATE + 1
    logs = np.log([span / _USUAL_LENGTH, (differences + 1) / usual, (errors + 1) / usual])
    return np.vstack([np.ones_like(span), logs])


def descend(
    near: Neighbours, lineages: Lineages, model: RankModel
) -> Iterator[tuple[Options, Floats, Floats, Ints]]:
    """For each rank: the options, the chance of each, the same if the taxon is not new, and the
    best of each query that has any.
    """
    parents = np.full(len(near.labels), ANY)
    for rank, weights in enumerate(model.weights):
        options = options_at(rank, parents, near, lineages)
        rows, starts, odds = options.rows, options.starts, np.zeros(len(options.rows))
        # No BLAS here, whose rounding would depend on the other queries.
        for setting, own in zip(
            options.settings.T.clip(*model.bounds).T, weights.astype(np.float32), strict=True
        ):
            odds += setting * (own[:, None] * options.terms).sum(axis=0)
        odds = np.exp(odds.clip(-50, 50))
        totals = np.bincount(rows, odds)[rows]
        best = np.lexsort([options.taxa, -odds, rows])[starts]
        is_named = options.taxa != parents[rows]  # or the step was taken at a rank with no name
        yield options, odds / (totals + is_named), odds / totals, best
        parents = np.full(len(parents), DONE)
        parents[rows[best]] = options.taxa[best]


@search_kernel
def _list_options(
    codes: Bytes, starts: Ints, ends: Ints, parents: Ints, above: Ints, taxa: Ints, labels: Ints,
    copies: Ints, by_place: Floats, spoilt: Bytes, has_mosaics: int, by_all: Bytes, table: Floats,
) -> int:  # fmt: skip
    """Records with no name at this rank are neither options nor rivals."""
    count = 0
    for row in range(len(starts)):
        first, size, leader = count, (ends[row] - starts[row]) * has_mosaics, NOBODY
        least = closest = second = np.inf
        for place in range(len(spoilt) * (parents[row] != DONE)):
            label = labels[row, place]
            if label == NOBODY:
                continue
            taxon, distance = taxa[unsigned(label)], by_place[row, place, DISTANCE]
            least = min(least, distance)
            if taxon < 0:
                continue
            if taxon != leader:
                second = min(second, max(closest, distance))
            if distance < closest:
                leader, closest = taxon, distance
            if above[unsigned(label)] != parents[row]:
                continue
            slot = first
            while slot < count and table[slot, _TAXON] != taxon:
                slot += 1
            option, common, own = table[slot], by_all[slot - first], spoilt[place, starts[row] :]
            if slot == count:
                count += 1
                fill(option, 0, len(option), 0)
                fill(common, 0, size, 1)
                option[_ROW] = row
                option[_TAXON] = taxon
                option[_BEST] = np.inf
                option[_SECOND] = np.inf
            for at in range(size):
                common[unsigned(at)] &= own[unsigned(at)]
            near, far = min(distance, option[_BEST]), max(distance, option[_BEST])
            fading = (near + 2) * (near + 2) / ((far + 2) * (far + 2))
            fading *= fading
            if distance < option[_BEST]:
                option[_PLACE] = place
                option[_SUPPORT] = option[_SUPPORT] * fading + copies[row, place]
            else:
                option[_SUPPORT] += fading * copies[row, place]
            option[_BEST] = near
            option[_SECOND] = min(option[_SECOND], distance if copies[row, place] > 1 else far)
        for slot in range(first, count):
            option = table[slot]
            option[_MOSAIC] = min(option[_BEST], count_flags(by_all[slot - first, :size]) / SMEAR)
            option[_RIVAL], option[_LEAST] = second if option[_TAXON] == leader else closest, least
    return count
