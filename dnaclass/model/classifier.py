"""A fitted method: for each band of record lengths, a scorer with its calibration."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from dnaclass.families.interface import Calibration, Scorer, Verdicts
from dnaclass.features.records import Records
from dnaclass.features.word_shares import WordRule
from dnaclass.formats.stored import Stored
from dnaclass.runtime.arrays import Floats, Ints, Rows, groups_of
from dnaclass.runtime.bundles import bundle


@bundle
class Blend(Scorer, tag="blend", keys="scorers weights offsets"):
    """A weighted sum of scorers' costs, with an offset for each class. One scorer can tally."""

    scorers: list[Scorer]
    weights: Floats
    offsets: Floats

    def __post_init__(self) -> None:
        self.width = sum(scorer.width for scorer in self.scorers)
        self.strand = max(scorer.strand for scorer in self.scorers)  # forward if any is

    def __str__(self) -> str:
        return " + ".join(f"({s})" if len(self.scorers) > 1 else str(s) for s in self.scorers)

    def joined(self, costs: Sequence[Floats]) -> Floats:
        """No cost is below 0, so that each still has a root to show as a distance."""
        total = self.offsets - self.offsets.min()
        for weight, part in zip(self.weights, costs, strict=True):
            total = total + weight * part
        return total  # type: ignore[no-any-return]

    def costs(self, records: Records) -> Floats:
        return self.joined([scorer.costs(records) for scorer in self.scorers])

    def tally(self, records: Records) -> Floats:
        return self.scorers[0].tally(records)

    def costs_of(self, tally: Floats) -> Floats:
        return self.joined([self.scorers[0].costs_of(tally)])

    def word_rules(self) -> list[WordRule]:
        parts = zip(self.weights.tolist(), self.scorers, strict=True)
        return [replace(r, scale=r.scale * weight) for weight, s in parts for r in s.word_rules()]


@bundle
class Band(Stored, tag="band", keys="least scorer calibration"):
    least: int  # the shortest record that it takes; the next band ends it
    scorer: Scorer
    calibration: Calibration


@dataclass(frozen=True)
class Wanted:
    """The numbers for each class that a job needs beside the verdicts."""

    scores: bool = False
    probabilities: bool = False


@bundle
class Classifier(Stored, tag="classifier", keys="bands usual"):
    """Pairs go to the first band and whole files to the last, whose scorers can tally."""

    bands: list[Band]
    usual: int = 0  # the band of the training records

    def __str__(self) -> str:
        others = dict.fromkeys(str(band.scorer) for band in self.bands)
        del others[usual := str(self.scorer)]
        if not others:
            return usual
        return f"{usual} at {self.lengths_of(self.usual)}; otherwise {' or '.join(others)}"

    @property
    def scorer(self) -> Scorer:
        return self.bands[self.usual].scorer

    @property
    def calibration(self) -> Calibration:
        return self.bands[self.usual].calibration

    @property
    def width(self) -> int:
        return max(band.scorer.width for band in self.bands)

    def lengths_of(self, index: int) -> str:
        least, *later = (band.least for band in self.bands[index:])
        if not later:
            return f"{least:,} bases or more" if least else "any length"
        if not least:
            return f"under {later[0]:,} bases"
        return f"{least:,}" + f" to {later[0] - 1:,}" * (later[0] - 1 > least) + " bases"

    def bands_of(self, lengths: Ints) -> Ints:
        """Table rows of unknown length go to the first."""
        return np.searchsorted([band.least for band in self.bands[1:]], lengths, "right")

    def by_band(self, lengths: Ints) -> list[tuple[int, Rows]]:
        if len(self.bands) == 1 or not len(lengths):
            return [(self.usual, slice(None))]
        first, last = self.bands_of(np.array([lengths.min(), lengths.max()])).tolist()
        return [(first, slice(None))] if first == last else [*groups_of(self.bands_of(lengths))]

    def judge(self, records: Records, wanted: Wanted) -> Verdicts:
        def verdicts(index: int, rows: Rows) -> Verdicts:
            band, part = self.bands[index], records[rows]
            costs = band.scorer.costs(part)
            found = read_costs(band, costs, part.lengths, wanted)
            if records.sequences is None:
                found.membership = band.calibration.membership_of_rows(costs, part.lengths)
            return found

        return self.merged(records.lengths, verdicts)

    def merged(self, lengths: Ints, verdicts: Callable[[int, Rows], Verdicts]) -> Verdicts:
        """Put together what `verdicts(band, rows)` gives for each band's rows."""
        groups = self.by_band(lengths)
        parts = [verdicts(*group) for group in groups]
        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate([rows for _, rows in groups]))
        columns = ([getattr(part, field.name) for part in parts] for field in fields(Verdicts))
        return Verdicts(*(None if c[0] is None else np.concatenate(c)[order] for c in columns))  # type: ignore[arg-type]


def read_costs(band: Band, costs: Floats, lengths: Ints, wanted: Wanted) -> Verdicts:
    verdicts = band.calibration.verdicts(costs, lengths)
    if wanted.scores:
        verdicts.scores = band.calibration.scores(costs, lengths)
    if wanted.probabilities:
        verdicts.probabilities = band.calibration.probabilities(costs, lengths)
    return verdicts
