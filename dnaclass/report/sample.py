"""The few compared records that are drawn or listed, however many there are."""

import numpy as np

from dnaclass.features.records import Records
from dnaclass.jobs.compare import Comparison, Votes
from dnaclass.model.classifier import Classifier, Wanted
from dnaclass.report.boundaries import plane_of
from dnaclass.runtime.arrays import Array, Floats, Ints, row_slices, scrambled

DRAWN, LISTED = 1500, 100
_ID_BYTES = 120


class Sample:
    """`rows` holds, in input order, a uniform sample and the first disputed records.

    A record's chance depends on its number alone, so neither batches nor threads change it.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._model, count = comparison.model, len(comparison.methods)
        self._classifiers = [self._model.classifier(name) for name in comparison.methods]
        self._plane = plane_of(self._model)
        self._seen = self._listed = 0
        self._threshold = np.iinfo(np.int64).max
        fields = [
            *[("number", "i8"), ("id", f"S{_ID_BYTES}"), ("disputed", "?"), ("listed", "?")],
            *[("point", "f8", (2,)), ("nearest", "i8", (count,)), ("margins", "f8", (count,))],
        ]
        self.rows: Array = np.empty(0, fields)

    def add(self, votes: Votes) -> None:
        numbers = self._seen + np.arange(len(votes.records))
        listed = votes.disputed & (np.cumsum(votes.disputed) <= LISTED - self._listed)
        self._seen += len(numbers)
        self._listed += int(listed.sum())
        keys = scrambled(numbers)
        entering = keys[keys <= self._threshold]
        if not (len(entering) or listed.any()):
            return
        known = np.union1d(scrambled(self.rows["number"]), entering)
        self._threshold = int(known[DRAWN - 1]) if len(known) >= DRAWN else self._threshold
        chosen = np.flatnonzero(listed | (keys <= self._threshold))
        new = np.zeros(len(chosen), self.rows.dtype)
        new["number"], new["listed"] = numbers[chosen], listed[chosen]
        new["nearest"], new["disputed"] = votes.nearest.T[chosen], votes.disputed[chosen]
        for part in row_slices(len(chosen), max(len(self._plane.origin), len(self._model.classes))):
            self._measure(new[part], votes.records[chosen[part]])
        stays = self.rows["listed"] | (scrambled(self.rows["number"]) <= self._threshold)
        self.rows = np.concatenate([self.rows[stays], new])

    def drawn(self, named: int) -> Array:
        """The uniform sample and the first `named` disputed records, where they have a place."""
        rows = self.rows[np.isfinite(self.rows["point"]).all(axis=1)]
        is_named = rows["listed"] & (np.cumsum(rows["listed"]) <= named)
        return rows[is_named | (scrambled(rows["number"]) <= self._threshold)]  # type: ignore[no-any-return]

    def _measure(self, rows: Array, records: Records) -> None:
        model, ids = self._model, records.ids
        offsets = ids.starts[:, None] + np.arange(_ID_BYTES)
        letters, is_inside = np.zeros(offsets.shape, np.uint8), offsets < ids.ends[:, None]
        letters[is_inside] = ids.data[offsets[is_inside]]
        rows["id"] = letters.view(rows["id"].dtype)[:, 0]
        rows["point"] = self._plane.place(model.drawn_scorer.plane_features(records))
        first_call = rows["nearest"][:, 0] % len(model.classes)
        favoured = first_call * (len(model.classes) > 2)
        for column, classifier in enumerate(self._classifiers):
            rows["margins"][:, column] = _margins(classifier, records, favoured)


def _margins(classifier: Classifier, records: Records, favoured: Ints) -> Floats:
    """From -1 to 1: how far the favoured class leads the best other, over their scores' sum."""
    scores = classifier.judge(records, Wanted(scores=True)).scores
    assert scores is not None
    merits, rows = (
        scores if classifier.calibration.gives_posteriors else -scores,
        np.arange(len(records)),
    )
    own = merits[rows, favoured]
    merits[rows, favoured] = -np.inf
    rival = merits.max(axis=1)
    with np.errstate(invalid="ignore"):
        return (own - rival) / np.abs(own + rival)  # type: ignore[no-any-return]
