"""The words that training records hold, and how many records of each class hold each."""

from collections.abc import Iterable

import numpy as np

from dnaclass.features.examples import Examples
from dnaclass.features.words import STRETCH, read_words, reverse_complements
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Bytes, Ints
from dnaclass.runtime.kernel import kernel, unsigned


def canonical(words: Ints, k: int) -> Ints:
    """The lower of each word and its reverse complement."""
    return np.minimum(words, reverse_complements(words, k))


def rows_of_words(vocabulary: Ints, k: int, both_strands: bool) -> Ints:
    """Each word's place in the vocabulary; one past its end for the others, and for no word."""
    rows = np.full(4**k + 1, len(vocabulary), np.int32)
    rows[vocabulary] = np.arange(len(vocabulary), dtype=np.int32)
    if both_strands:
        rows[reverse_complements(vocabulary, k)] = rows[vocabulary]
    return rows


def add_occurrences(sequences: Texts, labels: Ints, k: int, counts: Ints) -> None:
    """Count every word into `counts`, of shape (4**k + 1, classes)."""
    nothing = np.empty(0, np.int32)
    _count(sequences.data, sequences.starts, sequences.ends, labels, k, nothing, nothing,
           np.empty(STRETCH, np.int32), counts)  # fmt: skip


def occurrences(batches: Iterable[Examples], k: int, classes: int) -> Ints:
    """Shape (4**k, classes)."""
    counts = np.zeros((4**k + 1, classes), np.int64)
    for batch in batches:
        add_occurrences(batch.records.letters, batch.labels, k, counts)
    return counts[:-1]


def add_holders(sequences: Texts, labels: Ints, k: int, row_of_word: Ints, counts: Ints) -> None:
    """Count each word once in a record, into `counts` of shape (vocabulary + 1, classes)."""
    _count(sequences.data, sequences.starts, sequences.ends, labels, k, row_of_word,
           np.zeros(len(counts), np.int32), np.empty(STRETCH, np.int32), counts)  # fmt: skip


@kernel
def _count(
    data: Bytes, starts: Ints, ends: Ints, labels: Ints, k: int, row_of_word: Ints,
    last_holder: Ints, rows: Ints, counts: Ints,
) -> int:  # fmt: skip
    for record in range(len(starts)):
        word, run, label = 0, 0, unsigned(labels[record])
        for start in range(starts[record], ends[record], STRETCH):
            stop = min(start + STRETCH, ends[record])
            count, _, word, run = read_words(data, start, stop, k, word, run, rows)
            if not len(row_of_word):
                for index in range(count):
                    counts[unsigned(rows[index]), label] += 1
                continue
            for index in range(count):
                rows[index] = row_of_word[unsigned(rows[index])]
            for index in range(count):
                row = unsigned(rows[index])
                counts[row, label] += last_holder[row] != record + 1
                last_holder[row] = record + 1
    return 0
