"""Records ready for measuring: checked sequences, or rows of features read from a table."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from dnaclass.io import bases
from dnaclass.io.batch import SequenceBatch
from dnaclass.io.texts import Texts, as_array
from dnaclass.runtime.arrays import Floats, Ints, Rows, scrambled
from dnaclass.runtime.lazy import bundle

UNKNOWN_LENGTH = -1


@bundle
class Records:
    ids: Texts
    lengths: Ints
    values: Floats  # (records, 4) counts of A, C, G and T for sequences; else (records, features)
    sequences: Texts | None = None

    @classmethod
    def of_batch(cls, batch: SequenceBatch) -> "Records":
        return cls._counted(batch.ids, batch.sequences, batch.count_bases())

    @classmethod
    def of_sequences(cls, ids: Texts, sequences: Texts) -> "Records":
        """For fragments of records that were checked whole."""
        return cls._counted(ids, sequences, bases.count_kinds(sequences))

    @classmethod
    def _counted(cls, ids: Texts, sequences: Texts, counts: Ints) -> "Records":
        acgt = counts[: bases.AMBIGUOUS].astype(np.float64).T
        return cls(ids, counts.sum(axis=0), acgt, sequences)

    @classmethod
    def concatenate(cls, parts: Sequence["Records"]) -> "Records":
        sequences = [part.sequences for part in parts if part.sequences is not None]
        return cls(
            Texts.concatenate([part.ids for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.values for part in parts]),
            Texts.concatenate(sequences) if sequences else None,
        )

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Rows) -> "Records":
        sequences = None if self.sequences is None else self.sequences[rows]
        return Records(self.ids[rows], self.lengths[rows], self.values[rows], sequences)

    @property
    def letters(self) -> Texts:
        """The sequences, for code that is given no table rows."""
        assert self.sequences is not None
        return self.sequences

    @property
    def gc(self) -> Floats:
        """The share of G and C among the bases."""
        return self.values[:, 1:3].sum(axis=1) / np.maximum(self.values.sum(axis=1), 1)  # type: ignore[no-any-return]

    def reverse_complemented(self) -> "Records":
        data = bytearray(self.letters[::-1].joined()[::-1].tobytes()).translate(_COMPLEMENTS)
        turned = Texts.back_to_back(as_array(data), self.letters.sizes)
        return Records(self.ids, self.lengths, self.values[:, ::-1], turned)

    def fragments(self, rows: Ints, starts: Ints, ends: Ints) -> "Records":
        """Stretches of ungapped sequences."""
        return Records.of_sequences(self.ids[rows], stretches(self.letters, rows, starts, ends))


def total_lengths(mates: Sequence[Records]) -> Ints:
    return reduce(np.add, (mate.lengths for mate in mates))


def stretches(sequences: Texts, rows: Ints, starts: Ints, ends: Ints) -> Texts:
    offsets = sequences.starts[rows]
    return Texts(sequences.data, offsets + starts, offsets + ends)


def windows(lengths: Ints, size: Any, step: Any, at_once: int) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Record, start and end of the windows that cover each record, `at_once` at a time.

    The last is the first to reach the record's end, and may be short. `size` and `step` are
    numbers, or arrays with one for each record.
    """
    size, step = np.broadcast_to(size, lengths.shape), np.broadcast_to(step, lengths.shape)
    counts = -(-np.maximum(lengths - np.minimum(size, lengths), 0) // step) + 1
    counts = np.minimum(counts, np.maximum(1, -(-lengths // step)))
    firsts = np.cumsum(counts) - counts
    for first in range(0, counts.sum(), at_once):
        numbers = np.arange(first, min(first + at_once, counts.sum()))
        rows = np.searchsorted(firsts, numbers, "right") - 1
        starts = (numbers - firsts[rows]) * step[rows]
        yield rows, starts, np.minimum(starts + size[rows], lengths[rows])


def fingerprints_of(records: Records) -> Ints:
    """A hash of each ungapped sequence, the same on both strands, or of each row's values."""
    if records.sequences is not None:
        return scrambled(bases.fingerprints(records.sequences))
    bits = np.ascontiguousarray(records.values, np.float64).view(np.uint64)
    factors = scrambled(np.arange(bits.shape[1])).astype(np.uint64) | np.uint64(1)
    return scrambled(np.einsum("ij,j->i", bits ^ bits >> np.uint64(31), factors))


_COMPLEMENTS = bytes.maketrans(b"ACGTUacgtu", b"TGCAAtgcaa")
