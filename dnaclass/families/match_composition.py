"""A small Markov chain for each class, which names the nearest where matches do not.

Every foreign read pays for it, so it is built for speed: weights of six bits, added up for eight
classes at once in one 64-bit number. Longer words were no more often right on such reads.
"""

from dataclasses import dataclass

import numpy as np

from dnaclass.features.seeds import NO_BASE, encode
from dnaclass.features.words import reverse_complements
from dnaclass.formats.stored import Stored
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Array, Bytes, Floats, Ints
from dnaclass.runtime.kernel import inlined, kernel, unsigned

K = 5
WORDS = 4**K
UNIT = 1 / 24  # of log odds
_HEAVIEST = 63  # four weights fit in a byte
_LANES = 8
_BLOCK = 1024  # the weights of so many words fit in 16 bits
_VECTOR = 32
_EVEN_BYTES = unsigned(0x00FF00FF00FF00FF)
_PSEUDO_COUNT = 4


@dataclass
class MatchComposition(Stored, tag="match-composition", keys="weights"):
    weights: Bytes  # (WORDS, classes): how much less likely a word is than in its likeliest class

    def __post_init__(self) -> None:
        if self.weights.dtype != np.uint8 or len(self.weights) != WORDS:
            raise ValueError("the composition's weights are inconsistent")
        words = np.arange(WORDS)
        rows = self.weights[words ^ words >> 1 & 0x155]  # `encode` has T before G
        rows = np.pad(rows, [(0, 1), (0, -rows.shape[1] % _LANES)])  # the last row is for no word
        self._packed = rows.view("<u8").T.copy()

    @classmethod
    def of_counts(cls, counts: Ints) -> "MatchComposition":
        """From shape (WORDS, classes). Runs of one or two letters weigh nothing."""
        words, classes = np.arange(WORDS), counts.shape[1]
        both = counts + counts[reverse_complements(words, K)] + float(_PSEUDO_COUNT)
        heads = both.reshape(-1, 4, classes).sum(axis=1)[words >> 2]
        tails = both.reshape(4, -1, classes).sum(axis=0)[words % (WORDS // 4)]
        logs = np.log(both / np.sqrt(heads * tails))
        logs[words >> 4 == words % (WORDS // 16)] = 0
        weights = np.rint((logs.max(axis=1, keepdims=True) - logs) / UNIT)
        return cls(np.minimum(weights, _HEAVIEST).astype(np.uint8))

    def sums(self, letters: Texts) -> Floats:
        """For `joined_letters`: each class's sum of weights, some padding, and the word count."""
        sums = np.zeros((len(letters), _LANES * len(self._packed) + 1))
        codes, words = np.empty(_BLOCK + K, np.uint8), np.empty(_BLOCK, np.uint16)
        _sum_packed(letters.data, letters.starts, letters.ends, self._packed, codes, words, sums)
        return sums


@kernel
def _sum_packed(
    text: Bytes, starts: Ints, ends: Ints, packed: Array, codes: Bytes, words: Array, sums: Floats
) -> int:
    for row in range(len(starts)):
        for start in range(starts[row], ends[row] - K + 1, _BLOCK):
            count = min(_BLOCK, ends[row] - K + 1 - start)
            # Whole vectors are quicker than their ragged ends, so it reads on into the next record.
            size = (count + _VECTOR - 1) // _VECTOR * _VECTOR
            encode(text[start : start + size + K - 1], codes[: size + K - 1])
            sums[row, -1] += _read_words(codes, size, count, words)
            for group in range(len(packed)):
                _add_lanes(packed[group], words, count, sums[row, _LANES * group :])
    return 0


@inlined
def _read_words(codes: Bytes, size: int, count: int, words: Array) -> int:
    """The word at each of the first `count` places, or WORDS for none. Counts the whole ones."""
    whole = np.uint16(0)
    for at in range(size):
        a, b, c, d, e = codes[at], codes[at + 1], codes[at + 2], codes[at + 3], codes[at + 4]
        is_whole = ((a | b | c | d | e) < NO_BASE) & (np.uint16(at) < np.uint16(count))
        word = np.uint16(np.uint16(a) << 8 | np.uint8(b << 6 | c << 4 | d << 2 | e))
        words[at], whole = word if is_whole else WORDS, np.uint16(whole + is_whole)
    return int(whole)


@inlined
def _add_lanes(weights: Array, words: Array, count: int, sums: Floats) -> None:
    even = odd = unsigned(0)
    for four in range((count + 3) // 4):
        at = 4 * four
        total = weights[words[at]] + weights[words[at + 1]]
        total += weights[words[at + 2]] + weights[words[at + 3]]
        even, odd = even + (total & _EVEN_BYTES), odd + (total >> unsigned(8) & _EVEN_BYTES)
    for pair in range(_LANES // 2):
        sums[2 * pair] += np.uint16(even >> unsigned(16 * pair) & unsigned(0xFFFF))
        sums[2 * pair + 1] += np.uint16(odd >> unsigned(16 * pair) & unsigned(0xFFFF))
