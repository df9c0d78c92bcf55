"""Lay a query along a reference, and mark each of its bases as the same, different or unseen.

Shared words of 8 bases are chained. Between two on different diagonals goes one gap, where it
leaves the fewest differences. The ends follow the outermost diagonals as far as both sequences go.

References may cover different stretches. The one that explains the most of the query is the anchor,
and sets the stretch that counts. Where another is unseen it borrows the anchor's marks, scaled by
how the two compare where both are seen.
"""

from dataclasses import dataclass

import numpy as np

from dnaclass.methods.amplicons.reference import Library, Queries, complement, search_kernel, unpack
from dnaclass.methods.amplicons.search import CLASSES, NOBODY, PLACES, RIVALS, Shortlist
from dnaclass.runtime.arrays import Bytes, Floats, Ints, inlined, unsigned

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


COLUMNS = CLASSES + RIVALS
_SMEAR = 4  # a difference spoils this many words, so that a cluster of them counts for less
_PER_DIFFERENCE = 3.0  # the words that a difference usually spoils
_LEAST_OVERLAP = 40
_DOUBT = 0.002  # differences that are added for each unseen base
SOFTENING = 2.0  # differences that are added to both sides of a ratio
_LABEL, _ENTRY, _EDITS, _BEST, _SECOND, _MEAN, _MOSAIC, _SUPPORT, _MEMBERS, _OVERLAP = range(10)
_IDENTITY, _VOTES, _COPIES = range(10, 13)


@dataclass
class Kinship:
    """Shape (queries, COLUMNS). Distances are in differences over the anchor's stretch."""

    labels: Ints  # NOBODY past the last class
    entries: Ints  # of the class's closest reference
    edits: Floats  # the plain count for that reference
    best: Floats  # its distance by spoilt words
    second: Floats  # that of the next one, or infinity
    mean: Floats
    mosaic: Floats  # counting only the words that none of the class's references has
    support: Floats  # the records that are about as close as the closest
    members: Floats  # the references that were compared
    overlap: Floats  # the bases that the closest was compared on
    identity: Floats  # over those
    votes: Floats  # the most that one of its references got in the shortlist
    copies: Floats  # the records that the query equals from end to end
    spans: Ints  # for each query, the bases of the anchor's stretch,
    evidence: Ints  # and the score of its best part

    @classmethod
    def concatenate(cls, parts: list["Kinship"]) -> "Kinship":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def kinship(library: Library, labels: Ints, queries: Queries, listed: Shortlist) -> Kinship:
    codes = queries.codes
    table = np.zeros((_COPIES + 1, len(codes), COLUMNS))
    table[_LABEL] = NOBODY
    spans, evidence = np.zeros((2, len(codes)), np.int64)
    _summarise(
        marks_of(library, queries, listed.entries),
        *(codes.data, codes.starts, codes.ends),
        *(listed.entries, listed.copies, listed.votes, labels, library.lengths),
        np.zeros((COLUMNS + 1, codes.sizes.max(initial=0) + _SMEAR), np.uint8),
        np.empty((PLACES, 2)),
        *(table, spans, evidence),
    )
    return Kinship(*table[:_EDITS].astype(np.int64), *table[_EDITS:], spans, evidence)  # type: ignore


@inlined
def _count(marks: Bytes, mark: int) -> int:
    total = np.int32(0)
    for at in range(len(marks)):
        total = np.int32(total + (marks[unsigned(at)] == mark))
    return int(total)


@inlined
def _anchor(marks: Bytes, start: int, stop: int, entries: Ints, counts: Floats) -> int:
    """Also fills `counts` with each place's differences and seen bases."""
    anchor, most = 0, -np.inf
    for place in range(PLACES):
        if entries[place] != NOBODY:
            own = marks[place, start:stop]
            counts[place, 0], counts[place, 1] = (
                _count(own, DIFFERENT),
                len(own) - _count(own, UNSEEN),
            )
            score = counts[place, 1] - 1.6 * counts[place, 0]
            if counts[place, 1] and score > most:
                anchor, most = place, score
    return anchor


@inlined
def _evidence(marks: Bytes, query: Bytes) -> int:
    """The best stretch, at 1 for a match and -2 for a difference. Simple repeats earn nothing."""
    best = score = 0
    for at in range(4, len(marks)):
        mark, code = marks[unsigned(at)], query[unsigned(at)]
        is_new = (code != query[unsigned(at - 2)]) | (
            query[unsigned(at - 1)] != query[unsigned(at - 3)]
        )
        score = max(0, score + int((mark == SAME) & is_new) - 2 * int(mark == DIFFERENT))
        best = max(best, score)
    return best


