"""The figures of `profile`, a bar for each sample, and of `explain`, for its first records."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dnaclass.errors import counted
from dnaclass.io.paragraphs import Table
from dnaclass.io.texts import Texts
from dnaclass.jobs.explain import Explained, Explanation
from dnaclass.jobs.profile import Profile, Profiling, shares_by_sample
from dnaclass.report.output import MOST_ROWS
from dnaclass.report.style import CLASS_STYLES, GREY, Label
from dnaclass.runtime.arrays import Floats, Ints, groups_of

_COLOURS = [colour for colour, _ in CLASS_STYLES] + ["#332288", "#DDCC77", "#44AA99", "#EE99AA"]
_REST = ["#777777", "#E4E4E4"]  # the other classes, and unclassified
_NAMED_SAMPLES = 60
_VISIBLE = 0.001
_BAR_INCHES = 0.28
_READ_BASES = 1_000  # records that are longer on average are drawn by their bases too


class ProfileView:
    def __init__(self, profiling: Profiling, profiles: Sequence[Profile]) -> None:
        self.model, self._names, self._profiles = profiling.model, profiling.names, profiles

    def headline(self) -> str:
        records = sum(int(profile.records.sum()) for profile in self._profiles)
        return f"{counted(records, 'record')} in {counted(len(self._profiles), 'sample')}"

    def draw(self, figure: Figure, label: Label) -> str:
        panels = {"Estimated share of the records": shares_by_sample(self._profiles)}
        if any(p.bases.sum() > _READ_BASES * p.records.sum() for p in self._profiles):
            panels["Share of the bases"] = shares_by_sample(self._profiles, "bases")
        shown = self._largest(list(panels.values()))
        bars = min(len(self._profiles), _NAMED_SAMPLES)
        height = max(0.8 + _BAR_INCHES * bars, 0.24 * (len(shown) + 3))
        figure.set_size_inches(4 + 4 * len(panels), height)
        grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (title, (taxa, shares)) in zip(grid, panels.items(), strict=True):
            keys = self._stack(axes, taxa, shares, shown)
            axes.set(xlabel=title, xlim=(0, 1), ylim=(len(self._profiles) - 0.4, -0.6))
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        step = -(-len(self._profiles) // _NAMED_SAMPLES)
        names = [label(profile.sample) for profile in self._profiles[::step]]
        grid[0].set_yticks(range(0, len(self._profiles), step), names)
        handles = list(grid[-1].collections)
        figure.legend(handles, list(map(label, keys)), loc="outside right upper", frameon=False)
        return "Each bar is a sample, and its classes follow in the order of the legend."

    @staticmethod
    def _largest(panels: list[tuple[Ints, Floats]]) -> list[int]:
        """Taxa take turns from the panels, each of which has its largest first."""
        seen = [np.where((shares > _VISIBLE).any(axis=1), taxa, -1)[:-1] for taxa, shares in panels]
        in_turn = dict.fromkeys(np.column_stack(seen[::-1]).ravel().tolist())
        return [taxon for taxon in in_turn if taxon >= 0][: len(_COLOURS)]

    def _stack(self, axes: Axes, taxa: Ints, shares: Floats, shown: list[int]) -> list[str]:
        """One shape for each class, as thousands of samples would make too many bars."""
        shares = np.nan_to_num(shares)
        layers = [
            (self._short(taxon), shares[taxa == taxon][0], colour)
            for taxon, colour in zip(shown, _COLOURS, strict=False)
        ]
        if (others := shares[:-1][~np.isin(taxa[:-1], shown)]).any():
            layers.append((counted(len(others), "other class"), others.sum(axis=0), _REST[0]))
        layers.append((self._names[-1], shares[-1], _REST[1]))
        count = len(self._profiles)
        half, edge = (0.4, 0.5) if count <= _NAMED_SAMPLES else (0.5, 0)
        y, left = np.arange(count)[:, None] + [-half, -half, half, half], np.zeros(count)
        for _, widths, colour in layers:
            x = left[:, None] + widths[:, None] * [0, 1, 1, 0]
            corners = list(np.dstack([x, y]))
            axes.add_collection(PolyCollection(corners, fc=colour, ec="white", lw=edge))
            left = left + widths
        return [name for name, _, _ in layers]

    def _short(self, taxon: int) -> str:
        """A lineage goes by its last name, as in `other Bacillaceae` above the lowest rank."""
        taxonomy = self.model.taxonomy
        lowest = max(taxonomy.depths[p.taxa[:-1]].max(initial=0) for p in self._profiles)
        last = taxonomy.own_name(taxon)
        return last if taxonomy.depths[taxon] == lowest else f"other {last}"

    def tables(self) -> list[Table]:
        most = max(3, MOST_ROWS // len(self._profiles))
        rows = [
            [
                each.sample,
                self._names[each.taxa[i]],
                each.records[i],
                each.bases[i],
                f"{each.shares[i]:.2%}" if np.isfinite(each.shares[i]) else "",
            ]
            for each in self._profiles[:MOST_ROWS]
            for i in [*range(len(each.taxa) - 1)[: most - 1], -1]
        ]
        total = sum(len(profile.taxa) for profile in self._profiles)
        return [Table(["sample", "class", "records", "bases", "share"], rows, "Classes", total)]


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
