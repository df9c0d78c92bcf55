"""What a label source is: one way for records to get their labels."""

import enum

import numpy as np

from dnaclass.formats.batch import Batch, SequenceBatch
from dnaclass.formats.stream import Source
from dnaclass.formats.texts import Texts, byte_set
from dnaclass.runtime.arrays import Ints
from dnaclass.runtime.bundles import bundle
from dnaclass.runtime.lazy import lazy

_MAY_HOLD_LABELS = byte_set(b"=|; \t")


@bundle
class Unlabelled:
    """A batch that waits for its labels."""

    source: Source
    batch: Batch
    ids: Texts

    @property
    def headers(self) -> Texts:
        batch = self.batch
        return (
            batch.headers if isinstance(batch, SequenceBatch) and batch.table is None else self.ids
        )

    @lazy
    def distinct_headers(self) -> tuple[list[str], Ints]:
        """Headers that differ only in a plain ID say the same, so one of them stands for all."""
        every = self.headers
        starts, telling = self.ids.ends.copy(), self.ids.holding(_MAY_HOLD_LABELS)
        starts[telling] = every.starts[telling]
        firsts, places = Texts(every.data, starts, every.ends).distinct()
        return every[firsts].strings(), places


@bundle
class Found:
    """Record i has the label texts[places[i]], which is "" if it has none."""

    where: str  # for the summary and for messages
    texts: list[str]
    places: Ints

    @classmethod
    def for_each(cls, where: str, texts: list[str]) -> "Found":
        return cls(where, texts, np.arange(len(texts)))

    @classmethod
    def for_all(cls, where: str, text: str, records: Unlabelled) -> "Found":
        return cls(where, [text], np.zeros(len(records.ids), np.int64))


class Basis(enum.Enum):
    """Whose word the labels are, from the strongest down."""

    USER = enum.auto()  # an option or an argument
    RECORDS = enum.auto()  # the records carry them
    FOLDER = enum.auto()  # these two hold only if no input has labels of another basis
    FILE_NAME = enum.auto()


class LabelSource:
    """Sources are tried in order for each batch, and the first that applies gives its labels."""

    basis = Basis.USER
    leaves_out = False  # whether a record with no label is meant to have none
    advice = ""  # for when a record has no label

    def read(self, records: Unlabelled) -> Found | None:
        """None if the source does not apply."""
        raise NotImplementedError

    def known_labels(self) -> list[str]:
        """Those that are known before any record is read."""
        return []

    def finish(self) -> list[str]:
        """Refuse what proved wrong over the whole input. Returns remarks for the summary."""
        return []
