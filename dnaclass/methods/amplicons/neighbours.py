"""How far each query is from its nearest references, with read errors set apart.

An error falls anywhere, mostly where no near reference has the query's base: it is private. A new
taxon differs where its relatives differ among themselves too. So private differences are counted
apart, in the columns that vary and in those that do not, and distances are of the rest.
"""

import numpy as np

from dnaclass.io.texts import Texts
from dnaclass.methods.amplicons.alignment import UNALIGNED, UNSEEN, fill, marks_of
from dnaclass.methods.amplicons.reference import Library, search_kernel
from dnaclass.methods.amplicons.search import NOBODY, Shortlist
from dnaclass.runtime.arrays import Bytes, Floats, Ints, inlined, unsigned
from dnaclass.runtime.lazy import bundle

# For each query: the bases that count, the score of the best stretch, the columns that vary, the
# private differences in those and in the others, and the bases at the ends that do not align.
SPAN, EVIDENCE, VARIABLE, PRIVATE, ERRORS, CLIPPED = range(6)
# For each reference: the distance, by spoilt words; the plain count; and with the private ones.
DISTANCE, EDITS, IDENTITY = range(3)
SMEAR = 4  # a difference spoils this many words, so that a cluster of them counts for less
_LEAST_OVERLAP = 40
_DOUBT = 0.002  # differences that are added for each unseen base


@bundle
class Neighbours:
    codes: Texts
    entries: Ints  # (queries, PLACES), as in the shortlist
    labels: Ints  # NOBODY where the reference does not align
    copies: Ints
    by_query: Floats
    by_place: Floats  # (queries, PLACES, 3)
    spoilt: Bytes  # for each place, a flag for each of the codes
    alleles: Bytes  # for each of the codes, the other bases that the references have there

    @property
    def identities(self) -> Floats:
        return self.by_place[..., IDENTITY] * (self.labels >= 0)


def neighbours_of(library: Library, labels: Ints, codes: Texts, listed: Shortlist) -> Neighbours:
    marks = marks_of(library, codes, listed.entries)
    entries, copies = (each[:, : max(2, len(marks))].copy() for each in vars(listed).values())
    found = Neighbours(
        codes, entries, np.where(entries < 0, entries, labels[entries >> 1]), copies,
        np.zeros((len(codes), CLIPPED + 1)), np.zeros((*entries.shape, IDENTITY + 1)), marks,
        np.zeros(len(codes.data), np.uint8),
    )  # fmt: skip
    _compare_all(
        codes.data, codes.starts, codes.ends, marks, found.labels, found.by_query, found.by_place,
        found.alleles, np.empty((4, codes.sizes.max(initial=0) + SMEAR), np.uint8),
    )  # fmt: skip
    return found


@inlined
def count_flags(flags: Bytes) -> int:
    """In 16 bits, as elsewhere here, which makes the most of vector instructions."""
    total = np.uint16(0)
    for at in range(len(flags)):
        total = np.uint16(total + flags[unsigned(at)])
    return int(np.int64(total))


@inlined
def _overlap(query: Bytes, marks: Bytes, others: Bytes) -> tuple[int, int]:
    """The query's bases that align with both references, and those that equal the first's."""
    aligned = equal = np.uint16(0)
    for at in range(len(query)):
        code, mark = query[unsigned(at)], marks[unsigned(at)]
        is_aligned = (code != 0) & (mark & UNALIGNED - 1 != 0) & (others[unsigned(at)] != UNSEEN)
        aligned = np.uint16(aligned + is_aligned)
        equal = np.uint16(equal + (is_aligned & (mark == code)))
    return int(np.int64(aligned)), int(np.int64(equal))


@inlined
def _anchor(query: Bytes, marks: Bytes, start: int, labels: Ints, table: Floats) -> int:
    """The place that explains the most of the query, among those that overlap the most identical.

    So a long record of another region cannot outweigh a close match.
    """
    closest, least, anchor, most = NOBODY, np.inf, NOBODY, -np.inf
    for place in range(len(marks)):
        if labels[place] != NOBODY:
            own = marks[place, start : start + len(query)]
            aligned, equal = _overlap(query, own, own)
            table[place, IDENTITY] = equal / max(aligned, 1)
            table[place, EDITS] = 3 * equal - 2 * aligned
            rate = (aligned - equal + 2 * np.sqrt(aligned - equal) + _LEAST_OVERLAP / 4) / max(
                aligned, 1
            )
            if aligned and rate < least:
                closest, least = place, rate
    for place in range(len(marks) * (closest != NOBODY)):
        if labels[place] != NOBODY and table[place, EDITS] > most:
            own, other = marks[place, start:], marks[closest, start:]
            if place == closest or _overlap(query, own, other)[0] >= _LEAST_OVERLAP:
                anchor, most = place, table[place, EDITS]
    return anchor


