"""How close each shortlisted class comes to a query, from the marks of its references.

References may cover different stretches. The one that explains the most of the query is the anchor,
and sets the stretch that counts. Where another is unseen it borrows the anchor's marks, scaled by
how the two compare where both are seen.
"""

from dataclasses import dataclass

import numpy as np

from dnaclass.features.alignment import DIFFERENT, SAME, UNSEEN, marks_of
from dnaclass.features.library import Library, Queries, search_kernel
from dnaclass.features.shortlist import CLASSES, NOBODY, PLACES, RIVALS, Shortlist
from dnaclass.runtime.arrays import Bytes, Floats, Ints
from dnaclass.runtime.kernel import inlined, unsigned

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
