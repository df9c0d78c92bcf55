"""How far each method puts each record from its boundary."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dnaclass.formats.texts import decode
from dnaclass.jobs.compare import Comparison
from dnaclass.report.scatter import NAMED, dots
from dnaclass.report.style import GREY, Label, leaf, method_style
from dnaclass.runtime.arrays import Array

_MEANING = (
    "A margin is the difference between two classes' distances (or posteriors) over their sum, "
    "and 0 is the method's boundary."
)


class Margins:
    def __init__(self, comparison: Comparison, rows: Array, label: Label) -> None:
        self.model, self.methods = comparison.model, comparison.methods
        self.rows, self.label = rows, label

    def _name(self) -> str:
        if len(self.model.classes) > 2:
            return f"Margin of the class that {self.methods[0]} chose"
        first, second = (self.label(leaf(name, self.model)) for name in self.model.classes)
        return f"{second}  ←  margin  →  {first}"

    def _legend(self, axes: Axes) -> None:
        """On the title's line, to the right."""
        tight: dict[str, Any] = {"borderaxespad": 0, "handletextpad": 0, "columnspacing": 0.6}
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=3, **tight)

    def of_all(self, axes: Axes) -> str:
        rows, places = self.rows, np.arange(len(self.rows))
        for method, margins in zip(self.methods, rows["margins"].T, strict=True):
            colour, marker, _ = method_style(method)
            size = min(40, max(6, 2400 / len(rows)))
            dots(axes, np.column_stack([places, margins]), method, c=colour, marker=marker, s=size)
        spans = rows["margins"][rows["disputed"]]
        axes.vlines(places[rows["disputed"]], spans.min(1), spans.max(1), GREY, lw=0.5, zorder=0)
        ticks = places[:: -(-len(rows) // 11)]
        names = [self.label(decode(name)) for name in rows["id"][ticks]]
        axes.set_xticks(ticks, names, rotation=30, ha="right", rotation_mode="anchor")
        axes.axhline(0, color="#666666", linewidth=0.8)
        axes.set(xlabel="Record, in input order", ylabel=self._name())
        self._legend(axes)
        return f"{_MEANING} A grey line joins those of a disputed record."

    def of_disputed(self, axes: Axes) -> str:
        named = self.rows[self.rows["disputed"]][:NAMED]
        places, margins = np.arange(len(named)), named["margins"]
        axes.hlines(places, margins.min(axis=1), margins.max(axis=1), GREY, lw=0.8, zorder=0)
        for method, column in zip(self.methods, margins.T, strict=True):
            colour, marker, _ = method_style(method)
            axes.scatter(column, places, c=colour, marker=marker, s=40, label=method)
        axes.set_yticks(places, [self.label(decode(name)) for name in named["id"]])
        axes.axvline(0, color="#666666", linewidth=0.8)
        axes.set(xlabel=self._name(), ylim=(len(named) - 0.5, -0.5))
        self._legend(axes)
        which = "first " * bool(self.rows["disputed"].sum() > NAMED)
        return f"The margins of the {which}disputed records."
