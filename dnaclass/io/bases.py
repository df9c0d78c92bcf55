"""What each byte of a sequence means, and the count of each kind in a record."""

import string

import numpy as np

from dnaclass.io.texts import CR, LF, Texts, byte_set, copy_bytes
from dnaclass.runtime.arrays import Bytes, Ints, find, inlined, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle

# AMBIGUOUS letters are nucleotide codes; FOREIGN ones occur only in protein and prose.
A, C, G, T, AMBIGUOUS, FOREIGN, ILLEGAL, SKIPPED = range(8)
COUNTED_KINDS = SKIPPED
_GAPS = byte_set(b"-.~")  # of alignments


def _kinds() -> Bytes:
    kinds = np.full(256, ILLEGAL, np.uint8)
    kinds[128:] = SKIPPED  # no-break spaces, dashes and byte-order marks
    kinds[0xC3:0xE2] = kinds[0xE4:0xEE] = FOREIGN  # the first byte of other alphabets' letters
    for letters, kind in [
        (string.whitespace + string.digits + "-.~\x1a", SKIPPED),
        (string.ascii_letters + "*", FOREIGN),
        ("RYSWKMBDHVNX?", AMBIGUOUS),
        *zip(["A", "C", "G", "TU"], [A, C, G, T], strict=True),
    ]:
        kinds[list((letters + letters.lower()).encode())] = kind
    return kinds


KIND = _kinds()

_BLOCK = 224  # whole vectors, and few enough that a count fits in a byte
_ALPHABET = 26
_LOWER_CASE, _A, _C, _G, _T = b" acgt"
# One addition counts a byte: each kind has its own eight bits of a word.
_INCREMENT = np.where(KIND == SKIPPED, 0, 1 << 8 * KIND.astype(np.int64))


def count_kinds(sequences: Texts) -> Ints:
    """Shape (COUNTED_KINDS, records)."""
    counts = np.empty((COUNTED_KINDS, len(sequences)), np.int64)
    _count_kinds(sequences.data, sequences.starts, sequences.ends, counts)
    return counts


def ungapped(sequences: Texts) -> Texts:
    """Remove the skipped bytes, in place, so that offsets into a text count letters."""
    ends = np.empty_like(sequences.ends)
    _squeeze(sequences.data, sequences.starts, sequences.ends, ends)
    return Texts(sequences.data, sequences.starts, ends)


@bundle
class Gaps:
    """Where an alignment has gaps, to give places in it as `samtools faidx` counts them."""

    origins: Ints  # of the records in their batch
    # For each run of gaps: its record's origin plus the letters before it.
    places: Ints
    totals: Ints  # of the gaps before each run, and then of all

    @classmethod
    def of(cls, sequences: Texts) -> "Gaps":
        """For sequences that are not ungapped yet."""
        # An N after each, so that gaps at a record's end are not taken for the next one's.
        text = sequences[: None if len(sequences.holding(_GAPS)) else 0].joined(ord("N"))
        starts = np.cumsum(sequences.sizes + 1) - (sequences.sizes + 1)
        skipped = np.flatnonzero(KIND[text] == SKIPPED)
        places = (skipped - np.arange(len(skipped)))[_GAPS[text[skipped]]]
        firsts = np.flatnonzero(np.diff(places, prepend=-1))
        return cls(
            starts - skipped.searchsorted(starts), places[firsts], np.r_[firsts, len(places)]
        )

    def spans(self, rows: Ints, starts: Ints, ends: Ints) -> list[Ints]:
        """From offsets in letters. Gaps go with the letters before them, if there are any."""
        origins = self.origins[rows]
        earlier = self.totals[np.searchsorted(self.places, origins)]
        first, last = (
            offsets
            + self.totals[np.searchsorted(self.places, origins + offsets, "right")]
            - earlier
            for offsets in (starts, ends)
        )
        return [first * (starts > 0), last]


def fingerprints(sequences: Texts) -> Ints:
    """A 64-bit hash that a ungapped sequence shares with its reverse complement."""
    hashes = np.empty(len(sequences), np.int64)
    _fingerprint(sequences.data, sequences.starts, sequences.ends, hashes)
    return hashes


@inlined
def _count_block(data: Bytes, start: int, size: int) -> int:
    """The counts, eight bits each. Comparisons run as vector code; rarer bytes need the table."""
    a = c = g = t = breaks = np.uint8(0)
    for offset in range(size):
        byte = data[unsigned(start + offset)]
        letter = np.uint8(byte | _LOWER_CASE)
        a, c = np.uint8(a + (letter == _A)), np.uint8(c + (letter == _C))
        g, t = np.uint8(g + (letter == _G)), np.uint8(t + (letter == _T))
        breaks = np.uint8(breaks + ((byte == LF) | (byte == CR)))
    if np.int64(a) + np.int64(c) + np.int64(g) + np.int64(t) + np.int64(breaks) == size:
        return int(np.int64(a) | np.int64(c) << 8 | np.int64(g) << 16 | np.int64(t) << 24)
    fields = 0
    for position in range(start, start + size):
        fields += _INCREMENT[data[unsigned(position)]]
    return fields


@kernel
def _count_kinds(data: Bytes, starts: Ints, ends: Ints, counts: Ints) -> int:
    for row in range(len(starts)):
        for kind in range(COUNTED_KINDS):
            counts[kind, row] = 0
        for start in range(starts[row], ends[row], _BLOCK):
            fields = _count_block(data, start, min(_BLOCK, ends[row] - start))
            for kind in range(COUNTED_KINDS):
                counts[kind, row] += fields >> 8 * kind & 255
    return 0


@kernel
def _squeeze(data: Bytes, starts: Ints, ends: Ints, new_ends: Ints) -> int:
    """A line at a time: most hold only letters, and move whole or not at all."""
    for row in range(len(starts)):
        at = start = starts[row]
        while start < ends[row]:
            stop = find(data, LF, start, ends[row])
            highest = np.uint8(0)
            for position in range(start, stop):
                highest = max(
                    highest,
                    np.uint8(np.uint8(data[unsigned(position)] | _LOWER_CASE) - np.uint8(_A)),
                )
            if highest < _ALPHABET:
                at = stop if at == start else copy_bytes(data, at, data, start, stop)
            else:
                for position in range(start, stop):
                    byte = data[unsigned(position)]
                    data[unsigned(at)] = byte
                    at += KIND[byte] != SKIPPED
            start = stop + 1
        new_ends[row] = at
    return 0


_MULTIPLIER = unsigned(0x2545F4914F6CDD1D)
_ON_THIS_STRAND = np.minimum(KIND, AMBIGUOUS)
_ON_THE_OTHER = np.array([T, G, C, A, AMBIGUOUS], np.uint8)[_ON_THIS_STRAND]


@inlined
def mixed(state: np.uint64, kind: int) -> np.uint64:
    """Unsigned, because compiled code may assume that signed numbers never overflow."""
    return (state ^ (state >> unsigned(29)) ^ unsigned(kind)) * _MULTIPLIER


@kernel
def _fingerprint(data: Bytes, starts: Ints, ends: Ints, hashes: Ints) -> int:
    for row in range(len(starts)):
        forward = reverse = _MULTIPLIER
        for offset in range(ends[row] - starts[row]):
            forward = mixed(forward, _ON_THIS_STRAND[data[unsigned(starts[row] + offset)]])
            reverse = mixed(reverse, _ON_THE_OTHER[data[unsigned(ends[row] - 1 - offset)]])
        hashes[row] = min(forward, reverse) >> unsigned(1)
    return 0
