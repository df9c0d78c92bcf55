"""How claims fare at each rank of a lineage, in the measures of Edgar 2018 (TAXXI)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dnaclass.jobs.calls import NO_NOTE, Calls
from dnaclass.labels.taxonomy import NO_TAXON, Taxonomy
from dnaclass.numerics.metrics import calibration_error, confidence_bins
from dnaclass.runtime.arrays import Ints

NOVEL = -2  # a taxon that the model lacks


def true_taxa(lineages: Sequence[str], taxonomy: Taxonomy) -> Ints:
    """Shape (lineages, ranks): the model's number for each ancestor, NOVEL or NO_TAXON."""
    taxa = np.full((len(lineages), len(taxonomy.ranks)), NO_TAXON)
    for row, lineage in zip(taxa, lineages, strict=True):
        names = lineage.split(";")[: len(row)]
        for depth in (depth for depth, name in enumerate(names) if name):
            row[depth] = taxonomy.numbers.get(";".join(names[: depth + 1]), NOVEL)
    return taxa


class RankCounts:
    def __init__(self, taxonomy: Taxonomy) -> None:
        self._taxonomy = taxonomy
        self._counts = np.zeros((6, len(taxonomy.ranks)), np.int64)
        self._by_confidence = [
            confidence_bins(np.empty(0), np.empty(0, np.bool_)) for _ in taxonomy.ranks
        ]

    def add(self, truth: Ints, calls: Calls) -> None:
        taxonomy, by_rank = self._taxonomy, calls.verdicts.by_rank
        assert by_rank is not None
        nearest = np.where(calls.nearest[:, None] >= 0, taxonomy.ancestors[calls.nearest], NO_TAXON)
        depths = np.where(calls.notes == NO_NOTE, taxonomy.depths[calls.taxa], -1)
        is_named, is_known = truth != NO_TAXON, truth >= 0
        is_judged = is_named & (nearest != NO_TAXON)
        is_called = is_judged & (np.arange(truth.shape[1]) <= depths[:, None])
        is_right = is_known & (nearest == truth)
        kinds = is_named, is_known, is_called, is_called & is_right, is_called & ~is_known, is_right
        self._counts += [kind.sum(axis=0) for kind in kinds]
        for depth, bins in enumerate(self._by_confidence):
            rows = is_judged[:, depth] & np.isfinite(by_rank[:, depth])
            bins += confidence_bins(by_rank[rows, depth], is_right[rows, depth])

    def as_json(self) -> dict[str, dict[str, Any]]:
        def share(part: int, whole: int) -> float | None:
            return part / whole if whole else None

        found = {}
        for rank, counts, bins in zip(
            self._taxonomy.ranks, self._counts.T.tolist(), self._by_confidence, strict=True
        ):
            records, known, called, right, novel_called, nearest_right = counts
            found[rank] = {
                "records": records,
                "known": known,
                "nearest_accuracy": share(nearest_right, known),
                "found": share(right, known),
                "acc": share(right, known + novel_called),
                "wrong": share(called - right, called),
                "novel_called": share(novel_called, records - known),
                "calibration_error": calibration_error(bins),
            }
        return found
