"""Where a method's boundaries cross the drawing plane."""

from dataclasses import dataclass

import numpy as np

from dnaclass.families.interface import Scorer
from dnaclass.model.fitted import FittedModel
from dnaclass.numerics.plane import Plane
from dnaclass.runtime.arrays import Flags, Floats, Ints

_PROBES = np.array([[0.0, 0], [1, 0], [-1, 0], [0, 1], [0, -1], [1, 1]])


def own_axes(model: FittedModel) -> list[str]:
    """The features, if they are few enough to be drawn as they are."""
    features = model.drawn_scorer.features
    names = (model.anatomy.selected or features.names) if features else []
    if not 0 < len(names) <= 2:
        return []
    # The training records are kept only as points in the plane.
    axes, own = model.plane.axes, _unit_vectors(model, names)
    is_kept = np.allclose(axes @ (np.linalg.pinv(axes) @ own), own)
    return names if is_kept or not model.anatomy.selected else []


def _unit_vectors(model: FittedModel, names: list[str]) -> Floats:
    axes = np.zeros((len(model.plane.origin), 2))
    axes[[model.anatomy.features.index(name) for name in names], range(len(names))] = 1
    return axes


def plane_of(model: FittedModel) -> Plane:
    plane, names = model.plane, own_axes(model)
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
        scorer, drawn, plane = model.classifier(method).scorer, model.drawn_scorer, plane_of(model)
        if (
            not (scorer.features and drawn.features)
            or scorer.features.names != drawn.features.names
        ):
            return None
        centre, spread = plane.points.mean(axis=0), plane.points.std(axis=0)
        scale = np.where(spread > 0, spread, 1)
        probes = plane.lift(centre + _PROBES * scale, model.anatomy.means)
        if not np.isfinite(costs := scorer.costs_at(probes)).all():
            return None
        coefficients = np.linalg.solve(_terms(_PROBES), costs)
        return cls(
            centre, scale, coefficients, _is_exact(scorer, plane, model.anatomy.means, probes)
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


def _is_exact(scorer: Scorer, plane: Plane, means: Floats, probes: Floats) -> bool:
    """Whether arbitrary points have the same gaps between costs as their shadows in the plane."""
    away = probes + np.random.default_rng(0).normal(size=probes.shape) * probes.std(axis=0).mean()
    shadows = plane.lift(plane.place(away), means)
    off, on = np.diff(scorer.costs_at(away)), np.diff(scorer.costs_at(shadows))
    return bool(np.abs(off - on).max() <= 1e-7 * np.abs(off).max())