@inlined
def _borrow(own: Bytes, anchor: Bytes, filled: Bytes) -> tuple[int, int]:
    """Returns the bases that both have seen, and the differences borrowed."""
    shared = borrowed = np.int32(0)
    for at in range(len(own)):
        ours, theirs = own[unsigned(at)], anchor[unsigned(at)]
        is_shared = (ours != UNSEEN) & (theirs != UNSEEN)
        filled[unsigned(at)] = (ours if is_shared else theirs) == DIFFERENT
        shared = np.int32(shared + is_shared)
        borrowed = np.int32(borrowed + ((ours == UNSEEN) & (theirs == DIFFERENT)))
    return int(shared), int(borrowed)


@inlined
def _spoil(filled: Bytes, by_all: Bytes) -> int:
    """Count the spoilt words, and clear the others in `by_all`."""
    total = np.int32(0)
    for at in range(len(by_all)):
        spoilt = np.uint8(0)
        for offset in range(_SMEAR):
            spoilt |= filled[unsigned(at + offset)]
        by_all[unsigned(at)] &= spoilt
        total = np.int32(total + spoilt)
    return int(total)


@inlined
def _add_member(column: Floats, distance: float, copies: int) -> bool:
    """Whether it is the closest of its class so far."""
    best = column[_BEST]
    is_closest = bool(distance < best)
    ratio = (min(distance, best) + SOFTENING) / (max(distance, best) + SOFTENING)
    fading = (ratio * ratio * ratio) ** 2
    support = column[_SUPPORT]
    column[_SUPPORT] = support * fading + copies if is_closest else support + fading * copies
    column[_BEST], column[_SECOND] = min(distance, best), min(column[_SECOND], max(distance, best))
    column[_MEMBERS] += 1
    column[_MEAN] += (distance - column[_MEAN]) / column[_MEMBERS]
    return is_closest


@search_kernel
def _summarise(
    marks: Bytes,
    codes: Bytes,
    starts: Ints,
    ends: Ints,
    entries: Ints,
    copies: Ints,
    votes: Ints,
    labels: Ints,
    lengths: Ints,
    scratch: Bytes,
    counts: Floats,
    table: Floats,
    spans: Ints,
    evidence: Ints,
) -> int:
    filled = scratch[COLUMNS]
    for row in range(len(starts)):
        if entries[row, 0] == NOBODY:
            continue
        start, stop, size = starts[row], ends[row], ends[row] - starts[row]
        top = _anchor(marks, start, stop, entries[row], counts)
        anchor, spans[row] = marks[top, start:stop], counts[top, 1]
        evidence[row] = _evidence(anchor, codes[start:stop])
        filled[size : size + _SMEAR] = 0
        for place in range(PLACES):
            entry = entries[row, place]
            if entry == NOBODY:
                break
            shared, borrowed = _borrow(marks[place, start:stop], anchor, filled)
            if 2 * shared <= min(2 * _LEAST_OVERLAP, spans[row]):
                continue
            slot = 0
            while NOBODY != table[_LABEL, row, slot] != labels[entry >> 1]:
                slot += 1
            column, by_all = table[:, row, slot], scratch[slot, :size]
            if column[_LABEL] == NOBODY:
                column[_LABEL], column[_BEST], column[_SECOND] = labels[entry >> 1], np.inf, np.inf
                column[_VOTES], by_all[:] = votes[row, place], 1
            own = _count(filled[:size], 1) - borrowed
            ratio = (own + 1) / (counts[top, 0] - borrowed + 1)
            doubt = _DOUBT * (spans[row] - shared) * (1 - shared / spans[row])
            edits = own + borrowed * ratio
            scale = (edits / (own + borrowed) if borrowed else 1) / _PER_DIFFERENCE
            if _add_member(column, _spoil(filled, by_all) * scale + doubt, copies[row, place]):
                column[_ENTRY], column[_EDITS], column[_OVERLAP] = entry, edits + doubt, shared
                column[_IDENTITY] = 1 - counts[place, 0] / counts[place, 1]
            column[_MOSAIC] = min(column[_BEST], _count(by_all, 1) * scale + doubt)
            if not counts[place, 0] and lengths[entry >> 1] == size and shared > 0.9 * size:
                column[_COPIES] += copies[row, place]
    return 0
