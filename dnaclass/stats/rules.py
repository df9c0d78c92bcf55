"""Fitted rules. Each gives a cost for every record and class: the least cost is the nearest class.

A cost is a squared distance plus the class's offset. For Bayes rules the offset makes it minus
twice the log posterior, up to a constant. A class that the fit never saw has an infinite offset.

BLAS will not do for these: it rounds a row by its place among the others, cannot skip zeros, and
costs a call for each class.
"""

from functools import cache, partial
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np

from dnaclass.io.stored import State, Stored
from dnaclass.runtime.arrays import LANES, Floats, Ints, lanes, product, put, unsigned
from dnaclass.runtime.kernel import heavy_kernel, kernel
from dnaclass.runtime.lazy import bundle, lazy

_FEW_FEATURES, _MANY_FEATURES, _MANY_CLASSES = 20, 100, 16
_SIDE = 4  # the columns of a matrix whose sums stay in registers
_nested_kernel = partial(kernel, weight=100)


class Triangular:
    """A large whitening matrix, in single precision. Measures the records of `in_tiles`."""

    def __init__(self, matrix: Floats, centre: Floats) -> None:
        matrix = np.pad(matrix, [(0, -size % _SIDE) for size in matrix.shape])
        strips = matrix.reshape(len(matrix), -1, _SIDE).swapaxes(0, 1)
        self._strips = np.ascontiguousarray(strips)
        # Each strip of columns ends in zero rows.
        is_used = (matrix != 0).view(np.uint32)
        self._heights = (is_used.T.astype(np.bool_) * np.arange(1, len(matrix) + 1)).max(axis=1)
        starts = (-centre @ matrix[: len(centre)]).astype(np.float32)
        self._starts = np.repeat(starts, LANES).reshape(len(strips), -1)

    def squared(self, tiles: Floats) -> Floats:
        distances, spare = np.zeros((len(tiles), LANES)), np.empty(LANES, np.float32)
        _add_squares(tiles, self._strips, self._heights, self._starts, spare, distances)
        return distances.ravel()


