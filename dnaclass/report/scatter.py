"""Training and new records with the methods' boundaries: in a plane, or along a line."""

from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dnaclass.jobs.compare import Comparison
from dnaclass.learning.classifier import dense_scorer
from dnaclass.model.fitted import FittedModel
from dnaclass.report.style import CLASS_STYLES, GREY, Label, leaf, method_style
from dnaclass.runtime.arrays import Array, Flags, Floats, Ints
from dnaclass.stats.rules import Plane, Rule

_PROBES = np.array([[0.0, 0], [1, 0], [-1, 0], [0, 1], [0, -1], [1, 1]])


def own_axes(model: FittedModel) -> list[str]:
    """The features, if they are few enough to be drawn as they are."""
    names = (model.summary.selected or model.space.names) if dense_scorer(model.drawn) else []
    if not 0 < len(names) <= 2:
        return []
    # The training records are kept only as points in the plane.
    axes, own = model.plane.axes, _unit_vectors(model, names)
    is_kept = np.allclose(axes @ (np.linalg.pinv(axes) @ own), own)
    return names if is_kept or not model.summary.selected else []


def _unit_vectors(model: FittedModel, names: list[str]) -> Floats:
    axes = np.zeros((len(model.plane.origin), 2))
    axes[[model.summary.features.index(name) for name in names], range(len(names))] = 1
    return axes


def plane_of(model: FittedModel) -> Plane:
    plane, names = model.plane, own_axes(model)
    if not names and plane.variates == 1 and dense_scorer(model.drawn):
        # Fisher's axis shows the values of his formula, so that the threshold can be read off it.
        shift = plane.origin @ plane.axes[:, 0]
        origin = plane.origin - shift * plane.axes[:, 0]
        return Plane(origin, plane.axes, 1, plane.points + np.array([shift, 0]), plane.labels)
    if not names:
        return plane
    axes = _unit_vectors(model, names)
    points = plane.origin @ axes + plane.points @ (np.linalg.pinv(plane.axes) @ axes)
    return Plane(np.zeros(len(axes)), axes, 0, points, plane.labels)


@dataclass
class Slice:
    """A rule's costs within the plane. They are quadratic there, so six points fix them."""

    centre: Floats  # (2,)
    scale: Floats  # (2,)
    coefficients: Floats  # (6, classes)
    is_exact: bool  # leaving the plane changes no call

    @classmethod
    def of(cls, model: FittedModel, method: str) -> "Slice | None":
        """None for a method that does not work on the plane's features."""
        scorer, plane = dense_scorer(model.predictor(method)), plane_of(model)
        if not (scorer and dense_scorer(model.drawn)):
            return None
        centre, spread = plane.points.mean(axis=0), plane.points.std(axis=0)
        scale = np.where(spread > 0, spread, 1)
        probes = plane.lift(centre + _PROBES * scale, model.summary.means)
        if not np.isfinite(costs := scorer.rule.costs(probes)).all():
            return None
        coefficients = np.linalg.solve(_terms(_PROBES), costs)
        return cls(
            centre, scale, coefficients, _is_exact(scorer.rule, plane, model.summary.means, probes)
        )

    def costs(self, points: Floats) -> Floats:
        return _terms((points - self.centre) / self.scale) @ self.coefficients

    @property
    def is_linear(self) -> bool:
        gaps = np.abs(np.diff(self.coefficients))
        return bool(gaps[3:].max() <= 1e-7 * gaps.max())

    def crossings(self, across: Floats) -> Floats:
        """Where the nearest class changes along the first axis, between these close points."""
        costs = self.costs(np.column_stack([across, np.zeros_like(across)]))
        nearest = costs.argmin(axis=1)
        at = np.flatnonzero(np.diff(nearest))
        before, after = (costs[i, nearest[at]] - costs[i, nearest[at + 1]] for i in (at, at + 1))
        return across[at] + np.diff(across)[at] * before / (before - after)  # type: ignore[no-any-return]

    def misplaces(self, points: Floats, nearest: Ints) -> Flags:
        """Which records the slice would put in a class that the method did not."""
        is_call = (nearest >= 0) & (nearest < self.coefficients.shape[1])
        return is_call & (self.costs(points).argmin(axis=1) != nearest)  # type: ignore[no-any-return]


def _terms(points: Floats) -> Floats:
    x, y = points[..., 0], points[..., 1]
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)


def _is_exact(rule: Rule, plane: Plane, means: Floats, probes: Floats) -> bool:
    """Whether arbitrary points have the same gaps between costs as their shadows in the plane."""
    away = probes + np.random.default_rng(0).normal(size=probes.shape) * probes.std(axis=0).mean()
    shadows = plane.lift(plane.place(away), means)
    off, on = np.diff(rule.costs(away)), np.diff(rule.costs(shadows))
    return bool(np.abs(off - on).max() <= 1e-7 * np.abs(off).max())


