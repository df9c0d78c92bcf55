"""Fitted rules. Each gives a cost for every record and class: the least cost is the nearest class.

A cost is a squared distance plus the class's offset. For Bayes rules the offset makes it minus
twice the log posterior, up to a constant. A class that the fit never saw has an infinite offset.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from dnaclass.runtime.arrays import Floats, product


@dataclass
class MatrixMap:
    """x -> x W."""

    matrix: Floats  # (features, dimensions)

    def apply(self, rows: Floats) -> Floats:
        return product(rows, self.matrix)

    def then(self, matrix: Floats) -> Floats:
        """The matrix of this map followed by another."""
        return self.matrix @ matrix


@dataclass
class LowRankMap:
    """x -> x W for W = diag(scale) (I + V diag(stretch) V'), which is never formed."""

    scale: Floats  # (features,)
    basis: Floats  # V, (features, rank), orthonormal
    stretch: Floats  # (rank,)

    @classmethod
    def scaling(cls, scale: Floats) -> "LowRankMap":
        return cls(scale, np.empty((len(scale), 0)), np.empty(0))

    def apply(self, rows: Floats) -> Floats:
        scaled: Floats = rows * self.scale
        if len(self.stretch):
            scaled += product(product(scaled, self.basis) * self.stretch, self.basis.T)
        return scaled

    def then(self, matrix: Floats) -> Floats:
        stretched = matrix + (self.basis * self.stretch) @ (self.basis.T @ matrix)
        return self.scale[:, None] * stretched


LinearMap: TypeAlias = MatrixMap | LowRankMap


def squared_norms(rows: Floats) -> Floats:
    return np.einsum("...i,...i->...", rows, rows)  # type: ignore[no-any-return]


@dataclass
class SharedMetricRule:
    """Map the features once, and take the distance to each class's centre there."""

    origin: Floats  # (features,)
    mapping: LinearMap
    centres: Floats  # (classes, dimensions)
    offsets: Floats  # (classes,)

    @classmethod
    def around(
        cls, origin: Floats, mapping: LinearMap, means: Floats, offsets: Floats
    ) -> "SharedMetricRule":
        return cls(origin, mapping, mapping.apply(means - origin), offsets)

    def costs(self, features: Floats) -> Floats:
        """(records, features) -> (records, classes)."""
        return self.costs_at(self.mapping.apply(features - self.origin))

    def costs_at(self, points: Floats) -> Floats:
        costs = product(points, -2 * self.centres.T)
        costs += squared_norms(points)[:, None]
        costs += squared_norms(self.centres) + self.offsets
        return costs


@dataclass
class ClassMetricRule:
    """Each class measures distance by its own covariance."""

    means: Floats  # (classes, features)
    mappings: list[LinearMap]
    offsets: Floats

    def costs(self, features: Floats) -> Floats:
        costs = np.empty((len(features), len(self.means)))
        for label, (mean, mapping) in enumerate(zip(self.means, self.mappings, strict=True)):
            costs[:, label] = squared_norms(mapping.apply(features - mean)) + self.offsets[label]
        return costs


Rule: TypeAlias = SharedMetricRule | ClassMetricRule
