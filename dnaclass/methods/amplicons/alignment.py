"""Lay references along a query: for each of its bases, the one that a reference has there.

From a shared word, the alignment grows both ways in a band, an edit at a time, until its score
drops (the greedy algorithm of Zhang et al. 2000). The next shared word starts it again, so long
gaps and joined mates need no rule of their own, and an adapter is left out.
"""

import numpy as np

from dnaclass.io.texts import Texts, copy_bytes
from dnaclass.methods.amplicons.reference import Library, search_kernel, turn, unpack
from dnaclass.runtime.arrays import Array, Bytes, Ints, inlined, prefetch, unsigned

# Marks beside the four bases: the reference has no base there, a gap, or bases that do not align.
UNSEEN, GAP, UNALIGNED = 0, 16, 32
_WORD, _SEED = 8, 12  # bases that are looked up, and that must be equal
_TABLE_BITS = 14
# Scores count the bases of both sequences, so a match earns 2. Clipping costs as in BWA-MEM.
_EDIT, _DROP, _CLIPPING, _LEAST_SCORE = 6, 30, 10, 36
_LAG = 12  # a diagonal this far behind the leading one leaves the band
_MOST_EDITS = 126  # in one go
_NOWHERE = -(1 << 20)
_BYTES = unsigned(0x0101010101010101)


def marks_of(library: Library, codes: Texts, entries: Ints) -> Bytes:
    """A row for each column of `entries`. Turns each query to the strand of its first entry."""
    room = max(library.lengths[entries >> 1].max(initial=0), codes.sizes.max(initial=0)) + 2 * _WORD
    marks = np.empty((max(1, (entries >= 0).any(axis=0).sum()), len(codes.data)), np.uint8)
    _align_all(
        codes.data, codes.starts, codes.ends, entries, library.packed, library.starts,
        library.lengths, np.empty((5, room), np.uint8), np.zeros(1 << _TABLE_BITS, np.int32),
        np.empty((_MOST_EDITS + 1, 2 * _MOST_EDITS + 5), np.int32), marks,
    )  # fmt: skip
    return marks


@inlined
def fill(codes: Array, start: int, stop: int, code: int) -> None:
    """Compiles far sooner than assigning to a slice."""
    for at in range(start, stop):
        codes[unsigned(at)] = code


@inlined
def _word(codes: Bytes, at: int) -> np.uint64:
    """Compiles to one load."""
    word = unsigned(0)
    for offset in range(_WORD):
        word |= unsigned(codes[unsigned(at) + unsigned(offset)]) << unsigned(8 * offset)
    return word


@inlined
def _slot(word: np.uint64) -> np.uint64:
    return word * unsigned(0x9E3779B97F4A7C15) >> unsigned(64 - _TABLE_BITS)


@inlined
def _slide(query: Bytes, reference: Bytes, at: int, diagonal: int) -> int:
    """To the next difference. Each sequence ends in codes that equal nothing."""
    changes = _word(query, at) ^ _word(reference, at + diagonal)
    while not changes:
        at += _WORD
        changes = _word(query, at) ^ _word(reference, at + diagonal)
    below = (changes - unsigned(1) & ~changes) >> unsigned(7)
    return at + int(np.int64((below & _BYTES) * _BYTES >> unsigned(56)))


@inlined
def _extend(
    query: Bytes, size: int, reference: Bytes, length: int, fronts: Ints, marks: Bytes
) -> tuple[int, int, int]:
    """Align from the start of both. Returns how far in the query, its diagonal, and the score.

    fronts[edits, diagonal] is the farthest that so many edits reach.
    """
    centre = low = high = _MOST_EDITS + 2
    reach = fronts[0, centre] = _slide(query, reference, 0, 0)
    best, best_edits, best_column, edits = 2 * reach, 0, centre, 0
    is_done = reach >= min(size, length)
    while not is_done and low <= high and edits < _MOST_EDITS:
        last, edits = fronts[unsigned(edits)], edits + 1
        last[low - 2] = last[low - 1] = last[high + 1] = last[high + 2] = _NOWHERE
        front, low, high, leader = fronts[unsigned(edits)], low - 1, high + 1, 0
        for column in range(low, high + 1):
            at, diagonal = unsigned(column), column - centre
            start = max(last[at] + 1, last[at - unsigned(1)], last[at + unsigned(1)] + 1)
            reach = front[at] = _slide(query, reference, start, diagonal)
            is_end = (reach >= size) | (reach + diagonal >= length)
            score = 2 * reach + diagonal + _CLIPPING * is_end - (diagonal != 0)
            is_done, leader = is_done | is_end, max(leader, score << 9 | column)
        if (leader >> 9) - _EDIT * edits > best:
            best, best_edits, best_column = (leader >> 9) - _EDIT * edits, edits, leader & 511
        floor = max(best - _DROP + _EDIT * edits, (leader >> 9) - _LAG) + centre
        while low <= high and 2 * front[unsigned(low)] + low < floor:
            low += 1
        while low <= high and 2 * front[unsigned(high)] + high < floor:
            high -= 1
    column, reach = best_column, fronts[best_edits, best_column]
    copy_bytes(marks, 0, query, 0, reach)
    for edits in range(best_edits - 1, -1, -1):
        last = fronts[unsigned(edits)]
        changed, skipped, inserted = last[column] + 1, last[column - 1], last[column + 1] + 1
        if changed >= max(skipped, inserted):
            marks[changed - 1] = reference[changed - 1 + column - centre]
        else:  # a gap in the query has no base of its own to mark, and takes the one before it
            marks[max(skipped, inserted, 1) - 1] = GAP
            column += 1 if inserted >= skipped else -1
    return int(reach), best_column - centre, best


