"""Reference sequences, packed two bases to a byte, with an index of a sample of their words."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from dnaclass.io.bases import KIND, SKIPPED
from dnaclass.io.stored import State, Stored
from dnaclass.io.texts import Texts
from dnaclass.runtime.arrays import (
    Array,
    Bytes,
    Flags,
    Floats,
    Ints,
    inlined,
    places_within,
    row_slices,
    unsigned,
)
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.process import progress

# A base is coded as one bit of four, in the order ACGT. An ambiguous letter has none.
_CODES = np.array([1, 2, 4, 8, 0, 0, 0, 0], np.uint8)[KIND]
_TWO_BITS = np.array([0, 0, 1, 0, 2, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0])
WORD = 12
_WORDS = 4**WORD
_SHUFFLE = 0x9E3779  # odd, so multiplying by it permutes the words
_INDEXED_WHOLE = 3_000_000  # bases; a larger library keeps a smaller share of its words,
_LEAST_SHARE = 1 / 6  # down to this
_POSTINGS_PER_BUCKET = 4
LENGTH_POWER = 0.75  # a short reference can share few words, but those say less

# For each base of a query these visit dozens of references, so even one query repays compiling.
search_kernel = partial(kernel, weight=200)


@dataclass
class Library(Stored, tag="library", keys="packed starts lengths offsets postings shift"):
    """A word and its reverse complement share a bucket. Words past the last one are not indexed."""

    packed: Bytes
    starts: Ints  # in bytes
    lengths: Ints  # in bases
    offsets: Ints  # of each bucket's postings
    postings: Array  # twice a reference's number, and 1 more if it holds the reverse complement
    shift: int  # a shuffled word loses this many bits to give its bucket

    @classmethod
    def with_room_for(cls, lengths: Ints) -> Self:
        sizes = (lengths + 1) // 2
        packed, nothing = np.zeros(sizes.sum(), np.uint8), np.zeros(1, np.int64)
        return cls(packed, np.cumsum(sizes) - sizes, lengths, nothing, nothing[:0], 0)

    @classmethod
    def restore(cls, state: State, version: int) -> Self:
        """Kernels trust where the references lie. They check what they read from the index."""
        library = super().restore(state, version)
        starts, lengths = library.starts, library.lengths
        arrays = library.packed, starts, lengths, library.offsets, library.postings
        room = len(library.packed)
        if not (
            all(array.ndim == 1 and array.dtype.kind in "iu" for array in arrays)
            and library.packed.dtype == np.uint8
            and starts.dtype == lengths.dtype == np.int64
            and len(starts) == len(lengths) > 0
            and ((starts >= 0) & (starts < room) & (lengths > 0)).all()
            and (lengths <= 2 * (room - starts)).all()
            and library.shift in range(2 * WORD)
        ):
            raise ValueError("its references do not fit together")
        return library

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def shortness(self) -> Floats:
        return self.lengths.astype(np.float32) ** -LENGTH_POWER

    def put(self, numbers: Ints, sequences: Texts) -> None:
        """Store squeezed sequences as the references with these numbers."""
        _pack(sequences.data, sequences.starts, sequences.ends, self.starts[numbers], self.packed)

    def stretches(self, numbers: Ints, starts: Ints, sizes: Ints) -> Texts:
        """The codes of a part of each of these references."""
        places = np.repeat(2 * self.starts[numbers] + starts, sizes) + places_within(sizes)
        return Texts.back_to_back(
            self.packed[places >> 1] >> 4 * (places & 1).astype("u1") & 15, sizes
        )

    def index(self, is_wanted: Flags) -> None:
        bases = int(self.lengths.sum())
        share = min(1, max(_LEAST_SHARE, _INDEXED_WHOLE / bases))
        self.shift = int(_POSTINGS_PER_BUCKET * _WORDS / bases).bit_length()
        self.shift = min(self.shift, WORD // 2)
        cursors = np.zeros(int(share * _WORDS) >> self.shift, np.int64)
        kind = np.uint16 if 2 * len(self) <= 1 << 16 else np.uint32
        progress.begin("Indexing the references", 2 * len(self))
        self._post(cursors, np.zeros(0, kind), self.lengths * is_wanted)
        offsets = np.r_[0, np.cumsum(cursors)]
        self.offsets = offsets.astype(np.int32 if offsets[-1] < 1 << 31 else np.int64)
        self.postings = np.empty(offsets[-1], kind)
        self._post(offsets[:-1], self.postings, self.lengths * is_wanted)

    def _post(self, cursors: Ints, postings: Array, lengths: Ints) -> None:
        longest = int(self.lengths.max())
        scratch = np.empty(longest + 1, np.uint8), np.empty(longest, np.int64)
        for rows in row_slices(len(self), longest // 8):
            places = self.starts, lengths, rows.start, rows.stop
            _post_words(self.packed, *places, self.shift, *scratch, cursors, postings)
            progress.done += rows.stop - rows.start


def encoded(sequences: Texts, mates: Texts | None = None) -> Texts:
    """One code for each letter, on whichever strand sorts first, so that both get one answer.

    A pair is one query: a mate, an ambiguous letter, and the other mate on the same strand.
    """
    second = sequences[:0] if mates is None else mates
    room = sequences.sizes + (0 if mates is None else mates.sizes + 1)
    codes = Texts.back_to_back(np.empty(room.sum(), np.uint8), room)
    _encode(
        codes.data, codes.starts, codes.ends, sequences.data, sequences.starts, sequences.ends,
        second.data, second.starts, second.ends,
    )  # fmt: skip
    return codes


@inlined
def complement(code: np.uint8) -> np.uint8:
    return np.uint8((code & 1) << 3 | (code & 2) << 1 | (code & 4) >> 1 | (code & 8) >> 3)


@inlined
def unpack(packed: Bytes, length: int, codes: Bytes) -> None:
    for pair in range(length + 1 >> 1):
        codes[unsigned(2 * pair)] = packed[unsigned(pair)] & 15
        codes[unsigned(2 * pair + 1)] = packed[unsigned(pair)] >> 4


@inlined
def sample_words(codes: Bytes, shift: int, buckets: int, found: Ints) -> int:
    """Put in `found` twice the bucket of each indexed word, plus its strand. Returns how many."""
    forward = reverse = run = count = 0
    for position in range(len(codes)):
        code = codes[unsigned(position)]
        base = _TWO_BITS[unsigned(code & 15)]
        forward = (forward << 2 | base) & _WORDS - 1
        reverse = reverse >> 2 | 3 - base << 2 * WORD - 2
        run = run + 1 if code else 0
        bucket = (min(forward, reverse) * _SHUFFLE & _WORDS - 1) >> shift
        found[unsigned(count)] = 2 * bucket + (reverse < forward)
        # A word that repeats itself after two bases would be met again and again.
        is_plain = forward >> 4 == forward & (_WORDS >> 4) - 1
        count += (run >= WORD) & (bucket < buckets) & (not is_plain)
    return count


@inlined
def _translate(text: Bytes, codes: Bytes) -> int:
    count = 0
    for byte in text:
        codes[unsigned(count)] = _CODES[byte]
        count += KIND[byte] != SKIPPED
    return count


@inlined
def turn(codes: Bytes) -> None:
    """Into the reverse complement."""
    for left in range(len(codes) + 1 >> 1):
        right = len(codes) - 1 - left
        codes[left], codes[right] = complement(codes[right]), complement(codes[left])


@inlined
def _is_backward(codes: Bytes) -> bool:
    for left in range(len(codes)):
        if codes[left] != complement(codes[len(codes) - 1 - left]):
            return bool(codes[left] > complement(codes[len(codes) - 1 - left]))
    return False


@kernel
def _encode(
    codes: Bytes, firsts: Ints, lasts: Ints, data: Bytes, starts: Ints, ends: Ints,
    mate_data: Bytes, mate_starts: Ints, mate_ends: Ints,
) -> int:  # fmt: skip
    for row in range(len(starts)):
        query = codes[firsts[row] :]
        cut = size = _translate(data[starts[row] : ends[row]], query)
        if len(mate_starts):
            query[cut] = 0
            size += 1 + _translate(mate_data[mate_starts[row] : mate_ends[row]], query[cut + 1 :])
            turn(query[cut + 1 : size])
        if _is_backward(query[:size]):
            turn(query[:size])
        lasts[row] = firsts[row] + size
    return 0


@kernel
def _pack(data: Bytes, starts: Ints, ends: Ints, places: Ints, packed: Bytes) -> int:
    for row in range(len(starts)):
        for offset in range(ends[row] - starts[row]):
            code = _CODES[data[unsigned(starts[row] + offset)]]
            packed[unsigned(places[row] + (offset >> 1))] |= np.uint8(code << 4 * (offset & 1))
    return 0


@kernel
def _post_words(
    packed: Bytes, starts: Ints, lengths: Ints, first: int, stop: int, shift: int, codes: Bytes,
    found: Ints, cursors: Ints, postings: Array,
) -> int:  # fmt: skip
    """Without room for postings, it only counts them."""
    for number in range(first, stop):
        unpack(packed[starts[number] :], lengths[number], codes)
        for index in range(sample_words(codes[: lengths[number]], shift, len(cursors), found)):
            bucket = unsigned(found[index] >> 1)
            if len(postings):
                postings[cursors[bucket]] = 2 * number + (found[index] & 1)
            cursors[bucket] += 1
    return 0
