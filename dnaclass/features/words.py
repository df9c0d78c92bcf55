"""Words: k bases packed two bits each, first base highest, so that AAA, AAC, ... count up."""

import itertools

import numpy as np

from dnaclass.formats.bases import KIND, SKIPPED, T
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Array, Bytes, Flags, Floats, Ints
from dnaclass.runtime.kernel import inlined, kernel, unsigned

# Kernels read this many bytes of a record at a time, so their scratch space stays in the cache.
STRETCH = 2048


def word_names(k: int) -> list[str]:
    return ["".join(letters) for letters in itertools.product("ACGT", repeat=k)]


def word_name(word: int, k: int) -> str:
    return "".join("ACGT"[word >> 2 * place & 3] for place in reversed(range(k)))


def reverse_complements(words: Array, k: int) -> Array:
    if k == 1:
        return 3 - words
    # Looking up each half is much quicker than moving k letters one by one.
    low = k // 2
    of_low, of_high = (
        reverse_complements(np.arange(4**n, dtype=np.int32), n) for n in (low, k - low)
    )
    return of_low[words & 4**low - 1] << 2 * (k - low) | of_high[words >> 2 * low]  # type: ignore[no-any-return]


_OF_SIX = reverse_complements(np.arange(4**6, dtype=np.int32), 6).astype(np.int16)


@inlined
def reverse_complement(word: int, k: int) -> int:
    """For k up to 12."""
    low, high = _OF_SIX[unsigned(word & 4095)], _OF_SIX[unsigned(word >> 12 & 4095)]
    return int(np.int64(low) << 12 | np.int64(high)) >> 24 - 2 * k


@inlined
def read_words(
    data: Bytes, start: int, stop: int, k: int, word: int, run: int, words: Ints
) -> tuple[int, int, int, int]:
    """Put in `words` the word that ends at each letter, or 4**k where no whole one does.

    `word` and `run` (the bases since the last other letter) carry over from the stretch before.
    Returns the number of letters, how many of them end no word, and the new `word` and `run`.
    """
    none = 1 << 2 * k
    count, broken, position = 0, 0, start
    while position < stop:
        if run >= k - 1:
            # The usual case has a loop of its own, with one counter and one test.
            bases, whole = data[unsigned(position) : unsigned(stop)], words[unsigned(count) :]
            taken = 0
            while taken < len(bases):
                kind = np.int64(KIND[bases[unsigned(taken)]])
                if kind > T:
                    break
                word = word << 2 | kind  # type: ignore[assignment]
                whole[unsigned(taken)] = word & none - 1
                taken += 1
            count, position = count + taken, position + taken
            if position == stop:
                break
        kind = np.int64(KIND[data[unsigned(position)]])
        position += 1
        if kind != SKIPPED:
            word, run = word << 2 | kind & 3, run + 1 if kind <= T else 0  # type: ignore[assignment]
            words[unsigned(count)] = none
            count, broken = count + 1, broken + 1
    return count, broken, word, run


def count_words(sequences: Texts, k: int, tally: Floats, column: int) -> None:
    """Fill 4**k columns of `tally` with counts, and the next with their sum."""
    scratch = np.empty(STRETCH, np.int32)
    _count_words(sequences.data, sequences.starts, sequences.ends, k, scratch, tally, column)


def hold_a_word(sequences: Texts, k: int) -> Flags:
    found = np.zeros(len(sequences), np.bool_)
    scratch = np.empty(STRETCH, np.int32)
    _hold_a_word(sequences.data, sequences.starts, sequences.ends, k, scratch, found)
    return found


@kernel
def _count_words(
    data: Bytes, starts: Ints, ends: Ints, k: int, words: Ints, tally: Floats, column: int
) -> int:
    for row in range(len(starts)):
        word, run, total = 0, 0, 0
        for start in range(starts[row], ends[row], STRETCH):
            stop = min(start + STRETCH, ends[row])
            count, broken, word, run = read_words(data, start, stop, k, word, run, words)
            total += count - broken
            for index in range(count):
                tally[row, unsigned(column + words[index])] += 1
        tally[row, column + (1 << 2 * k)] = total
    return 0


@kernel
def _hold_a_word(data: Bytes, starts: Ints, ends: Ints, k: int, words: Ints, found: Flags) -> int:
    for row in range(len(starts)):
        word, run = 0, 0
        for start in range(starts[row], ends[row], 32):
            stop = min(start + 32, ends[row])
            count, broken, word, run = read_words(data, start, stop, k, word, run, words)
            if count > broken:
                found[row] = True
                break
    return 0
