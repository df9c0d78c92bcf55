"""For each query, the references that share the most of its rarer words."""

from dataclasses import dataclass

import numpy as np

from dnaclass.io.texts import Texts
from dnaclass.methods.amplicons.reference import LENGTH_POWER, Library, sample_words, search_kernel
from dnaclass.runtime.arrays import Array, Bytes, Floats, Ints, Rows, inlined, prefetch, unsigned

PLACES = 64
_CLASSES, _RIVALS = 10, 4  # the best classes, and then the first rival at each of the next ranks
_SECOND_PLACES, _PLACES_PER_CLASS = 20, 6
_TIED = PLACES - _SECOND_PLACES - _RIVALS  # of more classes than this, a fair sample stands for all
_CONTENDER = 0.5  # a class gets a second place only for this share of the best score
_HOPELESS = 0.1
NOBODY = -1
_PRIME = 2_654_435_761
_POSTINGS_PER_WORD = 80  # on average. The commonest words tell least and cost most


@dataclass
class Bars:
    """What each query may not be matched with, when it is held out."""

    units: Ints  # for each reference
    # (queries, 4): a unit, the start and end of a range of references, and one that loses a copy.
    rules: Ints

    def __getitem__(self, rows: Rows) -> "Bars":
        return Bars(self.units, self.rules[rows])


@dataclass
class Shortlist:
    """Shape (queries, PLACES), the most votes first."""

    entries: Ints  # twice a reference's number, plus 1 for the other strand; then NOBODY
    copies: Ints  # the records that each stands for, with its class's equals that found no place


def shortlist(
    library: Library, labels: Ints, copies: Ints, ancestors: Ints, codes: Texts, bars: Bars | None
) -> Shortlist:
    """`labels` and `copies` are by reference. `ancestors` are each class's taxa, or negative."""
    found = np.zeros((2, len(codes), PLACES), np.int64)
    found[0] = NOBODY
    bars = bars or Bars(labels[:0], np.zeros((0, 4), np.int64))
    _shortlist(
        codes.data, codes.starts, codes.ends, library.offsets, library.postings, library.shift,
        library.shortness, labels, copies, ancestors, bars.units, bars.rules,
        np.empty((4, codes.sizes.max(initial=0) + 1), np.int64),
        np.zeros(2 * len(library), np.uint16), np.empty((2, 2 * len(library) + 1), np.int32),
        np.zeros((len(ancestors), 3), np.int32), found[0], found[1],
    )  # fmt: skip
    if len(bars.rules):
        found[1] -= found[0] >> 1 == bars.rules[:, 3:]
    return Shortlist(*found)


@inlined
def _find_postings(words: Ints, offsets: Ints, room: int, firsts: Ints, sizes: Ints) -> None:
    for index in range(len(words)):
        prefetch(offsets, words[index] >> 1)
    for index in range(len(words)):
        bucket = words[index] >> 1
        firsts[index] = min(max(int(np.int64(offsets[unsigned(bucket)])), 0), room)
        stop = min(int(np.int64(offsets[unsigned(bucket + 1)])), room)
        sizes[index] = max(0, stop - firsts[index])


