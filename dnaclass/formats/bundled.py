"""The data files that ship with the package, and recognising the contest's own."""

import functools
import os

from dnaclass.formats.batch import SequenceBatch
from dnaclass.formats.numbered import numbered_to_fasta
from dnaclass.formats.stream import Source

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_CLASS_SIZE = 10
_OPENING = 30  # letters enough to know a sequence by; copies of the problem differ further on


def path(name: str) -> str:
    """A wheel has the files inside the package; a checkout has them beside it."""
    inside = os.path.join(_PACKAGE, "data")
    return os.path.join(
        inside if os.path.isdir(inside) else os.path.join(os.path.dirname(_PACKAGE), "data"), name
    )


def natural_sequences() -> Source | None:
    """N1-N182, if `make data` has fetched them."""
    for candidate in (path("Nat-model-data.txt"), "data/Nat-model-data.txt"):
        if os.path.isfile(candidate):
            with open(candidate, "rb") as file:
                fasta = b"".join(numbered_to_fasta([file.read()], b"N"))
            return Source("Nat-model-data.txt", content=fasta)
    return None


def contest_label(number: str) -> str:
    """The class of the contest's sequence with this number; "" for the unlabelled ones."""
    index = (int(number) - 1) // _CLASS_SIZE if number.isdecimal() else -1
    return {0: "A", 1: "B"}.get(index, "")


@functools.cache
def _training_openings() -> list[str]:
    with open(path("training.fasta")) as file:
        return [record.split("\n")[1][:_OPENING] for record in file.read().split(">")[1:]]


def is_training_set(sequences: list[str]) -> bool:
    return [text.strip()[:_OPENING].lower() for text in sequences] == _training_openings()


def is_numbered_contest_set(batch: SequenceBatch) -> bool:
    first = batch[: 2 * _CLASS_SIZE]
    numbers = [str(number + 1) for number in range(2 * _CLASS_SIZE)]
    return first.headers.strings() == numbers and is_training_set(first.sequences.strings())