def in_tiles(features: Floats, origin: Floats) -> Floats:
    """features - origin, as (tiles, features x LANES): a feature of LANES records side by side."""
    count, width = features.shape
    tiles = np.zeros((-(-count // LANES), width * LANES), np.float32)
    _fill_tiles(features, origin, tiles)
    return tiles


@kernel
def _fill_tiles(features: Floats, origin: Floats, tiles: Floats) -> int:
    for row in range(len(features)):
        tile, lane = tiles[row // LANES], row % LANES
        for column in range(len(origin)):
            tile[unsigned(column * LANES + lane)] = features[row, column] - origin[column]
    return 0


@_nested_kernel
def _add_squares(
    tiles: Floats, strips: Floats, heights: Ints, starts: Floats, spare: Floats, distances: Floats
) -> int:
    for tile in range(len(tiles)):
        for strip in range(len(strips)):
            x, w, start = tiles[tile], strips[strip], starts[strip]
            a, b = lanes(start, 0), lanes(start, LANES)
            c, d = lanes(start, 2 * LANES), lanes(start, 3 * LANES)
            for row in range(heights[strip]):
                values, at = lanes(x, row * LANES), unsigned(row)
                a, b = a + values * w[at, 0], b + values * w[at, 1]
                c, d = c + values * w[at, 2], d + values * w[at, 3]
            put(spare, 0, a * a + b * b + (c * c + d * d))
            for lane in range(LANES):
                distances[tile, lane] += spare[lane]
    return 0


class NonZeros:
    """Records without their zeros, of which a record has many when words outnumber its bases."""

    def __init__(self, features: Floats) -> None:
        self.features = features = np.ascontiguousarray(features)
        places = np.flatnonzero(features != 0)
        self.values, self.offsets = features.ravel()[places], places % features.shape[1] * LANES
        self.starts = np.searchsorted(places, np.arange(len(features) + 1) * features.shape[1])


class LowRank:
    """W = diag(scale) (I + V diag(stretch) V'): the scaled distance, less a part along V."""

    def __init__(self, scale: Floats, basis: Floats, stretch: Floats, centre: Floats) -> None:
        rank, shares = len(stretch), np.sqrt(-stretch * (2 + stretch))
        self._scale, self._centre = scale, centre
        self._panels = np.zeros((-(-rank // LANES), len(scale), LANES))
        for panel, start in zip(self._panels, range(0, rank, LANES), strict=True):
            part = slice(start, start + LANES)
            np.multiply(basis[:, part], np.outer(scale, shares[part]), panel[:, : rank - start])
        self._starts = -centre @ self._panels

    def squared(self, records: NonZeros) -> Floats:
        distances = np.empty(len(records.features))
        _scaled_squares(records.features, self._centre, self._scale, distances)
        panels = self._panels.reshape(len(self._panels), len(self._scale) * LANES)
        _subtract_squares(
            records.values, records.offsets, records.starts, panels, self._starts,
            np.empty(LANES), distances,
        )  # fmt: skip
        return np.maximum(distances, 0)


@kernel
def _scaled_squares(features: Floats, centre: Floats, scale: Floats, distances: Floats) -> int:
    for row in range(len(features)):
        a = b = c = d = 0.0  # four sums, as each addition waits for the one before
        for column in range(len(centre)):
            gap = (features[row, column] - centre[column]) * scale[column]
            a, b, c, d = b, c, d, a + gap * gap
        distances[row] = a + b + c + d
    return 0


@heavy_kernel
def _subtract_squares(
    values: Floats, offsets: Ints, edges: Ints, panels: Floats, starts: Floats, spare: Floats,
    distances: Floats,
) -> int:  # fmt: skip
    for index in range(len(panels)):
        panel = panels[index]
        for row in range(len(distances)):
            sums = lanes(starts[index], 0)
            for at in range(edges[row], edges[row + 1]):
                sums = sums + lanes(panel, offsets[unsigned(at)]) * values[unsigned(at)]
            put(spare, 0, sums * sums)
            for lane in range(LANES):
                distances[row] -= spare[lane]
    return 0


@heavy_kernel
def _add_small(
    distances: Floats, features: Floats, means: Floats, matrices: Floats, sums: Floats
) -> int:
    """`matrices` is (dimensions, features, classes), as the compiler vectorises the last."""
    for row in range(len(features)):
        for axis in range(len(matrices)):
            for label in range(len(sums)):
                sums[label] = 0
            for column in range(len(means)):
                value = features[row, column]
                for label in range(len(sums)):
                    sums[label] += (value - means[column, label]) * matrices[axis, column, label]
            for label in range(len(sums)):
                distances[row, label] += sums[label] * sums[label]
    return 0


_LEAST_STRETCH = -0.99  # beyond this, LowRank's subtraction would lose too many digits


@bundle
class MatrixMap(Stored, tag="matrix-map", keys="matrix"):
    """x -> x W."""

    matrix: Floats  # (features, dimensions)

    def apply(self, rows: Floats) -> Floats:
        out = np.empty((len(rows), self.matrix.shape[1]))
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
        _add_distances(points, np.zeros(points.shape[1]), offsets, costs, 0)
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

    @lazy
    def _measures(self) -> list[Triangular | LowRank | Floats]:
        """For each class, a quick way to measure its distance, or else its mapped centre."""
        is_wide = self.means.shape[1] >= _MANY_FEATURES

        def measure(mean: Floats, mapping: LinearMap) -> Triangular | LowRank | Floats:
            if isinstance(mapping, MatrixMap) and mapping.matrix.dtype == np.float32:
                return Triangular(mapping.matrix, mean - self.means[0])
            if (
                isinstance(mapping, LowRankMap)
                and is_wide
                and all(mapping.stretch > _LEAST_STRETCH)
            ):
                return LowRank(mapping.scale, mapping.basis, mapping.stretch, mean)
            return mapping.apply((mean - self.means[0])[None])[0]  # type: ignore[no-any-return]

        return [measure(*each) for each in zip(self.means, self.mappings, strict=True)]

    def costs(self, features: Floats) -> Floats:
        if features.shape[1] != self.means.shape[1]:
            raise ValueError("the rule is for other features")
        costs = np.zeros((len(features), len(self.means)))
        if self._stacked is not None:
            spare = np.empty(len(self.means))
            _add_small(costs, features, self.means.T.copy(), self._stacked, spare)
            return costs + self.offsets
        tiles = cache(lambda: in_tiles(features, self.means[0]))
        non_zeros = cache(lambda: NonZeros(features))
        shifted = cache(lambda: np.subtract(features, self.means[0], order="C"))
        for label, measure in enumerate(self._measures):
            if isinstance(measure, Triangular):
                costs[:, label] = measure.squared(tiles())[: len(costs)]
            elif isinstance(measure, LowRank):
                costs[:, label] = measure.squared(non_zeros())
            else:
                _add_distances(
                    self.mappings[label].apply(shifted()), measure, np.zeros(1), costs, label
                )
        costs += self.offsets
        return costs


@kernel
def _add_distances(
    points: Floats, centre: Floats, offsets: Floats, costs: Floats, first: int
) -> int:
    """To columns of `costs` from `first` on, add an offset and the squared distance to `centre`."""
    for row in range(len(points)):
        distance = other = 0.0  # two sums, as each addition waits for the one before
        for axis in range(len(centre)):
            gap = float(points[row, axis] - centre[axis])
            distance, other = other, distance + gap * gap
        distance += other
        for column in range(len(offsets)):
            costs[row, unsigned(first + column)] += distance + offsets[column]
    return 0


Rule: TypeAlias = SharedMetricRule | ClassMetricRule
