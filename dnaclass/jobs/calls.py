"""Calls, and the steps that lead from a method's verdicts to what can be claimed."""

from collections.abc import Callable, Sequence
from dataclasses import field
from functools import partial
from typing import TypeAlias

import numpy as np

from dnaclass.families.interface import FOREIGN, Verdicts
from dnaclass.features.abundance import copies_of
from dnaclass.formats.batch import Batch, SequenceBatch
from dnaclass.formats.texts import Texts
from dnaclass.labels.taxonomy import NO_TAXON, Taxonomy
from dnaclass.numerics.confidence import NO_CLASS
from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.runtime.bundles import bundle
from dnaclass.runtime.lazy import lazy

NOTES = ("tie", "no-data", "too-short", "low-confidence", "outlier", "mixed")
TIE, NO_DATA, TOO_SHORT, LOW_CONFIDENCE, OUTLIER, MIXED = range(len(NOTES))
NO_NOTE = -1
_MAJORITY = 0.5 + 1e-6


@bundle
class Calls:
    """The answers for some rows."""

    ids: Texts
    lengths: Ints
    verdicts: Verdicts
    taxa: Ints  # the claims, as numbers of the taxonomy, unless a note refuses them
    confidence: Floats  # that of `taxa`
    notes: Ints
    unclassified: int  # the number after the last taxon
    source: int = 0  # the index of the input
    batches: Sequence[Batch] = ()  # the rows' records, in each file of a pair
    spans: list[Ints] = field(default_factory=list)  # the starts and ends of windows

    @property
    def nearest(self) -> Ints:
        return self.verdicts.nearest

    @property
    def classes(self) -> Ints:
        return np.where(self.notes == NO_NOTE, self.taxa, self.unclassified)

    @lazy
    def copies(self) -> Ints:
        """How many records each row stands for: N where its header says `;size=N`."""
        if self.batches and isinstance(self.batches[0], SequenceBatch):
            return copies_of(self.batches[0].headers)
        return np.ones(len(self.ids), np.int64)


# Changes calls in place. A later step's note replaces an earlier one's.
Step: TypeAlias = Callable[[Calls], None]


def steps_for(
    taxonomy: Taxonomy, depth: int, min_confidence: float, min_length: int, keep_outliers: bool
) -> list[Step]:
    steps: list[Step] = [partial(_doubt, min_confidence)] * (min_confidence > 0)
    steps.append(_note_ties)
    if taxonomy.ranks:
        steps = [partial(_fall, taxonomy, depth, min_confidence)]
    steps += [_note_outliers] * (not keep_outliers)
    steps += [partial(_note_short, min_length)] * (min_length > 0)
    return [*steps, _note_no_data]


def _doubt(min_confidence: float, calls: Calls) -> None:
    calls.notes[calls.confidence < min_confidence] = LOW_CONFIDENCE


def _note_ties(calls: Calls) -> None:
    calls.notes[calls.verdicts.tied] = TIE


def _note_outliers(calls: Calls) -> None:
    if calls.verdicts.membership is not None:
        calls.notes[calls.verdicts.membership == FOREIGN] = OUTLIER


def _note_short(min_length: int, calls: Calls) -> None:
    calls.notes[(calls.lengths >= 0) & (calls.lengths < min_length)] = TOO_SHORT


def _note_no_data(calls: Calls) -> None:
    calls.notes[calls.nearest == NO_CLASS] = NO_DATA


def _fall(taxonomy: Taxonomy, depth: int, min_confidence: float, calls: Calls) -> None:
    """Claim the deepest rank that is sure enough. A tie can claim only what most of it shares."""
    verdicts = calls.verdicts
    lineages = taxonomy.ancestors[verdicts.nearest]
    if verdicts.by_rank is None:
        verdicts.by_rank = _summed_by_rank(taxonomy, lineages, verdicts)
    by_rank, least = (
        verdicts.by_rank[:, :depth],
        np.maximum(min_confidence, verdicts.tied * _MAJORITY),
    )
    is_sure: Flags = (by_rank >= least[:, None]) & (lineages[:, :depth] != NO_TAXON)
    is_claimed, rows = is_sure.any(axis=1), np.arange(len(least))
    deepest = np.where(is_claimed, depth - 1 - is_sure[:, ::-1].argmax(axis=1), 0)
    calls.taxa, calls.confidence = lineages[rows, deepest], by_rank[rows, deepest]
    calls.notes[~is_claimed] = np.where(verdicts.tied, TIE, LOW_CONFIDENCE)[~is_claimed]


def _summed_by_rank(taxonomy: Taxonomy, lineages: Ints, verdicts: Verdicts) -> Floats:
    assert verdicts.probabilities is not None
    sums = [
        np.einsum("ij,ij->i", verdicts.probabilities, own[:, None] == taxa)
        for own, taxa in zip(lineages.T, taxonomy.ancestors.T, strict=True)
    ]
    return np.where(lineages == NO_TAXON, np.nan, np.minimum(np.column_stack(sums), 1))
