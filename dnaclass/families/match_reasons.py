"""Explain a call by the stretches of the record that the nearest class's seeds cover."""

import numpy as np

from dnaclass.families.match_index import MatchIndex
from dnaclass.families.reasons import Reasons
from dnaclass.formats.numbers import MAX_NUMBER_BYTES, write_integer
from dnaclass.formats.texts import Texts, as_array, copy_bytes
from dnaclass.numerics.attribution import Rivals
from dnaclass.runtime.arrays import Array, Bytes, Floats, Ints
from dnaclass.runtime.kernel import heavy_kernel, inlined, kernel

_ROW, _START, _END, _LEAD = range(4)  # of a stretch; its lead is in hits over the runner-up
_PREFIX, _DASH = as_array(b"match:"), ord("-")


def stretches_covered(
    index: MatchIndex, letters: Texts, rivals: Rivals, per_hit: Floats, most: int
) -> Reasons:
    """For each record, its `most` telling stretches. Their values are their lengths."""
    table = np.empty((len(letters.data) // index.span + 1, 4), np.int64)
    count = 0
    for seeds, sets in index.look_up(letters.data):
        count = _find_stretches(
            seeds.places, sets, letters.ends, index.span, index.set_starts, index.set_members,
            rivals.winners, rivals.runners_up, table, count,
        )  # fmt: skip
    rows, starts, ends, leads = table[:count].T
    order = np.lexsort([starts - ends, -leads, rows])
    order = order[np.arange(count) - np.searchsorted(rows, rows) < most]
    rows, starts, ends, leads = table[order].T
    names = _names(starts - letters.starts[rows] + 1, ends - letters.starts[rows])
    sizes, constants = (ends - starts).astype(np.float64), np.zeros(len(letters))
    return Reasons(rows, names, sizes, leads * per_hit[rows], rivals.margins, constants)


def _names(firsts: Ints, lasts: Ints) -> Texts:
    room = len(_PREFIX) + 2 * MAX_NUMBER_BYTES
    starts = np.arange(len(firsts)) * room
    names = Texts(np.empty(len(firsts) * room, np.uint8), starts, starts.copy())
    _write_names(firsts, lasts, _PREFIX, names.data, names.ends)
    return names


@heavy_kernel
def _write_names(firsts: Ints, lasts: Ints, prefix: Bytes, out: Bytes, ends: Ints) -> int:
    for row in range(len(firsts)):
        at = write_integer(out, copy_bytes(out, ends[row], prefix, 0, len(prefix)), firsts[row])
        out[at] = _DASH
        ends[row] = write_integer(out, at + 1, lasts[row])
    return 0


@kernel
def _find_stretches(
    places: Ints, sets: Array, ends: Ints, span: int, set_starts: Ints, set_members: Array,
    winners: Ints, rivals: Ints, table: Ints, count: int,
) -> int:  # fmt: skip
    """Go on from the first `count` rows of `table`, and return the new count."""
    row = 0
    for index in range(len(places)):
        place, number = places[index], np.int64(sets[index])
        while place >= ends[row]:
            row += 1
        members = set_members[set_starts[number] : set_starts[number + 1]]
        if _is_among(winners[row], members):
            if not count or place > table[count - 1, _END]:
                table[count, _ROW], table[count, _START], table[count, _LEAD] = row, place, 0
                count += 1
            table[count - 1, _END] = place + span
            table[count - 1, _LEAD] += 1 - int(_is_among(rivals[row], members))
    return count


@inlined
def _is_among(label: int, members: Array) -> bool:
    is_found = False
    for member in members:
        is_found |= member == label
    return is_found
