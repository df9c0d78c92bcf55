"""The compared records that are drawn or listed, and how far they lie from each boundary."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dnaclass.io.records import Records
from dnaclass.jobs.compare import Comparison, Votes
from dnaclass.learning.predictor import Predictor
from dnaclass.report.scatter import NAMED, dots, plane_of
from dnaclass.report.style import GREY, Label, leaf, method_style
from dnaclass.runtime.arrays import Array, Floats, Ints, row_slices, scrambled

DRAWN, LISTED = 1500, 100
_ID_LETTERS = 120


class Sample:
    """`rows` holds, in input order, a uniform sample and the first disputed records.

    A record's chance depends on its number alone, so neither batches nor threads change it.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._model, count = comparison.model, len(comparison.methods)
        self._predictors = [self._model.predictor(name) for name in comparison.methods]
        self._plane = plane_of(self._model)
        self._seen = self._listed = 0
        self._threshold = np.iinfo(np.int64).max
        fields = [
            *[("number", "i8"), ("id", f"U{_ID_LETTERS}"), ("disputed", "?"), ("listed", "?")],
            ("source", "i8"),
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
        new["number"], new["listed"], new["source"] = numbers[chosen], listed[chosen], votes.source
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
        model = self._model
        rows["id"] = records.ids.strings()
        rows["point"] = self._plane.place(model.drawn.coordinates(records))
        first_call = rows["nearest"][:, 0] % len(model.classes)
        favoured = first_call * (len(model.classes) > 2)
        for column, predictor in enumerate(self._predictors):
            rows["margins"][:, column] = _margins(predictor, records, favoured)


def _margins(predictor: Predictor, records: Records, favoured: Ints) -> Floats:
    """From -1 to 1: how far the favoured class leads the best other, over their scores' sum."""
    found, rows = predictor.predict([records]), np.arange(len(records))
    merits = -found.scores() if found.distances else found.scores()
    own = merits[rows, favoured]
    merits[rows, favoured] = -np.inf
    rival = merits.max(axis=1)
    with np.errstate(invalid="ignore"):
        return (own - rival) / np.abs(own + rival)  # type: ignore[no-any-return]


def draw_margins(comparison: Comparison, rows: Array, label: Label, which: str, axes: Axes) -> str:
    """A line for each record, in input order. `which` says what records these are."""
    model, methods, places = comparison.model, comparison.methods, np.arange(len(rows))
    size, spans = min(40, max(6, 2400 / len(rows))), rows["margins"][rows["disputed"]]
    for method, margins in zip(methods, rows["margins"].T, strict=True):
        colour, marker, _ = method_style(method)
        dots(axes, np.column_stack([margins, places]), method, c=colour, marker=marker, s=size)
    axes.hlines(places[rows["disputed"]], spans.min(1), spans.max(1), GREY, lw=0.6, zorder=0)
    ticks = places[:: -(-len(rows) // NAMED)]
    axes.set_yticks(ticks, [label(name) for name in rows["id"][ticks]])
    axes.axvline(0, color="#666666", linewidth=0.8)
    axes.set(xlabel=f"Margin of the class that {methods[0]} chose", ylim=(len(rows) - 0.5, -0.5))
    if len(model.classes) == 2:
        first, second = (label(leaf(name, model)) for name in model.classes)
        axes.set_xlabel(f"{second}  ←  margin  →  {first}")
    tight: dict[str, Any] = {"borderaxespad": 0, "handletextpad": 0, "columnspacing": 0.6}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=3, **tight)  # beside the title
    return (
        f"The margins of {which}: the difference between two classes' distances (or posteriors) "
        "over their sum. 0 is the method's boundary, and a grey line joins those of a dispute."
    )
