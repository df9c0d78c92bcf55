"""A batch: a few megabytes of one input, with the place of each record in it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from dnaclass.errors import DnaclassError, clipped
from dnaclass.io import bases
from dnaclass.io.texts import LF, Texts, as_array, byte_set, encode
from dnaclass.runtime.arrays import Ints, Rows
from dnaclass.runtime.lazy import bundle, regex

# A third of a protein's letters are no nucleotide codes; a few typing slips stay below both.
_PROTEIN_SHARE = 0.15
_PROTEIN_LETTERS = 5
_SIZE = regex(rb"(?:.*?;size=(\d{1,12})(?=[;\s]))?.*\n")  # a line, with its size if it has one


@bundle
class Batch:
    source: str  # the input's name, for messages
    extension: str  # for files of records in this format
    numbers: Ints  # each record's number in its input, from 1
    raw: Texts  # the records as they were read, but for comments

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Rows) -> Self:
        columns: dict[str, Any] = {
            k: v[rows] for k, v in vars(self).items() if isinstance(v, Texts | np.ndarray | Batch)
        }
        return replace(self, **columns)

    def place(self, row: int) -> str:
        """Where a record is, for messages."""
        raise NotImplementedError

    def identifiers(self, id_column: str | None) -> Texts:
        raise NotImplementedError

    def copies(self) -> Ints:
        """How many records each stands for."""
        return np.ones(len(self), np.int64)

    def verbatim(self) -> Texts:
        """The records byte for byte."""
        return self.raw

    @property
    def table(self) -> Any:
        """If the records are a table's rows, the `TableBatch` with all their columns."""
        return None

    @property
    def held_bytes(self) -> int:
        return len(self.raw.data)

    @property
    def preamble(self) -> bytes:
        """What a file of these records starts with."""
        return b""


@bundle
class SequenceBatch(Batch):
    ids: Texts
    headers: Texts  # each starts with its ID, in the same array
    sequences: Texts  # as in the file, line breaks and all

    @staticmethod
    def of(source: str, records: Sequence[tuple[str, str, bytes]]) -> "SequenceBatch":
        """From each record's ID, description and letters. They are held as FASTA."""
        parts = [
            part
            for name, said, letters in records
            for part in (b">", _line(name), _line(said and f" {said}"), b"\n%b\n" % letters)
        ]
        sizes = np.fromiter(map(len, parts), np.int64, len(parts))
        texts = Texts.back_to_back(as_array(bytearray().join(parts)), sizes)
        marks = np.arange(0, len(parts), 4)
        return SequenceBatch(
            source=source,
            extension=".fasta",
            numbers=np.arange(1, len(records) + 1),
            raw=Texts(texts.data, texts.starts[marks], texts.ends[marks + 3]),
            ids=texts[marks + 1],
            headers=Texts(texts.data, texts.starts[marks + 1], texts.ends[marks + 2]),
            sequences=texts[marks + 3],
        )

    def place(self, row: int) -> str:
        return f"{self.source}, record {self.numbers[row]} ({clipped(self.ids.string(row))})"

    def identifiers(self, id_column: str | None) -> Texts:
        return self.ids

    def copies(self) -> Ints:
        """N for a header that holds `;size=N`, as USEARCH and VSEARCH write it."""
        copies, rows = super().copies(), self.headers.holding(byte_set(b";"))
        sizes = _SIZE.findall(self.headers[rows].joined(LF).tobytes())
        copies[rows] = [int(size or 1) for size in sizes]
        return copies

    def count_bases(self) -> Ints:
        """The counts of each kind of letter, shape (kinds, records). Refuses what is not DNA."""
        counts = bases.count_kinds(self.sequences)
        foreign = counts[bases.FOREIGN]
        for row in np.flatnonzero(
            (foreign >= _PROTEIN_LETTERS) | (counts[bases.ILLEGAL] > 0)
        ).tolist():
            if counts[bases.ILLEGAL, row]:
                raise self._illegal_character(row)
            length = counts[:, row].sum()
            if foreign[row] >= _PROTEIN_SHARE * length:
                raise DnaclassError(
                    f"{self.place(row)}: this looks like protein or prose, not DNA: {foreign[row]} "
                    f"of its {length} letters are no nucleotide codes. Give DNA or RNA."
                )
        return counts

    def _illegal_character(self, row: int) -> DnaclassError:
        text = self.sequences.data[self.sequences.starts[row] : self.sequences.ends[row]]
        character = chr(text[np.argmax(bases.KIND[text] == bases.ILLEGAL)])
        return DnaclassError(
            f"{self.place(row)}: the sequence holds {character!r}, which is no base, gap or "
            "number. Remove it, or check whether files of two formats were joined."
        )


def _line(text: str) -> bytes:
    return encode(text.replace("\n", " "))
