"""Lay a query along a reference, and mark each of its bases as the same, different or unseen.

Shared words of 8 bases are chained. Between two on different diagonals goes one gap, where it
leaves the fewest differences. The ends follow the outermost diagonals as far as both sequences go.
"""

import numpy as np

from dnaclass.features.library import Library, Queries, complement, search_kernel, unpack
from dnaclass.runtime.arrays import Bytes, Ints
from dnaclass.runtime.kernel import inlined, unsigned

SAME, DIFFERENT, UNSEEN = 0, 1, 2
SEED = 8
_SLOTS_PER_SEED = 16
_LOOK_BACK = 12  # runs that may come between two links of a chain
_MARGIN = 80  # homologous references seldom start farther apart
_GAP_COST = 5  # in bases of seed, and 1 more for each 4 bases skipped
# A run is seeds on one diagonal: their stretch of the query, and the best chain that ends in them.
_DIAGONAL, _START, _END, _BASES, _SCORE, _LINK = range(6)


def marks_of(library: Library, queries: Queries, entries: Ints) -> Bytes:
    """For each column of `entries`, a mark for each of the queries' codes."""
    codes, longest = queries.codes, int(library.lengths[entries >> 1].max(initial=0))
    marks = np.full((entries.shape[1], len(codes.data)), UNSEEN, np.uint8)
    room = int(codes.sizes.max(initial=0)) + 1
    _align_all(
        *(codes.data, codes.starts, codes.ends, queries.cuts, entries),
        *(library.packed, library.starts, library.lengths),
        np.empty((2, max(room, longest + 1)), np.uint8),
        np.empty(room, np.int64),
        np.zeros(_table_size(room), np.int32),
        np.empty(longest // 4 + 1, np.int64),
        np.zeros((longest // 4 + 1, _LINK + 1), np.int64),
        marks,
    )
    return marks


@inlined
def _table_size(length: int) -> int:
    size = 1024
    while size < _SLOTS_PER_SEED * length and size < 1 << 20:
        size *= 2
    return size


@inlined
def _slot(seed: int, size: int) -> np.uint64:
    return unsigned(seed * 0x61C88647 >> 24 & size - 1)


@inlined
def _list_seeds(query: Bytes, seeds: Ints, table: Ints) -> None:
    """The seed that starts at each base, and a table of where to find each.

    The table needs no wiping, since what it says is checked against `seeds`.
    """
    seed = run = 0
    seeds[: len(query) + 1] = -1
    for position in range(len(query)):
        code = np.int64(query[unsigned(position)])
        seed, run = seed >> 4 | code << 28, run + 1 if code else 0  # type: ignore[assignment]
        if run >= SEED:
            seeds[unsigned(position - SEED + 1)] = seed
            table[_slot(seed, len(table))] = position - SEED + 1


@inlined
def _find_runs(
    reference: Bytes, first: int, seeds: Ints, table: Ints, hits: Ints, runs: Ints
) -> int:
    """Every fourth word of the packed reference is looked up, from the base `first` on."""
    found, last = 0, len(seeds) - 1
    for pair in range(first >> 2 << 1, len(reference) - 3, 2):
        seed = (
            np.int64(reference[unsigned(pair)])
            | np.int64(reference[unsigned(pair + 1)]) << 8
            | np.int64(reference[unsigned(pair + 2)]) << 16
            | np.int64(reference[unsigned(pair + 3)]) << 24
        )
        start = min(int(np.int64(table[_slot(seed, len(table))])), last)  # type: ignore[arg-type]
        hits[unsigned(found)] = pair << 32 | start
        found += seeds[unsigned(start)] == seed
    count = diagonal = end = bases = 0
    for index in range(found):
        start = hits[unsigned(index)] & 0xFFFFFFFF
        if not count or 2 * (hits[unsigned(index)] >> 32) - start != diagonal:
            diagonal, end, bases = 2 * (hits[unsigned(index)] >> 32) - start, start, 0
            runs[count, _DIAGONAL], runs[count, _START] = diagonal, start
            count += 1
        bases += min(SEED, start + SEED - end)
        end = start + SEED
        runs[unsigned(count - 1), _END], runs[unsigned(count - 1), _BASES] = end, bases
    return count


@inlined
def _chain(runs: Ints, count: int) -> int:
    """Link each run to the best one before it. Returns the last of the best chain."""
    best = 0
    for run in range(count):
        score, link = 0, -1
        diagonal, end = runs[run, _DIAGONAL], runs[run, _END]
        for step in range(max(0, run - _LOOK_BACK) - 1, run):
            other = step if step >= max(0, run - _LOOK_BACK) else best
            shift = diagonal - runs[other, _DIAGONAL]
            overlap = max(0, runs[other, _END] + max(0, -shift) - runs[run, _START])
            if other < run and runs[other, _END] + max(0, -shift) < end:
                gain = runs[other, _SCORE] - overlap - (_GAP_COST + abs(shift) // 4) * (shift != 0)
                if gain > score:
                    score, link = gain, other
        runs[run, _SCORE], runs[run, _LINK] = score + runs[run, _BASES], link
        best = run if runs[run, _SCORE] > runs[best, _SCORE] else best
    return best


@inlined
def _mark(query: Bytes, codes: Bytes, diagonal: int, start: int, stop: int, marks: Bytes) -> None:
    ours, theirs = query[unsigned(start) :], codes[unsigned(start + diagonal) :]
    out = marks[unsigned(start) :]
    for offset in range(stop - start):
        one, other = ours[unsigned(offset)], theirs[unsigned(offset)]
        is_unseen = (one == 0) | (other == 0)
        out[unsigned(offset)] = np.uint8(UNSEEN) if is_unseen else np.uint8(one != other)


@inlined
def _place_of_gap(
    query: Bytes, codes: Bytes, before: int, after: int, first: int, last: int
) -> int:
    """Where to leave the diagonal `before` for `after`, from `first` to `last` in the query."""
    inserted = max(0, before - after)
    place, cost, least = first, 0, 0
    for at in range(first, last):
        cost += int(query[unsigned(at)] != codes[unsigned(at + before)])
        cost -= int(query[unsigned(at + inserted)] != codes[unsigned(at + inserted + after)])
        place, least = (at + 1, cost) if cost < least else (place, least)
    return place


@inlined
def _locate(
    reference: Bytes, length: int, guess: int, seeds: Ints, table: Ints, hits: Ints, runs: Ints
) -> int:
    """The last run of the best chain, or -1. The stretch around a guessed start is tried first."""
    size = len(seeds) - 1
    start, stop = max(0, guess - _MARGIN), min(length, guess + size + _MARGIN)
    if guess < 0 or 2 * (stop - start) > length:
        start, stop = 0, length
    for _ in range(2):
        count = _find_runs(reference[: stop >> 1], start, seeds, table, hits, runs)
        run = _chain(runs, count)
        score = runs[run, _SCORE] if count else 0
        is_inside = start - SEED <= max(0, runs[run, _DIAGONAL]) <= stop - size + SEED
        if stop - start == length or (is_inside and score > 2 * SEED + size // 8):
            break
        start, stop = 0, length
    return run if score > SEED else -1


@inlined
def _mark_chain(
    query: Bytes, reference: Bytes, length: int, runs: Ints, run: int, codes: Bytes, marks: Bytes
) -> None:
    """`reference` is packed and has `length` bases. `codes` is scratch."""
    first = run
    while runs[first, _LINK] >= 0:
        first = runs[first, _LINK]
    stop = min(len(query), length - runs[run, _DIAGONAL])
    unpack(reference, max(0, runs[first, _DIAGONAL]), stop + runs[run, _DIAGONAL], codes)
    while run != first:
        other = runs[run, _LINK]
        before, after = runs[other, _DIAGONAL], runs[run, _DIAGONAL]
        if before != after:
            inserted = max(0, before - after)
            latest = min(runs[run, _START], stop) - inserted
            place = _place_of_gap(query, codes, before, after, runs[other, _END], latest)
            _mark(query, codes, after, place + inserted, stop, marks)
            # A gap in the query has no base of its own to mark, and takes the one before it.
            stop = place - (not inserted)
            marks[stop : place + inserted] = DIFFERENT
        run = other
    _mark(query, codes, runs[run, _DIAGONAL], max(0, -runs[run, _DIAGONAL]), stop, marks)


@inlined
def _reverse(marks: Bytes) -> None:
    for left in range(len(marks) >> 1):
        right = unsigned(len(marks) - 1 - left)
        marks[unsigned(left)], marks[right] = marks[right], marks[unsigned(left)]


@search_kernel
def _align_all(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    cuts: Ints,
    entries: Ints,
    packed: Bytes,
    places: Ints,
    lengths: Ints,
    scratch: Bytes,
    all_seeds: Ints,
    all_slots: Ints,
    hits: Ints,
    runs: Ints,
    marks: Bytes,
) -> int:
    for row in range(len(starts)):
        for task in range(4):
            cut, strand = starts[row] + cuts[row], task & 1
            start, stop = (starts[row], cut) if task < 2 else (cut + 1, ends[row])
            size, wanted = stop - start, 0
            for entry in entries[row]:
                wanted += (entry >= 0) & (entry & 1 == strand)
            if size < SEED or not wanted:
                continue
            query = scratch[0, :size]
            seeds, table = all_seeds[: size + 1], all_slots[: _table_size(size)]
            for at in range(size):
                query[at] = complement(data[stop - 1 - at]) if strand else data[start + at]
            _list_seeds(query, seeds, table)
            guess = -1
            for column in range(entries.shape[1]):
                entry = entries[row, column]
                if entry < 0 or entry & 1 != strand:
                    continue
                reference, length = packed[places[entry >> 1] :], lengths[entry >> 1]
                run = _locate(reference, length, guess, seeds, table, hits, runs)
                if run >= 0:
                    guess = guess if guess >= 0 else max(0, runs[run, _DIAGONAL])
                    out = marks[column, start:stop]
                    _mark_chain(query, reference, length, runs, run, scratch[1], out)
                    if strand:
                        _reverse(out)
    return 0
