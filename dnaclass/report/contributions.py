"""The figure of `explain`: the first records' features as bars, or their bases as tracks."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dnaclass.io.paragraphs import Table
from dnaclass.io.texts import Texts
from dnaclass.jobs.explain import Explained, Explanation
from dnaclass.report.style import CLASS_STYLES, GREY, Label
from dnaclass.runtime.arrays import Floats, groups_of

_DRAWN_RECORDS = 6
_MOST_POINTS = 2_000
_MOST_BARS = 20
(_FOR, _), (_AGAINST, _) = CLASS_STYLES[:2]


@dataclass
class _Panel:
    id: str
    nearest: str
    names: list[str] = field(default_factory=list)
    bin: int = 1  # bases in each of `sums`
    sums: Floats = field(default_factory=lambda: np.zeros(0))


class ExplainView:
    def __init__(self, explanation: Explanation) -> None:
        self.model, self._job = explanation.model, explanation
        self._panels: list[_Panel] = []
        self._open: tuple[object, int] = (None, 0)  # the record of the last panel

    def add(self, found: Explained) -> None:
        if len(self._panels) == _DRAWN_RECORDS and self._open[0] is not found.records:
            return
        for row, places in groups_of(found.rows)[: _DRAWN_RECORDS + 1]:
            if self._open[0] is not found.records or self._open[1] != row:
                if len(self._panels) == _DRAWN_RECORDS:
                    return
                self._open = found.records, row
                self._panels.append(self._new_panel(found, row))
            panel, shares = self._panels[-1], found.contributions[places]
            if isinstance(found.places, Texts):
                shown = np.unique(np.r_[places[:_MOST_BARS], places[-2:]])
                panel.names, panel.sums = found.places[shown].strings(), found.contributions[shown]
            else:
                bins = found.places[places] // panel.bin
                sums = np.bincount(bins, shares, len(panel.sums)).astype(np.float64)
                sums[: len(panel.sums)] += panel.sums
                panel.sums = sums

    def _new_panel(self, found: Explained, row: int) -> _Panel:
        record = found.records[row : row + 1]
        nearest = self._job.predictor.predict([record]).nearest[0]
        name = self.model.classes[nearest] if nearest >= 0 else "no data"
        return _Panel(
            record.ids.string(0), name, bin=max(1, -(-int(record.lengths[0]) // _MOST_POINTS))
        )

    def headline(self) -> str:
        return f"Why {self._job.method} chose each class"

    def draw(self, figure: Figure, label: Label) -> str:
        per_base, count = self._job.options.per_base, max(1, len(self._panels))
        columns = 1 if per_base else min(count, 2)
        rows = -(-count // columns)
        bars = max((len(panel.names) for panel in self._panels), default=0)
        figure.set_size_inches(
            7 if per_base else 3.6 * columns + 0.5,
            0.7 + rows * (1.2 if per_base else 0.7 + 0.2 * bars),
        )
        for number, panel in enumerate(self._panels, 1):
            scaled_like = figure.axes[0] if per_base and figure.axes else None
            axes = figure.add_subplot(rows, columns, number, sharey=scaled_like)
            axes.set_title(f"{label(panel.id)}: nearest {label(panel.nearest)}")
            (_track if per_base else _bars)(axes, panel, label)
        if per_base:
            figure.supylabel("Contribution per base", size="medium")
        figure.supxlabel(
            "Position" if per_base else "Contribution toward the nearest class", size="medium"
        )
        return "Positive contributions speak for the nearest class, and negative ones for the next."

    def tables(self) -> list[Table]:
        return []


def _track(axes: Axes, panel: _Panel, _: Label) -> None:
    edges, means = np.arange(len(panel.sums) + 1) * panel.bin, panel.sums / panel.bin
    axes.stairs(np.maximum(means, 0), edges, fill=True, color=_FOR)
    axes.stairs(np.minimum(means, 0), edges, fill=True, color=_AGAINST)
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.set_xlim(0, edges[-1])


def _bars(axes: Axes, panel: _Panel, label: Label) -> None:
    places, shares = np.arange(len(panel.names)), np.nan_to_num(panel.sums)
    axes.barh(places, shares, color=[_FOR if share > 0 else _AGAINST for share in shares])
    axes.set_yticks(places, [label(name) for name in panel.names])
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.locator_params(axis="x", nbins=4)
    axes.invert_yaxis()
