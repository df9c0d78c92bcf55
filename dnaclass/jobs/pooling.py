"""What the records of one file add up to, for --per-file."""

import numpy as np

from dnaclass.families.interface import Verdicts
from dnaclass.jobs.calls import MIXED, NO_DATA, NO_NOTE, TOO_SHORT, Calls
from dnaclass.labels.taxonomy import Taxonomy
from dnaclass.runtime.arrays import groups_of

# A file is mixed if this share of the bases that are called this surely has another class. A few
# stray calls in a foreign file do not count, so that must be half this share of all its bases.
_MIXED_SHARE, _SURE = 0.1, 0.9


class Poll:
    """The calls of a file's single records."""

    def __init__(self, taxonomy: Taxonomy, keeps_surest: bool) -> None:
        self._taxonomy, self._keeps_surest = taxonomy, keeps_surest
        self._bases, self._sure_bases = np.zeros((2, len(taxonomy.ancestors)))
        self._surest: dict[int, Verdicts] = {}

    def add(self, calls: Calls) -> None:
        nearest, confidence = calls.nearest, calls.verdicts.confidence
        is_claimed = calls.notes == NO_NOTE
        is_sure = is_claimed & (confidence >= _SURE)
        np.add.at(self._sure_bases, nearest[is_sure], calls.lengths[is_sure])
        for label, rows in groups_of(nearest) if self._keeps_surest else ():
            # A refused record speaks only if no other does.
            weights = calls.lengths[rows] * np.where(is_claimed[rows], 1, 1e-9)
            self._bases[label] += weights.sum() * (label >= 0)
            row = rows[np.argmax(np.nan_to_num(confidence[rows]) + is_claimed[rows])]
            if label not in self._surest or confidence[row] > self._surest[label].confidence[0]:
                given = {k: v[[row]] for k, v in vars(calls.verdicts).items() if v is not None}
                self._surest[label] = Verdicts(**given)

    def representative(self) -> Verdicts:
        """The surest record of the class with the most bases, where tallies cannot be added."""
        return self._surest[int(self._bases.argmax()) if self._bases.any() else -1]

    def note_mixed(self, calls: Calls) -> None:
        """Classes count as one where they share the taxon that the file's one row claims."""
        taxonomy, sure = self._taxonomy, self._sure_bases
        is_claimed = calls.notes[0] == NO_NOTE
        taxa = taxonomy.ancestors[:, taxonomy.depths[calls.taxa[0]] if is_claimed else 0]
        others = sure.sum() - np.bincount(taxa + 1, sure).max()
        least = _MIXED_SHARE * max(sure.sum(), calls.lengths[0] / 2)
        if others > least and calls.notes[0] not in (TOO_SHORT, NO_DATA):
            calls.notes[0] = MIXED