@inlined
def _backward(codes: Bytes, out: Bytes, end_mark: int) -> None:
    for at in range(len(codes)):
        out[unsigned(at)] = codes[unsigned(len(codes) - 1 - at)]
    out[len(codes)] = end_mark


@inlined
def _align(
    size: int, length: int, first: int, scratch: Bytes, table: Ints, fronts: Ints, marks: Bytes
) -> int:
    """Look for words from the reference's base `first` on. Returns the first diagonal, if any."""
    query = scratch[0]
    reference = scratch[1]
    left = scratch[2]
    other_left = scratch[3]
    found = scratch[4]
    covered, place, opening, diagonal = 0, first, _NOWHERE, 0
    while place <= length - _SEED and covered <= size - _SEED:
        at = min(int(np.int64(table[_slot(_word(reference, place))])), size)
        if at < covered or _slide(query, reference, at, place - at) < at + _SEED:
            place += _WORD // 2
            continue
        ahead, shift, score = _extend(
            query[at:], size - at, reference[place:], length - place, fronts, found[at:]
        )
        room = min(place, 2 * (at - covered) + _WORD)
        _backward(query[covered:at], left, 255)
        _backward(reference[place - room : place], other_left, 254)
        back, other_shift, more = _extend(left, at - covered, other_left, room, fronts, found)
        if score + more >= _LEAST_SCORE:
            if not covered:
                opening = place - at - other_shift
            fill(marks, covered or max(0, -opening), at - back, UNALIGNED)
            for offset in range(back):
                marks[unsigned(at - 1 - offset)] = found[unsigned(offset)]
            copy_bytes(marks, at, found, at, at + ahead)
            if covered and covered == at - back and place - at - other_shift != diagonal:
                marks[covered] = GAP
            covered, diagonal = at + ahead, place - at + shift
        place += ahead + shift
    fill(marks, covered, min(size, length - diagonal) * (covered > 0), UNALIGNED)
    return opening


@search_kernel
def _align_all(
    codes: Bytes, starts: Ints, ends: Ints, entries: Ints, packed: Bytes, places: Ints,
    lengths: Ints, scratch: Bytes, table: Ints, fronts: Ints, marks: Bytes,
) -> int:  # fmt: skip
    query, reference = scratch[0], scratch[1]
    for row in range(len(starts)):
        own, size, guess = codes[starts[row] : ends[row]], ends[row] - starts[row], 0
        strand = max(entries[row, 0], 0) & 1
        if strand:
            turn(own)
        for at in range(size):
            query[unsigned(at)] = own[unsigned(at)] or 253  # two ambiguous letters are no match
        fill(query, size, size + _WORD, 255)
        # The table needs no wiping, since what it says is checked.
        for at in range(size - _SEED, -1, -1):
            table[_slot(_word(query, at))] = at
        for column in range(len(marks)):
            entry = entries[row, column]
            if entry < 0:
                break
            coming = max(entries[row, min(column + 1, len(marks) - 1)], 0) >> 1
            for line in range(0, min(lengths[coming] >> 1, 1024), 64):
                prefetch(packed, places[coming] + line)
            length, out = lengths[entry >> 1], marks[column, starts[row] : ends[row]]
            unpack(packed[places[entry >> 1] :], length, reference)
            if entry & 1 != strand:
                turn(reference[:length])
            fill(out, 0, size, UNSEEN)
            reference[length], opening = 254, _NOWHERE
            for attempt in range(
                1 + (guess > 0)
            ):  # where the first reference fitted, then anywhere
                if opening == _NOWHERE:
                    opening = _align(
                        size, length, guess * (1 - attempt), scratch, table, fronts, out
                    )
            guess = guess if column else max(0, opening)
    return 0
