"""The figure of `compare`: the plane with its boundaries, and the margins."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dnaclass.formats.texts import decode
from dnaclass.jobs.compare import Comparison
from dnaclass.report.boundaries import Slice
from dnaclass.report.style import CLASS_STYLES, GREY, Label, method_style
from dnaclass.runtime.arrays import Array, Flags, Floats

NAMED = 10
_MOST_MISPLACED = 0.1  # a line that is wrong for a larger share of the records would mislead
_GRID = 240


class DisputeFigure:
    def __init__(self, comparison: Comparison, rows: Array, label: Label) -> None:
        self.model, self.methods = comparison.model, comparison.methods
        self.rows, self.label = rows, label
        self.named = rows[rows["disputed"]][:NAMED]
        self.slices: dict[str, Slice] = {}
        self.misplaced = np.zeros(len(rows), np.bool_)
        self.remarks = [self._admit(*each) for each in enumerate(self.methods)]

    def _admit(self, column: int, method: str) -> str:
        """Keep the method's boundary if it is truthful enough, and say how truthful."""
        if len(self.model.classes) > len(CLASS_STYLES):
            return "There are too many classes to draw boundaries or to colour each."
        if not (found := Slice.of(self.model, method)):
            return f"No line for {method}: its boundary cannot be drawn in this plane."
        wrong = found.misplaces(self.rows["point"], self.rows["nearest"][:, column])
        if wrong.sum() > _MOST_MISPLACED * len(wrong):
            return f"No line for {method}: it would put {wrong.sum():,} records on the wrong side."
        self.slices[method] = found
        self.misplaced |= wrong
        if found.is_exact:
            return f"The {method} line is exact."
        return (
            f"The {method} line is a slice of its boundary: records lie off the plane, and "
            + (f"{wrong.sum():,} (crossed)" if wrong.any() else "none of those compared")
            + " ended up on its wrong side."
        )

    def draw(self, figure: Figure) -> str:
        """Gives the caption."""
        figure.set_size_inches(12, 9.5)
        (whole, near), (every, named) = figure.subplots(2, 2, height_ratios=[3, 2])
        self._plane(whole, np.vstack([self.model.plane.points, self.rows["point"]]))
        whole.set_title("a. Training and compared records")
        for method in self.methods:
            colour, marker, line = method_style(method)
            line = line if method in self.slices else "none"
            whole.plot([], [], color=colour, marker=marker, linestyle=line, label=method)
        figure.legend(loc="outside upper center", ncols=4, frameon=False, handlelength=4)
        self._every_margin(every)
        if len(self.named):
            self._plane(near, self.rows["point"][self.rows["disputed"]])
            near.set_title("b. Closer: the disputed records, the first few by name")
            self._name(near)
            self._named_margins(named)
        else:
            for axes in (near, named):
                axes.set_axis_off()
            near.text(0.5, 0.5, "No disputed records to draw.", ha="center")
        return " ".join(
            [
                "a, b: Records seen in two dimensions."
                + " The disputed ones lie between the methods' lines, unless off the plane."
                * (len(self.slices) > 1),
                *dict.fromkeys(self.remarks),
                "Training records show their label, not a call, so one may lie across a line.",
                "c, d: Margins are always exact. A margin is the difference between two classes'",
                "distances (or posteriors) over their sum: 0 is the method's boundary, and a",
                "record is disputed when its margins differ in sign (joined by a grey line).",
            ]
        )

    def _plane(self, axes: Axes, framed: Floats) -> None:
        low, high = framed.min(axis=0), framed.max(axis=0)
        spread = np.ptp(self.model.plane.points, axis=0)
        room = np.maximum(0.08 * (high - low), 0.04 * np.where(spread > 0, spread, 1))
        (left, bottom), (right, top) = low - room, high + room
        self._training(axes)
        self._compared(axes)
        grid = np.meshgrid(np.linspace(left, right, _GRID), np.linspace(bottom, top, _GRID))
        for method, found in self.slices.items():
            _boundary(axes, grid, found, method)
        across, up = self._axis_names()
        axes.set(xlim=(left, right), ylim=(bottom, top), xlabel=across, ylabel=up)

    def _axis_names(self) -> list[str]:
        variates = self.model.plane.variates
        if not self.model.drawn_scorer.features:
            if variates:
                return ["Difference of the class scores, centred", "GC content, centred"]
            return [f"Principal axis {n} of class scores and GC content" for n in (1, 2)]
        if variates == 1:
            return ["Fisher's axis", "Main remaining direction"]
        return [f"{'Canonical variate' if variates else 'Principal axis'} {n}" for n in (1, 2)]

    def _training(self, axes: Axes) -> None:
        plane, classes = self.model.plane, self.model.classes
        if len(classes) > len(CLASS_STYLES):
            _dots(axes, plane.points, "training", c=CLASS_STYLES[4][0], marker="^", s=14)
            return
        for index, (name, (colour, marker)) in enumerate(zip(classes, CLASS_STYLES, strict=False)):
            points, size = (
                plane.points[plane.labels == index],
                50 if len(plane.points) < 200 else 14,
            )
            _dots(axes, points, f"training: {self.label(name)}", c=colour, marker=marker, s=size)

    def _compared(self, axes: Axes) -> None:
        def some(chosen: Flags, name: str, **style: Any) -> None:
            if chosen.any():
                _dots(axes, self.rows["point"][chosen], name, **style)

        disputed = self.rows["disputed"]
        # A crowd is drawn small and beneath the training records, which it would hide.
        size, layer = (1.0, 1.2) if len(disputed) < 500 else (0.4, 0.8)
        some(~disputed, "methods agree", c=GREY, s=12 * size, zorder=0.7)
        hollow = {"c": "none", "edgecolors": "k", "marker": "D", "zorder": layer}
        some(disputed, "methods disagree", s=18 * size, lw=0.7 * size, **hollow)
        cross = {"c": "#CC3311", "marker": "x", "zorder": 1.6}
        some(self.misplaced, "off the plane, across a line", s=70 * size, lw=0.9, **cross)

    def _name(self, axes: Axes) -> None:
        """Names go in two columns at the sides, in order of height, so that none overlap."""
        by_side = self.named[np.argsort(self.named["point"][:, 0], kind="stable")]
        for side, rows in enumerate(np.array_split(by_side, 2)):
            for rank, row in enumerate(rows[np.argsort(rows["point"][:, 1], kind="stable")], 1):
                axes.annotate(
                    self.label(decode(row["id"])),
                    row["point"],
                    (0.02 + 0.96 * side, rank / (len(rows) + 1)),
                    textcoords="axes fraction",
                    ha="right" if side else "left",
                    bbox={"facecolor": "white", "edgecolor": GREY, "boxstyle": "round,pad=0.2"},
                    arrowprops={"arrowstyle": "-", "color": "#666666", "linewidth": 0.6},
                )
        _dots(axes, self.named["point"], "named", c="k", marker="D", s=22, zorder=1.5)

    def _margin_name(self) -> str:
        if len(self.model.classes) > 2:
            return f"Margin of the class that {self.methods[0]} chose"
        first, second = map(self.label, self.model.classes)
        return f"{second}  ←  margin  →  {first}"

    def _every_margin(self, axes: Axes) -> None:
        rows, places = self.rows, np.arange(len(self.rows))
        for method, margins in zip(self.methods, rows["margins"].T, strict=True):
            colour, marker, _ = method_style(method)
            size = min(40, max(4, 2400 / max(1, len(rows))))
            _dots(axes, np.column_stack([places, margins]), method, c=colour, marker=marker, s=size)
        spans = rows["margins"][rows["disputed"]]
        axes.vlines(places[rows["disputed"]], spans.min(1), spans.max(1), GREY, lw=0.5, zorder=0)
        ticks = places[:: max(1, -(-len(rows) // 11))]
        names = [self.label(decode(name)) for name in rows["id"][ticks]]
        axes.set_xticks(ticks, names, rotation=30, ha="right", rotation_mode="anchor")
        axes.axhline(0, color="#666666", linewidth=0.8)
        axes.set(title="c. Each record's margins, in input order", ylabel=self._margin_name())

    def _named_margins(self, axes: Axes) -> None:
        places, margins = np.arange(len(self.named)), self.named["margins"]
        axes.hlines(places, margins.min(axis=1), margins.max(axis=1), GREY, lw=0.8, zorder=0)
        for method, column in zip(self.methods, margins.T, strict=True):
            colour, marker, _ = method_style(method)
            axes.scatter(column, places, c=colour, marker=marker, s=40)
        axes.set_yticks(places, [self.label(decode(name)) for name in self.named["id"]])
        axes.axvline(0, color="#666666", linewidth=0.8)
        axes.invert_yaxis()
        axes.set(title="d. The named records' margins", xlabel=self._margin_name())


def _dots(axes: Axes, points: Floats, name: str, **style: Any) -> None:
    """Crowds become pixels, which keeps vector files small."""
    axes.scatter(*points.T, label=name, rasterized=len(points) > 300, **{"lw": 0, **style})


def _boundary(axes: Axes, grid: tuple[Floats, ...], found: Slice, method: str) -> None:
    colour, _, line = method_style(method)
    costs = found.costs(np.stack(grid, axis=-1))
    nearest = costs.argmin(axis=-1)
    for one, two in combinations(np.unique(nearest), 2):
        gap = np.where(np.isin(nearest, [one, two]), costs[..., one] - costs[..., two], np.nan)
        axes.contour(*grid, gap, [0], colors=colour, linestyles=[line], linewidths=1.5)
