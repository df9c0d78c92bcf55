"""Estimate how many of a sample's records each taxon has, from the calls on them."""

from dataclasses import dataclass, field

import numpy as np

from dnaclass.families.interface import PROVEN
from dnaclass.jobs.calls import NO_NOTE, OUTLIER, TIE, Calls
from dnaclass.labels.taxonomy import NO_TAXON
from dnaclass.model.fitted import FittedModel
from dnaclass.numerics.recovery import GRADES, LONGEST_READ, grades_of, strays_and_missing
from dnaclass.numerics.ties import Ties
from dnaclass.runtime.arrays import Flags, Floats

_UNGRADED = GRADES  # the column for records that are long, or have no matches
_LIKELY = 0.5  # a tie is shared out if one of its classes is at least this likely to be right


@dataclass
class Evidence:
    """What adds up over a sample's records."""

    records: Floats  # by taxon, unclassified last
    bases: Floats
    own: Floats  # by class: the records that it alone fits
    grades: Floats  # (classes, grades and ungraded), of the records that are nearest to it
    graded_bases: float = 0
    unmatched: float = 0  # reads
    ties: list[Ties] = field(default_factory=list)

    def add(self, other: "Evidence") -> None:
        for name, value in vars(other).items():
            vars(self)[name] += value
        # Merging only when they have doubled keeps the work linear.
        if self.ties and sum(len(part.counts) for part in self.ties) > 2 * len(self.ties[0].counts):
            self.ties = [Ties.merged(self.ties)]


class ShareEstimator:
    def __init__(self, model: FittedModel, depth: int | None) -> None:
        self._sizes = np.array(model.sizes, np.float64)
        self._classes, self._taxa = len(model.classes), len(model.taxonomy.names) + 1
        lineages = model.taxonomy.ancestors[:, :depth]
        deepest = (lineages != NO_TAXON)[:, ::-1].argmax(axis=1)
        self._homes = lineages[np.arange(self._classes), -1 - deepest] % self._taxa
        """For each class, its taxon at the rank that is asked for."""

    def no_evidence(self) -> Evidence:
        records, bases = np.zeros((2, self._taxa))
        grades = np.zeros((self._classes, _UNGRADED + 1))
        return Evidence(records, bases, np.zeros(self._classes), grades, ties=[Ties.none()])

    def evidence(self, calls: Calls) -> Evidence:
        found, taxa, copies = self.no_evidence(), calls.classes, calls.copies.astype(np.float64)
        found.records += np.bincount(taxa, copies, self._taxa)
        found.bases += np.bincount(taxa, copies * np.maximum(calls.lengths, 0), self._taxa)
        is_own = (calls.notes == NO_NOTE) & ~calls.verdicts.tied
        is_own &= taxa == self._homes[calls.nearest]
        found.own += np.bincount(np.maximum(calls.nearest, 0), copies * is_own, self._classes)
        is_shared = np.zeros(len(taxa), np.bool_)
        if (equals := calls.verdicts.equals) is not None:
            rows = np.flatnonzero(calls.verdicts.tied & np.isin(calls.notes, (NO_NOTE, TIE)))
            chances = calls.verdicts.confidence[rows] * (equals[rows] >= 0).sum(axis=1)
            rows = rows[chances >= _LIKELY]
            found.ties = [Ties.merged([Ties(equals[rows], taxa[rows], copies[rows])])]
            is_shared[rows] = True
        self._grade(found, calls, copies, is_own | is_shared)
        return found

    @staticmethod
    def _grade(found: Evidence, calls: Calls, copies: Floats, is_counted: Flags) -> None:
        if (support := calls.verdicts.support) is None:
            return
        is_read = calls.lengths <= LONGEST_READ * max(1, len(calls.batches))
        is_graded = is_read & (calls.verdicts.membership == PROVEN)
        cells = np.maximum(calls.nearest, 0) * (_UNGRADED + 1)
        cells += np.where(is_graded, grades_of(support, calls.lengths), _UNGRADED)
        counts = np.bincount(cells, copies * is_counted, found.grades.size)
        found.grades += counts.reshape(found.grades.shape)
        found.graded_bases = float((copies * calls.lengths) @ (is_graded & is_counted))
        found.unmatched = float(copies @ (is_read & (calls.notes == OUTLIER)))

    def records(self, evidence: Evidence) -> Floats:
        """By taxon. Records only move between taxa, so their number stays the same."""
        strays, missing = self._corrections(evidence)
        ties, own = Ties.merged(evidence.ties), evidence.own * (1 - strays)
        sizes = self._sizes if evidence.grades.any() else np.ones(self._classes)
        gained, staying = ties.shared_out(own, sizes)
        kept = own + gained * (1 - strays)
        recovered = kept * missing
        if recovered.sum() > evidence.unmatched:
            recovered *= evidence.unmatched / recovered.sum()
        estimates = evidence.records.copy()
        np.add.at(estimates, ties.homes, staying - ties.counts)
        np.add.at(estimates, self._homes, kept + recovered - evidence.own)
        estimates[-1] += (evidence.own + gained - kept - recovered).sum()
        return np.maximum(estimates, 0).round(6)

    def _corrections(self, evidence: Evidence) -> tuple[Floats, Floats]:
        """Only for classes of graded reads: not those of contigs, nor broad ones."""
        grades = evidence.grades[:, :_UNGRADED]
        if not grades.any():
            return np.zeros(self._classes), np.zeros(self._classes)
        strays, missing = strays_and_missing(grades, evidence.graded_bases / grades.sum())
        applies = grades.sum(axis=1) > 9 * evidence.grades[:, _UNGRADED]
        return strays * applies, missing * applies