@inlined
def _evidence(query: Bytes, marks: Bytes) -> int:
    """The best stretch, at 1 for a match and -2 for a difference. Simple repeats earn nothing."""
    best = score = 0
    for at in range(4, len(query)):
        mark, code = marks[unsigned(at)], query[unsigned(at)]
        is_new = (code != query[unsigned(at - 2)]) | (
            query[unsigned(at - 1)] != query[unsigned(at - 3)]
        )
        score = max(0, score + (int(is_new) if mark == code else -2) * int(min(mark, code) > 0))
        best = max(best, score)
    return best


@inlined
def _columns(query: Bytes, anchor: Bytes, bases: Bytes, alleles: Bytes, sums: Floats) -> None:
    """From the union of all marks. Leaves 1 in `bases` where a difference is to count."""
    first, stop = 0, len(query)
    while not bases[first] & UNALIGNED - 1:
        first += 1
    while not bases[stop - 1] & UNALIGNED - 1:
        stop -= 1
    span = variable = private = errors = clipped = np.uint16(0)
    for at in range(len(query)):
        code, column = query[unsigned(at)], np.uint8(bases[unsigned(at)] & UNALIGNED - 1)
        is_seen = (code != 0) & (anchor[unsigned(at)] != UNSEEN)
        is_inside = is_seen & (np.int32(at) >= np.int32(first)) & (np.int32(at) < np.int32(stop))
        varies = is_inside & ((column & np.uint8(column - 1) != 0) | (column == 0))
        is_private = is_inside & (column & code == 0)
        bases[unsigned(at)], alleles[unsigned(at)] = is_inside & ~is_private, column & ~code & 15
        span, clipped = np.uint16(span + is_inside), np.uint16(clipped + (is_seen & ~is_inside))
        variable, private = np.uint16(variable + varies), np.uint16(private + (is_private & varies))
        errors = np.uint16(errors + (is_private & ~varies))
    sums[SPAN], sums[VARIABLE], sums[PRIVATE] = span, variable, private
    sums[ERRORS], sums[CLIPPED] = errors, clipped


@inlined
def _differences(
    query: Bytes, marks: Bytes, anchor: Bytes, counts: Bytes, flags: Bytes
) -> tuple[int, int]:
    """Where a reference is unseen, it borrows the anchor's. Returns how many of each that is."""
    unseen = borrowed = np.uint16(0)
    for at in range(len(query)):
        mark, is_counted = marks[unsigned(at)], counts[unsigned(at)] != 0
        is_unseen = is_counted & (mark == UNSEEN)
        differs = is_counted & (
            (anchor[unsigned(at)] if is_unseen else mark) != query[unsigned(at)]
        )
        flags[unsigned(at)] = differs
        unseen = np.uint16(unseen + is_unseen)
        borrowed = np.uint16(borrowed + (is_unseen & differs))
    return int(np.int64(unseen)), int(np.int64(borrowed))


@search_kernel
def _compare_all(
    codes: Bytes, starts: Ints, ends: Ints, marks: Bytes, labels: Ints, by_query: Floats,
    by_place: Floats, alleles: Bytes, scratch: Bytes,
) -> int:  # fmt: skip
    """Each reference's marks give way to its spoilt words."""
    for row in range(len(starts)):
        start, size, table = starts[row], ends[row] - starts[row], by_place[row]
        query, sums = codes[start : start + size], by_query[row]
        top = _anchor(query, marks, start, labels[row], table)
        if top == NOBODY:
            fill(labels[row], 0, len(marks), NOBODY)
            continue
        anchor, bases, flags = scratch[0], scratch[1], scratch[2]
        for at in range(size):
            anchor[unsigned(at)], bases[unsigned(at)] = marks[top, unsigned(start + at)], 0
        for place in range(len(marks)):
            own = marks[place, start:]
            for at in range(size * (labels[row, place] != NOBODY)):
                bases[unsigned(at)] |= own[unsigned(at)]
        _columns(query, anchor, bases, alleles[start:], sums)
        _differences(query, anchor, anchor, bases, flags)
        sums[EVIDENCE] = _evidence(query, anchor)
        anchors = count_flags(flags[:size])
        span = sums[SPAN]
        fill(flags, size, size + SMEAR, 0)
        for place in range(len(marks)):
            if labels[row, place] == NOBODY:
                continue
            own = marks[place, start : start + size]
            unseen, borrowed = _differences(query, own, anchor, bases, flags)
            if span - sums[PRIVATE] - sums[ERRORS] - unseen <= min(_LEAST_OVERLAP, span / 3):
                labels[row, place] = NOBODY
                continue
            for at in range(size):
                spoilt = np.uint8(0)
                for offset in range(SMEAR):
                    spoilt |= flags[unsigned(at + offset)]
                own[unsigned(at)] = spoilt
            # What it borrows is scaled by how the two compare where both are seen.
            seen, doubt = count_flags(flags[:size]) - borrowed, _DOUBT * unseen * unseen / span
            edits = seen + borrowed * (seen + 1) / (anchors - borrowed + 1)
            table[place, EDITS] = edits + doubt
            table[place, DISTANCE] = (
                count_flags(own) / SMEAR * edits / max(seen + borrowed, 1) + doubt
            )
    return 0
