"""Read, cut and write sequences, with no help from the package under test."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from Bio.SeqIO.FastaIO import SimpleFastaParser
from numpy.lib.stride_tricks import sliding_window_view
from xopen import xopen

COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)
QUALITY_POOL_SIZE = 20_000_000


class Record(NamedTuple):
    id: str
    label: str
    bases: bytes

    @property
    def title(self) -> bytes:
        return f"{self.id} class={self.label}".encode()


def read_fasta(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each record's title and upper-case bases."""
    with xopen(path, encoding="utf-8") as lines:
        for title, bases in SimpleFastaParser(lines):
            yield title, bases.upper().encode()


def read_labelled(path: Path) -> Iterator[Record]:
    for title, bases in read_fasta(path):
        yield Record(title.split()[0], title.rpartition("class=")[2], bases)


def deal(records: Iterable[Record], folds: int) -> Iterator[tuple[int, Record]]:
    """Pair each record with its fold: its index within its class, modulo `folds`."""
    seen: Counter[str] = Counter()
    for record in records:
        yield seen[record.label] % folds, record
        seen[record.label] += 1


class Source:
    """Sequences from which to cut pieces, none of which spans two of them."""

    def __init__(self, sequences: Sequence[bytes]) -> None:
        self.bases = np.frombuffer(b"".join(sequences), np.uint8)
        self.lengths = np.array([len(sequence) for sequence in sequences])
        self.offsets = np.cumsum(self.lengths) - self.lengths

    def cut(self, rng: np.random.Generator, count: int, length: int) -> np.ndarray:
        """A (count, length) array of pieces, with every possible start equally likely."""
        room = np.maximum(self.lengths - length + 1, 0)
        chosen = rng.choice(len(room), count, p=room / room.sum())
        starts = self.offsets[chosen] + rng.integers(room[chosen])
        return sliding_window_view(self.bases, length)[starts]


def reverse_half(rng: np.random.Generator, fragments: np.ndarray) -> None:
    """Replace a random half of the rows by their reverse complements."""
    chosen = rng.random(len(fragments)) < 0.5
    fragments[chosen] = COMPLEMENT[fragments[chosen, ::-1]]


def wrap(text: bytes, width: int) -> bytes:
    """Lines of `width` letters (0 for a single line), each with its line end."""
    if not 0 < width < len(text):
        return text + b"\n"
    rows, rest = divmod(len(text), width)
    lines = np.full((rows, width + 1), ord("\n"), np.uint8)
    lines[:, :width] = np.frombuffer(text, np.uint8, rows * width).reshape(rows, width)
    return lines.tobytes() + (text[-rest:] + b"\n" if rest else b"")


def write_fasta(path: Path, records: Iterable[Record], width: int = 0) -> None:
    with path.open("wb") as out:
        out.writelines(b">%b\n%b" % (record.title, wrap(record.bases, width)) for record in records)


def qualities(length: int) -> Iterator[bytes]:
    """Endless Illumina-like quality lines, which worsen and scatter toward the read's end.

    Constant qualities would make decompression look much cheaper than it is. The pool of lines
    repeats, but only at a distance far beyond the window of gzip.
    """
    rng = np.random.default_rng(0)
    count = QUALITY_POOL_SIZE // length
    mean_loss = rng.uniform(0.5, 2, (count, 1)) * np.linspace(1.5, 6, length)
    phred = np.clip(41 - rng.exponential(mean_loss), 2, 41).astype(np.uint8)
    lines = [row.tobytes() for row in phred + 33]
    while True:
        yield from lines


def write_fastq(path: Path, records: Iterable[Record], length: int, width: int = 0) -> None:
    with path.open("wb") as out:
        for record, quality in zip(records, qualities(length), strict=False):
            out.write(
                b"@%b\n%b+\n%b" % (record.title, wrap(record.bases, width), wrap(quality, width))
            )
