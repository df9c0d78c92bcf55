"""Squared distances |(x - centre) W|^2 under each class's own W, by the shape that W has.

BLAS will not do for these: it rounds a row by its place among the others, cannot skip zeros, and
costs a call for each class.
"""

from functools import partial

import numpy as np

from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.kernel import LANES, heavy_kernel, kernel, lanes, put, unsigned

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


def among_many(features: Floats, means: Floats, matrices: Floats) -> Floats:
    """(records, classes), for few features. `matrices` is (dimensions, features, classes)."""
    distances = np.zeros((len(features), len(means)))
    _add_small(distances, features, means.T.copy(), matrices, np.empty(len(means)))
    return distances


@heavy_kernel
def _add_small(
    distances: Floats, features: Floats, means: Floats, matrices: Floats, sums: Floats
) -> int:
    """The loops over classes are innermost, as those are what the compiler vectorises."""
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