@inlined
def _longest_to_read(sizes: Ints, room: int) -> int:
    """The limit on a word's postings that keeps to the budget, yet reads a third of known words."""
    known = 0
    for size in sizes:
        known += size > 0
    limit = _POSTINGS_PER_WORD
    while limit < room:
        words = within = beyond = 0
        for size in sizes:
            words += (size > 0) & (size <= limit)
            beyond += size * (size <= limit + limit // 2)
            within += size > limit
        if not within or (3 * words >= known and beyond > _POSTINGS_PER_WORD * len(sizes)):
            break
        limit += limit // 2
    return limit


@inlined
def _vote(postings: Array, strand: int, votes: Array, voted: Ints, count: int) -> int:
    last = len(votes) - 1
    for index in range(len(postings)):
        entry = min(unsigned(postings[unsigned(index)]) ^ unsigned(strand), unsigned(last))
        voted[unsigned(count)] = entry
        count += votes[entry] == 0
        votes[entry] = min(np.int64(votes[entry]) + 1, 0xFFFF)
    return count


@inlined
def _sort_by_votes(
    voted: Ints, votes: Array, shortness: Floats, length: int, heads: Ints, links: Ints
) -> None:
    """Chain together the entries with each score, out of their order, and wipe their votes."""
    heads[:] = NOBODY
    scale = np.float32(length**LENGTH_POWER)
    index, step = 0, _PRIME % max(len(voted), 1)
    for _ in range(len(voted)):
        index += step - len(voted) * (index + step >= len(voted))
        entry = voted[unsigned(index)]
        boost = max(np.float32(1), scale * shortness[unsigned(entry >> 1)])
        score = unsigned(min(int(np.float32(votes[unsigned(entry)]) * boost), len(heads) - 1))
        links[unsigned(index)], heads[score] = heads[score], index
        votes[unsigned(entry)] = 0


@inlined
def _agreement(leader: Ints, other: Ints, ranks: int) -> int:
    """Of the first `ranks` ranks of a lineage, how many another does not contradict."""
    while ranks and (leader[ranks - 1] < 0 or 0 <= other[ranks - 1] != leader[ranks - 1]):
        ranks -= 1
    return ranks


@inlined
def _choose(
    heads: Ints, voted: Ints, links: Ints, labels: Ints, copies: Ints, ancestors: Ints, seats: Ints,
    entries: Ints, weights: Ints,
) -> None:  # fmt: skip
    """Go down the scores. `seats` has how many places a class holds, its last, and that's score."""
    taken = classes = best = leader = 0
    agreed = ancestors.shape[1]
    for score in range(len(heads) - 1, 0, -1):
        index = heads[score]
        if classes >= _CLASSES and score < (_HOPELESS if agreed else _CONTENDER) * best:
            break
        while index != NOBODY:
            entry, index = voted[unsigned(index)], links[unsigned(index)]
            label = labels[unsigned(entry >> 1)]
            seat = seats[unsigned(label)]
            if not taken:
                best, leader = score, label
                agreed = _agreement(ancestors[leader], ancestors[leader], agreed)
            if seat[0]:
                is_wanted = seat[0] < _PLACES_PER_CLASS and score >= _CONTENDER * best
                is_admitted = is_wanted and taken - classes < _SECOND_PLACES
                if not is_admitted and seat[2] == score:
                    weights[seat[1]] += copies[entry >> 1]
            else:
                before, agreed = agreed, _agreement(ancestors[leader], ancestors[label], agreed)
                room = _TIED + _RIVALS if agreed < before else _TIED if score == best else _CLASSES
                is_admitted = classes < room
                classes += is_admitted
            if is_admitted:
                entries[taken], weights[taken] = entry, copies[entry >> 1]
                seat[0], seat[1], seat[2] = seat[0] + 1, taken, score
                taken += 1
    for place in range(taken):
        seats[labels[entries[place] >> 1], 0] = 0


@inlined
def _bar(voted: Ints, units: Ints, rule: Ints, votes: Array) -> None:
    for entry in voted:
        if units[entry >> 1] == rule[0] or rule[1] <= entry >> 1 < rule[2]:
            votes[entry] = 0


@search_kernel
def _shortlist(
    codes: Bytes, starts: Ints, ends: Ints, offsets: Ints, postings: Array, shift: int,
    shortness: Floats, labels: Ints, copies: Ints, ancestors: Ints, units: Ints, rules: Ints,
    by_word: Ints, votes: Array, by_entry: Ints, seats: Ints, entries: Ints, weights: Ints,
) -> int:  # fmt: skip
    words, firsts, sizes, heads = by_word[0], by_word[1], by_word[2], by_word[3]
    voted, links = by_entry[0], by_entry[1]
    for row in range(len(starts)):
        query = codes[starts[row] : ends[row]]
        count = sample_words(query, shift, len(offsets) - 1, words)
        _find_postings(words[:count], offsets, len(postings), firsts, sizes)
        limit, voters = _longest_to_read(sizes[:count], len(votes)), 0
        for index in range(count):
            prefetch(postings, firsts[index])
        for index in range(count):
            if sizes[index] <= limit:
                theirs = postings[firsts[index] : firsts[index] + sizes[index]]
                voters = _vote(theirs, words[index] & 1, votes, voted, voters)
        if len(rules):
            _bar(voted[:voters], units, rules[row], votes)
        lists = heads[: count + 1]
        _sort_by_votes(voted[:voters], votes, shortness, len(query), lists, links)
        _choose(lists, voted, links, labels, copies, ancestors, seats, entries[row], weights[row])
    return 0
