"""Merge neighbouring windows of one class into BED intervals."""

import numpy as np

from dnaclass.formats.rows import Column, RowFormat
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Ints


class BedRuns:
    """Overlapping windows of two classes meet halfway, so intervals never overlap."""

    def __init__(self, names: list[str]) -> None:
        columns = [Column.text("id"), Column.integer("start"), Column.integer("end")]
        self._format = RowFormat([*columns, Column.choice("class", names)], "tsv")
        # The last run stays open, as the next batch may continue it.
        self._open_id, self._open = Texts.of([]), np.empty((4, 0), np.int64)
        self._unnamed = 0

    def add(self, ids: Texts, spans: list[Ints], classes: Ints) -> memoryview:
        starts, ends = spans
        ids, follows = self._named(ids, starts), starts > 0
        starts, ends, classes, follows = np.hstack([self._open, [starts, ends, classes, follows]])
        touches = (follows[1:] > 0) & (starts[1:] <= ends[:-1])
        breaks = np.flatnonzero(~touches | (classes[1:] != classes[:-1]))
        middles = (starts[breaks + 1] + ends[breaks]) // 2
        meeting = breaks[touches[breaks]]
        ends[meeting] = starts[meeting + 1] = middles[touches[breaks]]
        firsts, lasts = np.r_[0, breaks + 1], np.r_[breaks, len(ends) - 1]
        carried = len(self._open_id)
        names = Texts.concatenate([self._open_id, ids[firsts[carried:] - carried]])
        runs = np.array([starts[firsts], ends[lasts], classes[firsts], follows[firsts]])
        self._open_id, self._open = names[-1:], runs[:, -1:]
        return self._format.rows([names[:-1], *runs[:3, :-1]])

    def _named(self, ids: Texts, starts: Ints) -> Texts:
        """BED needs a first column, and a name of its own for each record."""
        rows = np.flatnonzero(ids.sizes == 0)
        numbers = self._unnamed + np.cumsum(starts[rows] == 0)
        self._unnamed = int(numbers.max(initial=self._unnamed))
        return ids.replaced(rows, (f"unnamed_{number}" for number in numbers))

    def finish(self) -> memoryview:
        return self._format.rows([self._open_id, *self._open[:3]])
