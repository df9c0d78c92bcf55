"""A small Markov chain for each class, which names the nearest where matches do not.

Every foreign read pays for it, so it is built for speed: weights of six bits, added up for eight
classes at once in one 64-bit number. Longer words were no more often right on such reads. With many
classes, a read goes down a tree of similar ones, and is compared with the few of one leaf.
"""

from dataclasses import dataclass

import numpy as np

from dnaclass.io.stored import Stored
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import reverse_complements
from dnaclass.methods.genomes.syncmers import NO_BASE, encode
from dnaclass.runtime.arrays import Array, Bytes, Floats, Ints, inlined, prefetch, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import lazy
from dnaclass.stats.rules import main_direction

K = 5
WORDS = 4**K
_UNIT = 1 / 24  # of log odds
LEAF = 16  # classes
_HEAVIEST = 63  # four weights fit in a byte
_LANES = 8
_BLOCK = 1024  # the weights of so many words fit in 16 bits
_VECTOR = 32
_EVEN_BYTES = unsigned(0x00FF00FF00FF00FF)
_PSEUDO_COUNT = 4
_THINNED = 7  # a sample of the words shows how the classes differ


@dataclass
class MatchComposition(Stored, tag="match-composition", keys="weights"):
    weights: Bytes  # (WORDS, classes): how much less likely a word is than in its likeliest class

    def __post_init__(self) -> None:
        if self.weights.dtype != np.uint8 or len(self.weights) != WORDS:
            raise ValueError("the composition's weights are inconsistent")
        classes, self._levels = self.weights.shape[1], 0
        while LEAF * _LANES**self._levels < classes:
            self._levels += 1
        self.order = self._ordered(np.arange(classes), LEAF * _LANES**self._levels)
        self.leaves = np.argsort(self.order) // LEAF
        self.leaf_size = min(classes, LEAF)

    def _ordered(self, labels: Ints, room: int) -> Ints:
        """So that each branch's classes lie together, along the axis on which they differ most."""
        if room == LEAF or len(labels) == 1:
            return labels
        weights = self.weights[::_THINNED, labels].T.astype(np.float32)
        labels = labels[
            np.argsort(weights @ main_direction(weights - weights.mean(axis=0), 1), stable=True)
        ]
        starts = range(0, len(labels), room := room // _LANES)
        return np.concatenate([self._ordered(labels[at : at + room], room) for at in starts])

    @lazy
    def _packed(self) -> Array:
        """Eight columns to a row: each node's branches, level by level, and then the classes."""
        words = np.arange(WORDS)
        columns = self.weights.T[self.order][
            :, words ^ words >> 1 & 0x155
        ]  # `encode` has T before G
        parts = []
        for level in range(self._levels):
            size = LEAF * _LANES ** (self._levels - 1 - level)
            parts.append(np.full((_LANES ** (level + 1), WORDS), _HEAVIEST, np.uint8))
            for branch, start in enumerate(range(0, len(columns), size)):
                parts[-1][branch] = np.rint(columns[start : start + size].mean(axis=0))
        parts.append(np.pad(columns, [(0, -len(columns) % LEAF), (0, 0)]))
        rows = np.pad(np.vstack(parts), [(0, 0), (0, 1)])  # the last is for no word
        return rows.reshape(-1, _LANES, WORDS + 1).transpose(0, 2, 1).copy().view("<u8")[..., 0]

    @classmethod
    def of_counts(cls, counts: Ints) -> "MatchComposition":
        """From shape (WORDS, classes). Runs of one or two letters weigh nothing."""
        words, classes = np.arange(WORDS), counts.shape[1]
        both = counts + counts[reverse_complements(words, K)] + float(_PSEUDO_COUNT)
        heads = both.reshape(-1, 4, classes).sum(axis=1)[words >> 2]
        tails = both.reshape(4, -1, classes).sum(axis=0)[words % (WORDS // 4)]
        logs = np.log(both / np.sqrt(heads * tails))
        logs[words >> 4 == words % (WORDS // 16)] = 0
        weights = np.rint((logs.max(axis=1, keepdims=True) - logs) / _UNIT)
        return cls(np.minimum(weights, _HEAVIEST).astype(np.uint8))

    def sums(self, letters: Texts, leaves: Ints) -> Floats:
        """For `joined_letters`: the sum of weights of each class of the record's leaf, some
        padding, and the word count. Where a leaf is negative, the nearest is put in its place.
        """
        sums = np.zeros((len(letters), -(-self.leaf_size // _LANES) * _LANES + 1))
        codes, words = np.empty(_BLOCK + K, np.uint8), np.empty(_BLOCK, np.uint16)
        _sum_packed(
            letters.data, letters.starts, letters.ends, self._packed, self._levels, codes, words,
            np.empty(_LANES), leaves, sums,
        )  # fmt: skip
        return sums


@inlined
def _descend(packed: Array, nodes: int, words: Array, count: int, branches: Floats) -> int:
    node = 0
    while node < nodes:
        branches[:], best = 0, 0
        _add_lanes(packed[node], words, count, branches)
        for branch in range(_LANES):
            best = branch if branches[branch] < branches[best] else best
        node = _LANES * node + 1 + best
    return node


@kernel
def _sum_packed(
    text: Bytes, starts: Ints, ends: Ints, packed: Array, levels: int, codes: Bytes, words: Array,
    branches: Floats, leaves: Ints, sums: Floats,
) -> int:  # fmt: skip
    nodes = ((1 << 3 * levels) - 1) // (_LANES - 1)
    for row in range(len(starts)):
        for start in range(starts[row], ends[row] - K + 1, _BLOCK):
            count = min(_BLOCK, ends[row] - K + 1 - start)
            # Whole vectors are quicker than their ragged ends, so it reads on into the next record.
            size = (count + _VECTOR - 1) // _VECTOR * _VECTOR
            encode(text[start : start + size + K - 1], codes[: size + K - 1])
            sums[row, -1] += _read_words(codes, size, count, words)
            if leaves[row] < 0:
                leaves[row] = _descend(packed, nodes, words, count, branches) - nodes
            for group in range(sums.shape[1] // _LANES):
                weights = packed[nodes + LEAF // _LANES * leaves[row] + group]
                _add_lanes(weights, words, count, sums[row, _LANES * group :])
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
        prefetch(words, at)  # keeps the loop scalar: vector gathers take twice as long on Xeons
        total = weights[words[at]] + weights[words[at + 1]]
        total += weights[words[at + 2]] + weights[words[at + 3]]
        even, odd = even + (total & _EVEN_BYTES), odd + (total >> unsigned(8) & _EVEN_BYTES)
    for pair in range(_LANES // 2):
        sums[2 * pair] += np.uint16(even >> unsigned(16 * pair) & unsigned(0xFFFF))
        sums[2 * pair + 1] += np.uint16(odd >> unsigned(16 * pair) & unsigned(0xFFFF))
