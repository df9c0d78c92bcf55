"""The data files that ship with the package, and the contest's own files and layouts."""

import functools
import os
from collections.abc import Iterable, Iterator

from dnaclass.io.batch import SequenceBatch
from dnaclass.io.stream import Source
from dnaclass.runtime.lazy import regex

_NUMBER = regex(rb"[\r\n][ \t]*(\d+)(?::>|\.)")
_LAST_BARE_NUMBER = regex(_NUMBER.pattern + rb"\s*\Z")
_UNDECIDED = b"0123456789:>. \t\r\n"
_MOST_UNDECIDED = 4096


def numbered_to_fasta(chunks: Iterable[bytes], prefix: bytes = b"") -> Iterator[bytes]:
    """The text starts with a number. A last number with no bases is left out."""
    header, held = b"\n>" + prefix + rb"\1\n", b"\n"
    for chunk in chunks:
        text = held + chunk
        cut = max(len(text.rstrip(_UNDECIDED)), len(text) - _MOST_UNDECIDED)
        yield _NUMBER.sub(header, text[:cut])
        held = text[cut:]
    yield _NUMBER.sub(header, _LAST_BARE_NUMBER.sub(b"\n", held))


_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_CLASS_SIZE = 10
_OPENING = 30  # letters enough to know a sequence by; copies of the problem differ further on


def bundled_path(name: str) -> str:
    """A wheel has the files inside the package; a checkout has them beside it."""
    inside = os.path.join(_PACKAGE, "data")
    return os.path.join(
        inside if os.path.isdir(inside) else os.path.join(os.path.dirname(_PACKAGE), "data"), name
    )


def natural_sequences() -> Source | None:
    """N1-N182, if `make data` has fetched them."""
    for candidate in (bundled_path("Nat-model-data.txt"), "data/Nat-model-data.txt"):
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
    with open(bundled_path("training.fasta")) as file:
        return [record.split("\n")[1][:_OPENING] for record in file.read().split(">")[1:]]


def is_training_set(sequences: list[str]) -> bool:
    return [text.strip()[:_OPENING].lower() for text in sequences] == _training_openings()


def is_numbered_contest_set(batch: SequenceBatch) -> bool:
    first = batch[: 2 * _CLASS_SIZE]
    numbers = [str(number + 1) for number in range(2 * _CLASS_SIZE)]
    return first.headers.strings() == numbers and is_training_set(first.sequences.strings())
