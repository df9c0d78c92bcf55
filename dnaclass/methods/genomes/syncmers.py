"""Seeds: the fifth of a sequence's long words that are looked up for exact matches.

A word is a seed if the 8-mer at its centre ranks below its four neighbours in a fixed, scrambled
order (an open syncmer; Edgar 2021). The choice depends on the word alone and not on its strand, so
a read and a genome choose alike. Seeds start at least three bases apart, and runs of one or two
letters have none, except where repeats are asked for.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dnaclass.io.bases import KIND, SKIPPED
from dnaclass.io.records import Records
from dnaclass.io.texts import Texts, copy_bytes, skip_blanks, trim_blanks
from dnaclass.learning.predictor import letters_of
from dnaclass.runtime.arrays import Array, Bytes, Ints, inlined, unsigned
from dnaclass.runtime.kernel import kernel

SPANS = (20, 22, 24)  # the lengths that a seed may have
BASES_PER_SEED = 5
SPARE_BITS = 16  # a seed's hash leaves its lowest bits zero
SIMPLE = unsigned(1)  # but for this one, where seeds of low complexity are marked
_SALT = unsigned(0x5DEECE66D2B1)
_PART = 1 << 21
_STRETCH = 1 << 20  # letters at a time
_BLOCK = 2048
_MARGIN = 64  # a block's last seeds reach into the next, and vector loops like whole vectors
_LOWER_CASE, _A, _C, _G, _T, _U, _N = b" acgtuN"
NO_BASE = 4
_MULTIPLIER = unsigned(0x9E3779B97F4B << SPARE_BITS)
_LONGEST_PERIOD = 6
_FEW_OTHER_LETTERS = 2

# Eight flags, one in each byte, times this have their bits side by side in the top byte.
_GATHER = unsigned(0x0102040810204080)
_SET_BITS = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
# For each byte: the places of its first four set bits, and how many there are.
_PLACES = np.array([[*(bits + [0] * 4)[:4], len(bits)] for bits in _SET_BITS], np.uint8)


@dataclass
class Seeds:
    places: Ints  # where each starts in the text, rising
    hashes: Array  # uint64; different seeds have different hashes

    def counts_in(self, letters: Texts) -> Ints:
        """How many belong to each record of the text."""
        return np.diff(np.searchsorted(self.places, letters.ends), prepend=0)


def joined_letters(source: Texts, lengths: Ints) -> Texts:
    """A copy of the sequences with nothing but letters in them, and an N after each.

    Two-colour sequencers read darkness as G, so the Gs that end a record become N, as do the Cs
    that start one: a read and its trimmed self then have the same seeds.
    """
    ends = np.cumsum(lengths + 1) - 1
    text = np.empty(ends[-1] + 1 if len(ends) else 0, np.uint8)
    _join_letters(text, source.data, source.starts, source.ends, ends)
    return Texts(text, ends - lengths, ends)


def mates_letters(mates: Sequence[Records]) -> list[Texts]:
    return [joined_letters(letters_of(mate, "exact matches"), mate.lengths) for mate in mates]


def in_parts(letters: Texts, span: int) -> Iterator[tuple[slice, Texts]]:
    """Joined letters in parts that each take a moment, with their rows. No seed is in two."""
    for start in range(0, len(letters.data), _PART):
        text = letters.data[start : start + _PART + span - 1]
        first, last = np.searchsorted(letters.ends, [start, start + len(text) - 1]).tolist()
        part = letters[rows := slice(first, last + 1)]
        bounds = (np.clip(each - start, 0, len(text)) for each in (part.starts, part.ends))
        yield rows, Texts(text, *bounds)


def seeds_in(text: Bytes, span: int, marks_simple: bool = False) -> Iterator[Seeds]:
    """A stretch at a time. Marking those of low complexity also gives them other hashes."""
    small, wide = np.empty((4, _BLOCK + _MARGIN), np.uint8), np.empty((3, _BLOCK + _MARGIN), "u2")
    flags, chosen = np.empty(_BLOCK, np.uint8), np.empty(_BLOCK, np.uint16)
    for start in range(0, len(text), _STRETCH):
        stretch = text[start : start + _STRETCH + span - 1]
        room = len(stretch) // 2 + 1
        places, hashes = np.empty(room, np.int64), np.empty(room, np.uint64)
        count = _find_seeds(
            stretch, start, span, marks_simple, small, wide, flags, flags.view(np.uint64), chosen,
            places, hashes,
        )  # fmt: skip
        yield Seeds(places[:count], hashes[:count])


@kernel
def _join_letters(text: Bytes, data: Bytes, starts: Ints, ends: Ints, new_ends: Ints) -> int:
    first = 0
    for row in range(len(starts)):
        start, last = skip_blanks(data, starts[row], ends[row]), new_ends[row]
        stop = trim_blanks(data, start, ends[row])
        if stop - start == last - first:
            copy_bytes(text, first, data, start, stop)
        else:
            at = first
            for position in range(start, stop):
                byte = data[unsigned(position)]
                text[unsigned(at)] = byte
                at += KIND[byte] != SKIPPED
        text[last] = _N
        at = last - 1
        while at >= first and text[unsigned(at)] | _LOWER_CASE == _G:
            text[unsigned(at)] = _N
            at -= 1
        while text[unsigned(first)] | _LOWER_CASE == _C:
            text[unsigned(first)] = _N
            first += 1
        first = last + 1
    return 0


@kernel
def _find_seeds(
    text: Bytes, offset: int, span: int, marks_simple: int, small: Bytes, wide: Array,
    flags: Bytes, flags_by_eight: Array, chosen: Array, places: Ints, hashes: Array,
) -> int:  # fmt: skip
    """Each step is a short loop over a block, which compiles to vector instructions."""
    codes, fours, other_fours, broken = small[0], small[1], small[2], small[3]
    eights, other_eights, ranks = wide[0], wide[1], wide[2]
    middle, count = (span - 8) // 2, 0
    for start in range(0, len(text) - span + 1, _BLOCK):
        size = min(_BLOCK, (len(text) - start + 7) // 8 * 8)
        encode(text[start : start + size + _MARGIN], codes[: size + _MARGIN])
        _read_fours(codes, size + 40, fours, other_fours, broken)
        _read_eights(fours, other_fours, size + 32, eights, other_eights, ranks)
        _flag_seeds(ranks[middle - 2 :], broken, broken[span - 8 :], size, marks_simple > 0, flags)
        found = _flagged(flags_by_eight, size // 8, chosen)
        new_places, words = places[count : count + found], hashes[count : count + found]
        _read_seeds(eights, other_eights, middle, chosen, words)
        for index in range(found):
            new_places[index] = offset + start + np.int64(chosen[index])
        if marks_simple:
            for index in range(found):
                mark = SIMPLE * unsigned(_is_simple(np.int64(words[index]), span))
                words[index] = _hashed(words[index] ^ mark * _SALT) | mark
        else:
            for index in range(found):
                words[index] = _hashed(words[index])
        count += found
    return count


@inlined
def encode(letters: Bytes, codes: Bytes) -> None:
    """Two bits of the letter itself: A is 0, C 1, T and U 2, G 3. A complement differs by 2."""
    for at in range(len(letters)):
        letter = np.uint8(letters[at] | _LOWER_CASE)
        is_base = (letter == _A) | (letter == _C) | (letter == _G) | (letter == _T) | (letter == _U)
        codes[at] = letter >> 1 & 3 if is_base else NO_BASE
    for at in range(len(letters), len(codes)):
        codes[unsigned(at)] = NO_BASE


@inlined
def _read_fours(codes: Bytes, size: int, fours: Bytes, others: Bytes, broken: Bytes) -> None:
    """The 4-mer at each place, its reverse complement, and whether it holds another letter."""
    for at in range(size):
        a, b, c, d = codes[at], codes[at + 1], codes[at + 2], codes[at + 3]
        fours[at] = np.uint8(a << 6 | b << 4 | c << 2 | d)
        others[at] = np.uint8(d << 6 | c << 4 | b << 2 | a) ^ 0xAA
        broken[at] = (a | b | c | d) & NO_BASE


@inlined
def _read_eights(
    fours: Bytes, other_fours: Bytes, size: int, eights: Array, others: Array, ranks: Array
) -> None:
    for at in range(size):
        word = np.uint16(np.uint16(fours[at]) << 8 | fours[at + 4])
        other = np.uint16(np.uint16(other_fours[at + 4]) << 8 | other_fours[at])
        eights[at], others[at] = word, other
        ranks[at] = np.uint16(np.uint16(min(word, other) ^ 0x5A3C) * np.uint16(40503))


@inlined
def _flag_seeds(
    ranks: Array, broken: Bytes, broken_late: Bytes, size: int, in_repeats: bool, flags: Bytes
) -> None:
    for at in range(size):
        rank, near = ranks[at + 2], min(ranks[at + 1], ranks[at + 3])
        is_tie = in_repeats & (ranks[at] == rank) & (ranks[at + 4] == rank)  # as in CACACA
        is_least = (rank < near) & ((rank < min(ranks[at], ranks[at + 4])) | is_tie)
        early = broken[at] | broken[at + 4] | broken[at + 8] | broken[at + 12]
        is_whole = np.uint8(early | broken_late[at] | broken_late[at + 4]) == 0
        flags[at] = is_least & is_whole


@inlined
def _flagged(flags_by_eight: Array, size: int, chosen: Array) -> int:
    """List the flagged places without a branch. Any eight hold four at most."""
    count = 0
    for group in range(size):
        pattern = flags_by_eight[group] * _GATHER >> unsigned(56)
        for index in range(4):
            chosen[unsigned(count + index)] = 8 * group + np.int64(_PLACES[pattern, index])
        count += np.int64(_PLACES[pattern, 4])  # type: ignore[assignment]
    return count


@inlined
def _read_seeds(eights: Array, others: Array, middle: int, chosen: Array, words: Array) -> None:
    """The lower of each seed and its reverse complement, from three 8-mers that may overlap."""
    step, shift = unsigned(middle), unsigned(2 * middle & 63)
    for index in range(len(words)):
        first = unsigned(chosen[index])
        second, third = first + step, first + step + step
        word = (unsigned(eights[first]) << shift | eights[second]) << shift | eights[third]
        other = (unsigned(others[third]) << shift | others[second]) << shift | others[first]
        words[index] = min(word, other)


@inlined
def _hashed(word: np.uint64) -> np.uint64:
    return (word ^ word >> unsigned(19)) * _MULTIPLIER


@inlined
def _is_simple(word: np.int64, span: int) -> bool:
    """Whether it is nearly all of two letters, or nearly a repeat with a short period."""
    is_simple = False
    for halves in (word, word >> 1, word ^ word >> 1):  # the three ways to pair the letters
        count = _count_low_bits(halves)
        is_simple |= min(count, span - count) <= _FEW_OTHER_LETTERS
    for period in range(1, _LONGEST_PERIOD + 1):
        changes = (word ^ word >> 2 * period) & (1 << 2 * (span - period)) - 1
        is_simple |= 4 * _count_low_bits(changes | changes >> 1) <= span - period
    return is_simple


@inlined
def _count_low_bits(word: np.int64) -> int:
    """How many of its letters have their low bit set."""
    word &= 0x555555555555
    word = (word + (word >> 2)) & 0x333333333333
    word = (word + (word >> 4)) & 0x0F0F0F0F0F0F
    word += word >> 24
    return int(word + (word >> 8) + (word >> 16) & 255)
