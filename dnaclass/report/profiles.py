"""What `profile` shows: a stacked bar for each sample."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dnaclass.errors import counted
from dnaclass.io.paragraphs import Table
from dnaclass.jobs.profile import Profile, Profiling, shares_by_sample
from dnaclass.report.output import MOST_ROWS
from dnaclass.report.style import CLASS_STYLES, Label
from dnaclass.runtime.arrays import Floats, Ints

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
