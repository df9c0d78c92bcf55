"""Fitted rules. Each gives a cost for every record and class: the least cost is the nearest class.

A cost is a squared distance plus the class's offset. For Bayes rules the offset makes it minus
twice the log posterior, up to a constant. A class that the fit never saw has an infinite offset.
A `Plane` is where records and rules are drawn.
"""

from functools import cache, reduce
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np

from dnaclass.io.stored import State, Stored
from dnaclass.runtime.arrays import Floats, Ints, groups_of, product
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle, lazy

_FEW_FEATURES, _MANY_FEATURES, _MANY_CLASSES = 20, 100, 16
_NARROW = 4  # features, whose rows are too short for BLAS to pay
_LEAST_STRETCH = -0.99  # beyond this, subtracting the part along V would lose too many digits


@bundle
class MatrixMap(Stored, tag="matrix-map", keys="matrix"):
    """x -> x W."""

    matrix: Floats  # (features, dimensions)

    def apply(self, rows: Floats) -> Floats:
        out = np.empty((len(rows), self.matrix.shape[1]), rows.dtype)
        for columns, panel in self._panels:
            product(rows[:, : len(panel)], panel, out[:, columns])
        return out

    @lazy
    def _panels(self) -> list[tuple[slice, Floats]]:
        """Columns without the zero rows under them: a whitening matrix is triangular."""
        count = self.matrix.shape[1]
        edges = np.linspace(0, count, min(8, max(1, count // 48)) + 1).astype(int)
        panels = []
        for start, stop in pairwise(edges):
            height = np.flatnonzero(self.matrix[:, start:stop].any(axis=1)).max(initial=0) + 1
            panels.append((slice(start, stop), self.matrix[:height, start:stop]))
        return panels

    def then(self, matrix: Floats) -> Floats:
        """The matrix of this map followed by another."""
        return self.matrix @ matrix


@bundle
class LowRankMap(Stored, tag="low-rank-map", keys="scale basis stretch"):
    """x -> x W for W = diag(scale) (I + V diag(stretch) V'), which is never formed."""

    scale: Floats  # (features,)
    basis: Floats  # V, (features, rank), orthonormal
    stretch: Floats  # (rank,)

    def apply(self, rows: Floats) -> Floats:
        scaled: Floats = rows * self.scale
        if len(self.stretch):
            scaled += product(product(scaled, self.basis) * self.stretch, self.basis.T)
        return scaled

    def then(self, matrix: Floats) -> Floats:
        stretched = matrix + (self.basis * self.stretch) @ (self.basis.T @ matrix)
        return self.scale[:, None] * stretched

    @lazy
    def directions(self) -> Floats | None:
        """For wide maps: D, such that |x W|^2 = |x diag(scale)|^2 - |x D|^2."""
        if len(self.scale) < _MANY_FEATURES or any(self.stretch <= _LEAST_STRETCH):
            return None
        return self.basis * np.outer(self.scale, np.sqrt(-self.stretch * (2 + self.stretch)))


LinearMap: TypeAlias = MatrixMap | LowRankMap


def squared_norms(rows: Floats) -> Floats:
    return np.einsum("...i,...i->...", rows, rows)  # type: ignore[no-any-return]


@bundle
class SharedMetricRule(Stored, tag="shared-metric", keys="origin mapping centres offsets"):
    """Map the features once, and take the distance to each class's centre there."""

    origin: Floats  # (features,)
    mapping: LinearMap
    centres: Floats  # (classes, dimensions)
    offsets: Floats  # (classes,)

    def costs(self, features: Floats) -> Floats:
        """(records, features) -> (records, classes)."""
        return self.costs_at(self.mapping.apply(features - self.origin))

    @lazy
    def _linear_terms(self) -> tuple[Floats, Floats]:
        """|x - c|^2 is -2 x.c + |c|^2 + |x|^2."""
        weights = np.ascontiguousarray(-2 * self.centres.T)
        return weights, squared_norms(self.centres) + self.offsets

    def costs_at(self, points: Floats) -> Floats:
        weights, offsets = self._linear_terms
        costs = product(points, weights)
        _add_distances(points, offsets, costs)
        return costs


@bundle
class ClassMetricRule(Stored, tag="class-metric", keys="means mappings offsets"):
    """Each class measures distance by its own covariance."""

    means: Floats  # (classes, features)
    mappings: list[LinearMap]
    offsets: Floats

    def state(self) -> State:
        """Thousands of small arrays would take seconds to load, so those are stored as one."""
        return super().state() | ({} if self._stacked is None else {"mappings": self._stacked})

    @classmethod
    def restore(cls, state: State, version: int) -> Self:
        if isinstance(stacked := state["mappings"], np.ndarray):
            state = state | {"mappings": list(map(MatrixMap, stacked.T))}
        rule = super().restore(state, version)
        firsts = [m.scale if isinstance(m, LowRankMap) else m.matrix for m in rule.mappings]
        if list(map(len, firsts)) != [rule.means.shape[1]] * len(rule.means):  # kernels trust these
            raise ValueError("the classes' maps do not fit their means")
        return rule

    @lazy
    def _stacked(self) -> Floats | None:
        """All the maps as one array, where a call for each class would cost more than its sums."""
        classes, width = self.means.shape
        if width > _FEW_FEATURES or classes < _MANY_CLASSES:
            return None
        stacked = np.zeros((width, width, classes))
        for label, mapping in enumerate(self.mappings):
            matrix = (
                mapping.matrix if isinstance(mapping, MatrixMap) else mapping.then(np.eye(width))
            )
            stacked[: matrix.shape[1], :, label] = matrix.T
        return stacked

    def costs(self, features: Floats) -> Floats:
        if features.shape[1] != self.means.shape[1]:
            raise ValueError("the rule is for other features")
        costs = np.zeros((len(self.means), len(features))).T
        if self._stacked is not None:
            for matrix in self._stacked:  # (features, classes), for one dimension
                gaps = product(features - self.means[0], matrix)
                gaps -= np.einsum("cf,fc->c", self.means - self.means[0], matrix)
                costs += np.square(gaps, out=gaps)
            return np.add(costs, self.offsets, order="C")
        sparse = cache(lambda: _without_zeros(features))
        for label, (mean, mapping) in enumerate(zip(self.means, self.mappings, strict=True)):
            if isinstance(mapping, MatrixMap) and len(mean) <= _NARROW:
                by_feature = [own - centre for own, centre in zip(features.T, mean, strict=True)]
                for weights in mapping.matrix.T:
                    costs[:, label] += reduce(np.add, map(np.multiply, by_feature, weights)) ** 2
                continue
            dtype = mapping.matrix.dtype if isinstance(mapping, MatrixMap) else np.float64
            gaps = np.subtract(features, mean, out=np.empty(features.shape, dtype))
            if isinstance(mapping, LowRankMap) and (along := mapping.directions) is not None:
                gaps *= mapping.scale
                costs[:, label] = squared_norms(gaps) - squared_norms(
                    sparse() @ along - mean @ along
                )
            else:
                costs[:, label] = squared_norms(mapping.apply(gaps))
        return np.add(np.maximum(costs, 0), self.offsets, order="C")


def _without_zeros(features: Floats) -> Any:
    """A record has many when words outnumber its bases."""
    from scipy.sparse import csr_array

    rows, columns = np.divmod(np.flatnonzero(features != 0), features.shape[1])
    return csr_array((features[rows, columns], (rows, columns)), features.shape)


@kernel
def _add_distances(points: Floats, offsets: Floats, costs: Floats) -> int:
    """To each column of `costs`, add its offset and the squared distance from the origin."""
    for row in range(len(points)):
        distance = other = 0.0  # two sums, as each addition waits for the one before
        for axis in range(points.shape[1]):
            gap = float(points[row, axis])
            distance, other = other, distance + gap * gap
        distance += other
        for column in range(len(offsets)):
            costs[row, column] += distance + offsets[column]
    return 0


Rule: TypeAlias = SharedMetricRule | ClassMetricRule


_POWER_STEPS = 40


@bundle
class Plane(Stored, tag="plane", keys="origin axes variates points labels"):
    origin: Floats  # (features,)
    axes: Floats  # (features, 2)
    variates: int  # how many of the axes are discriminant directions
    points: Floats  # some training records, (records, 2)
    labels: Ints

    @classmethod
    def through(cls, features: Floats, labels: Ints, directions: Floats) -> "Plane":
        """Along the first two directions or, failing those, where the records spread the most.

        A lone direction is joined by what remains of the line between the class means, so that
        the plane holds the Euclidean boundary's normal as well as Fisher's.
        """
        origin, magnitude = features.mean(axis=0), np.abs(features).max()
        axes = directions[:, :2]
        variates = axes.shape[1]
        if variates == 1:
            axes = axes / np.linalg.norm(axes)
        while axes.shape[1] < 2:
            rest = (features - origin) - (features - origin) @ axes @ axes.T
            direction = np.zeros_like(origin)
            if variates:
                means = np.array([rest[rows].mean(axis=0) for _, rows in groups_of(labels)])
                direction = main_direction(means, magnitude)
            if not direction.any():
                direction = main_direction(rest, magnitude)
            axes = np.column_stack([axes, direction])
        return cls(origin, axes, variates, (features - origin) @ axes, labels)

    def place(self, features: Floats) -> Floats:
        return product(features - self.origin, self.axes)

    def lift(self, points: Floats, means: Floats) -> Floats:
        """Features that `place` puts at these points, on a plane that keeps close to `means`."""
        straight, centre = np.linalg.pinv(self.axes), means.mean(axis=0)
        shadows = (means - centre) @ self.axes
        tilt = np.linalg.pinv(shadows, rtol=1e-8) @ (means - centre - shadows @ straight)
        return centre + (points - self.place(centre[None])) @ (straight + tilt)  # type: ignore[no-any-return]


def main_direction(rows: Floats, magnitude: float) -> Floats:
    """The first principal axis, by power iteration; zeros if the rows do not spread."""
    direction: Floats = rows[np.abs(rows).sum(axis=1).argmax()]
    if np.abs(direction).max() <= 1e-12 * magnitude:
        return np.zeros_like(direction)
    for _ in range(_POWER_STEPS):
        direction = rows @ (direction / np.linalg.norm(direction)) @ rows
        direction /= np.abs(direction).max()
    return direction / np.linalg.norm(direction) * np.sign(direction[np.abs(direction).argmax()])  # type: ignore[no-any-return]
