"""Names for the kinds of array, and what kernels and other array code are written with."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = slice | Ints | Flags

# The most numbers that one step of a job holds in a records x columns array.
BATCH_CELLS = 1 << 20


def row_slices(rows: int, width: int) -> list[slice]:
    """Cut `rows` rows of `width` numbers into slices of at most BATCH_CELLS."""
    step = max(1, BATCH_CELLS // max(1, width))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def groups_of(codes: Ints) -> list[tuple[int, Ints]]:
    """Each distinct code with the positions that hold it, in order."""
    order = np.argsort(codes, kind="stable")
    edges = np.flatnonzero(np.diff(codes[order])) + 1
    return [(int(codes[rows[0]]), rows) for rows in np.split(order, edges) if len(rows)]


def places_within(counts: Ints) -> Ints:
    """0, 1, 2, ... for each run of these lengths, back to back."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def scrambled(keys: Array, seed: int = 0) -> Ints:
    """A seeded pseudo-random number in [0, 2**63) for each key (the SplitMix64 mixer)."""
    mixed = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return ((mixed ^ (mixed >> 31)) >> 1).astype(np.int64)


# Every BLAS's register tiles divide this, so no row falls in a ragged edge.
_TILE_ROWS = 192


def product(rows: Floats, matrix: Floats, out: Floats | None = None) -> Floats:
    """rows @ matrix, with each row's rounding independent of the rows around it.

    BLAS picks its routine by the shape of a product, so it is only ever given one shape.
    """
    count, width = rows.shape
    tiles, spare = divmod(count, _TILE_ROWS)
    if rows.strides[1] != rows.itemsize:
        rows = np.ascontiguousarray(rows)
    if out is None:
        out = np.empty((count, matrix.shape[1]), rows.dtype)
    whole = count - spare
    tiled = out[:whole].reshape(tiles, _TILE_ROWS, matrix.shape[1])
    np.matmul(rows[:whole].reshape(tiles, _TILE_ROWS, width), matrix, out=tiled)
    if spare:
        padded = np.zeros((_TILE_ROWS, width), rows.dtype)
        padded[:spare] = rows[whole:]
        out[whole:] = (padded @ matrix)[:spare]
    return out


Function = TypeVar("Function", bound=Callable[..., Any])

helpers: list[Callable[..., Any]] = []
# An unsigned index spares compiled code the test for Python's negative indices.
unsigned = np.uint64


def inlined(function: Function) -> Function:
    """Let kernels call this function."""
    helpers.append(function)
    return function


def prefetch(table: Array, row: int) -> None:
    """Hint that table[row] will be read soon. Compiles to the processor's instruction."""


def find(data: Bytes, byte: int, start: int, stop: int) -> int:
    """The first position of `byte` in data[start:stop], else `stop`. Compiles to C's memchr."""
    match = re.compile(re.escape(bytes([byte]))).search(data.data, start, stop)
    return match.start() if match else stop
