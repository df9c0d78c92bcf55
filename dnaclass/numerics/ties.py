"""Share out records that fit several classes equally, by expectation maximisation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dnaclass.runtime.arrays import Floats, Ints, scrambled

_MOST_STEPS, _MOST_WORK = 5_000, 200_000_000
_SETTLED = 1e-8  # of all the records
_LIKE_SIZES = 1.25


@dataclass
class Ties:
    """Distinct sets of classes, with the records that fit each."""

    members: Ints  # (sets, a few), padded with negative numbers
    homes: Ints  # where the records of a set stay if nothing speaks for any of its members
    counts: Floats

    @classmethod
    def none(cls) -> "Ties":
        return cls(np.empty((0, 1), np.int32), np.empty(0, np.int64), np.empty(0))

    @classmethod
    def merged(cls, parts: Sequence["Ties"]) -> "Ties":
        width = max(part.members.shape[1] for part in parts)
        members = np.vstack(
            [np.pad(p.members + 1, [(0, 0), (0, width - p.members.shape[1])]) - 1 for p in parts]
        )
        homes = np.concatenate([part.homes for part in parts])
        counts = np.concatenate([part.counts for part in parts])
        marks = np.r_[0, scrambled(np.arange(members.max(initial=0) + 1))]
        keys = marks[members + 1].sum(axis=1) ^ scrambled(homes, 1)
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.bincount(places, counts, len(firsts)).astype(np.float64)
        return cls(members[firsts], homes[firsts], sums)

    def shared_out(self, own: Floats, sizes: Floats) -> tuple[Floats, Floats]:
        """What each class gets beside its `own` records, and what stays with each set.

        A stretch that genomes share is read in proportion to their depths, which are their records
        over their `sizes` (Bray et al. 2016). Only close genomes are sensitive to those, and sizes
        that are far apart may count a class's several genomes, so they are then left out.
        """
        is_member = (self.members >= 0) & (own[self.members] > 0)
        sets, places = np.nonzero(is_member)
        classes, count = self.members[sets, places], len(self.counts)
        largest, smallest = np.zeros(count), np.full(count, np.inf)
        np.maximum.at(largest, sets, sizes[classes])
        np.minimum.at(smallest, sets, sizes[classes])
        weights = np.where((largest < _LIKE_SIZES * smallest)[sets], 1 / sizes[classes], 1)
        gained, settled = np.zeros(len(own)), _SETTLED * (own.sum() + self.counts.sum())
        for _ in range(min(_MOST_STEPS, max(20, _MOST_WORK // (len(sets) + len(own))))):
            claims = (own + gained)[classes] * weights
            claims *= self.counts[sets] / np.bincount(sets, claims, count)[sets]
            before, gained = gained, np.bincount(classes, claims, len(own)).astype(np.float64)
            if np.abs(gained - before).sum() <= settled:
                break
        return gained, self.counts * ~is_member.any(axis=1)