def name_points(axes: Axes, names: list[str], points: Floats) -> None:
    """In a column beside the panel, where they hide neither the records nor each other."""
    line = {"arrowstyle": "-", "color": "#777777", "linewidth": 0.5, "relpos": (0, 0.5)}
    for place, row in enumerate(np.argsort(points[:, 1]), 1):
        beside = 1.02, place / (len(names) + 1)
        axes.annotate(names[row], points[row], beside, textcoords="axes fraction", arrowprops=line)


NAMED = 10
_FEW = 3  # new records, which are all named
_MOST_MISPLACED = 0.1  # a line that is wrong for a larger share of the records would mislead
_GRID, _DISPUTED = 240, "#FBE3DC"
_ID_LETTERS = 12
_LEGEND_INCHES = 2.1  # of a usual entry, with its key


def first_disputed(rows: Array) -> Array:
    """Those of the first input that has any."""
    disputed = rows[rows["disputed"]]
    return disputed[disputed["source"] == disputed["source"][:1]]  # type: ignore[no-any-return]


class Scatter:
    def __init__(self, comparison: Comparison, rows: Array, label: Label) -> None:
        self.model, self.methods = comparison.model, comparison.methods
        self.plane, self.features = plane_of(self.model), own_axes(self.model)
        self.rows, self.label = rows, label
        self.disputed = rows[rows["disputed"]]
        self.named = first_disputed(rows)
        self.slices: dict[str, Slice] = {}
        self.misplaced = np.zeros(len(rows), np.bool_)
        self._remarks = [self._admit(*each) for each in enumerate(self.methods)]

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

    @property
    def _points(self) -> Floats:
        return np.vstack([self.plane.points, self.rows["point"]])

    @property
    def needs_close_up(self) -> bool:
        """Several disputed records crowd a small part of the plane."""
        if len(self.disputed) <= _FEW or len(self.features) == 1:
            return False
        shares = np.ptp(self.disputed["point"], axis=0) / np.ptp(self._points, axis=0).clip(1e-300)
        return bool(0 < shares.max() < 0.5)

    def whole(self, axes: Axes) -> str:
        named = self.rows if len(self.rows) <= _FEW else self.named
        named = named[: NAMED * (len(named) <= NAMED)]
        if len(self.features) == 1 and len(self.model.classes) <= len(CLASS_STYLES):
            seen = self._densities(axes, named)
        else:
            self._plane(axes, self._points, named)
            seen = "Records on their own axes." if self.features else "Records seen in a plane."
        self._legend(axes)
        own_label = "Training records show their label, not a call, so one may lie across a line."
        return " ".join([seen, *dict.fromkeys(self._remarks), *[own_label] * bool(self.slices)])

    def close_up(self, axes: Axes) -> str:
        self._plane(axes, self.disputed["point"], self.named[:NAMED])
        self._legend(axes)
        return "The disputed records, which lie between the lines unless they are off the plane."

    def _legend(self, axes: Axes) -> None:
        for method in self.slices:
            colour, _, line = method_style(method)
            axes.plot([], [], color=colour, linestyle=line, label=method)
        # Above the figure, where it hides no data. The first panel's serves the rest.
        if (figure := axes.get_figure(root=True)) and not figure.legends:
            columns = int(figure.get_figwidth() / _LEGEND_INCHES)
            figure.legend(
                *axes.get_legend_handles_labels(), loc="outside upper center", ncols=columns
            )

    def _plane(self, axes: Axes, framed: Floats, named: Array) -> None:
        low, high = framed.min(axis=0), framed.max(axis=0)
        spread = np.ptp(self.plane.points, axis=0)
        room = np.maximum(0.08 * (high - low), 0.04 * np.where(spread > 0, spread, 1))
        (left, bottom), (right, top) = low - room, high + room
        self._training(axes, self.plane.points)
        self._new(axes, self.rows["point"])
        grid = np.meshgrid(np.linspace(left, right, _GRID), np.linspace(bottom, top, _GRID))
        for method, found in self.slices.items():
            _boundary(axes, grid, found, method)
        calls = np.array(
            [each.costs(np.stack(grid, -1)).argmin(-1) for each in self.slices.values()]
        )
        if len(calls) > 1:
            axes.contourf(*grid, np.ptp(calls, axis=0) > 0, [0.5, 1.5], colors=_DISPUTED, zorder=0)
            axes.fill([], [], color=_DISPUTED, label="where the methods disagree")
        if "fisher" in self.slices and self.plane.variates == 1 and not self.features:
            for cut in self.slices["fisher"].crossings(grid[0][0]):
                text = f"threshold {cut:.6g}"
                axes.annotate(text, (cut, top), (-4, -12), textcoords="offset points", ha="right")
        across, up = self._axis_names()
        axes.set(xlim=(left, right), ylim=(bottom, top), xlabel=across, ylabel=up)
        name_points(axes, [*map(self.label, named["id"])], named["point"])

    def _densities(self, axes: Axes, named: Array) -> str:
        values, labels = self.plane.points[:, 0], self.plane.labels
        means = self.plane.place(self.model.summary.means)[:, 0]
        is_pooled = all(found.is_linear for found in self.slices.values())
        spreads = _spreads(values - means[labels], labels, len(means), is_pooled)
        ends = np.concatenate([self._points[:, 0], means - 3 * spreads, means + 3 * spreads])
        room = 0.03 * (np.ptp(ends) or 1)
        across, top = np.linspace(ends.min() - room, ends.max() + room, 8 * _GRID), 0.0
        for mean, spread, (colour, _) in zip(means, spreads, CLASS_STYLES, strict=False):
            if spread > 0:
                density = np.vectorize(NormalDist(mean, spread).pdf)(across)
                axes.plot(across, density, color=colour, lw=1.3)
                axes.fill_between(across, density, color=colour, alpha=0.12, lw=0, rasterized=True)
                top = max(top, density.max())
        top = top or 1.0
        step = 0.05 * top  # each class has a row of marks beneath the curves, then the new records
        lowest = -step * (len(means) + 1)
        self._training(axes, np.column_stack([values, -step * (labels + 1)]))
        self._new(axes, self.rows["point"] * [1, 0] + [0, lowest])
        for method, found in self.slices.items():
            colour, _, line = method_style(method)
            for cut in found.crossings(across):
                # Rules often share a cut, and a solid line would hide a dashed one.
                axes.axvline(cut, color=colour, linestyle=line, lw=1.5, zorder=2 + (line != "-"))
        axes.set(xlim=across[[0, -1]], ylim=(lowest - step, 1.08 * top))
        axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= 1.08 * top])
        axes.set(xlabel=self.label(self.features[0]), ylabel="Density")
        name_points(axes, [*map(self.label, named["id"])], named["point"] * [1, 0] + [0, lowest])
        variance = "the pooled variance" if is_pooled else "its own variance"
        return f"Each class's normal density, with {variance}, above the records."

    def _axis_names(self) -> list[str]:
        variates = self.plane.variates
        if self.features:
            return [*map(self.label, self.features), ""][:2]
        if variates and not dense_scorer(self.model.drawn):
            return ["Difference of the class scores, centred", "GC content, centred"]
        if variates == 1:
            return ["Fisher's projection y(x)", "Main remaining direction"]
        return [f"{'Canonical variate' if variates else 'Principal axis'} {n}" for n in (1, 2)]

    def _training(self, axes: Axes, points: Floats) -> None:
        classes, size = self.model.classes, 40 if len(points) < 100 else 16
        if len(classes) > len(CLASS_STYLES):
            dots(axes, points, "training", c=CLASS_STYLES[4][0], marker="^", s=size)
            return
        for index, (name, (colour, marker)) in enumerate(zip(classes, CLASS_STYLES, strict=False)):
            name = f"training: {self.label(leaf(name, self.model))}"
            dots(axes, points[self.plane.labels == index], name, c=colour, marker=marker, s=size)

    def _new(self, axes: Axes, points: Floats) -> None:
        """The first input stands out from the others, which lie beneath the training records."""
        is_first = self.rows["source"] == self.rows["source"][:1]
        size = 3.0 if is_first.sum() <= _FEW else 1.0 if is_first.sum() <= 50 else 0.25
        hollow = {"marker": "D", "s": 26 * size, "c": "w", "edgecolors": "k", "lw": 0.7}
        kinds: list[tuple[Flags, str, dict[str, Any]]] = [
            (is_first, "", hollow | {"zorder": 0.8 + size}),
            (~is_first, "", {"c": GREY, "s": 7, "zorder": 0.7}),
            (
                is_first & self.rows["disputed"],
                "disputed",
                hollow | {"c": "k", "zorder": 0.8 + size},
            ),
            (
                self.misplaced,
                "off the plane, across a line",
                {"c": "#CC3311", "marker": "x", "s": 14, "lw": 0.7, "zorder": 2},
            ),
        ]
        for chosen, name, style in kinds:
            if len(ids := self.rows["id"][chosen]):
                ends = " to ".join(
                    dict.fromkeys(self.label(each)[:_ID_LETTERS] for each in ids[[0, -1]])
                )
                dots(axes, points[chosen], name or f"new: {ends}", **style)


def _spreads(deviations: Floats, labels: Ints, classes: int, is_pooled: bool) -> Floats:
    squares = np.bincount(labels, deviations**2, classes)
    freedom = np.maximum(np.bincount(labels, minlength=classes) - 1, 0)
    if is_pooled:
        return np.full(classes, np.sqrt(squares.sum() / max(1, freedom.sum())))
    return np.sqrt(squares / np.maximum(1, freedom))


def dots(axes: Axes, points: Floats, name: str, **style: Any) -> None:
    """Crowds become pixels, which keeps vector files small."""
    axes.scatter(*points.T, label=name, rasterized=len(points) > 300, **{"lw": 0, **style})


def _boundary(axes: Axes, grid: tuple[Floats, ...], found: Slice, method: str) -> None:
    colour, _, line = method_style(method)
    costs = found.costs(np.stack(grid, axis=-1))
    nearest = costs.argmin(axis=-1)
    for one, two in combinations(np.unique(nearest), 2):
        gap = np.where(np.isin(nearest, [one, two]), costs[..., one] - costs[..., two], np.nan)
        axes.contour(*grid, gap, [0], colors=colour, linestyles=[line], linewidths=1.5)
