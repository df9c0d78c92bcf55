"""The feature table of sequences."""

from collections.abc import Callable, Iterator, Sequence

from dnaclass.features.columns import read_records
from dnaclass.features.composition import Composition
from dnaclass.formats.batch import Batch
from dnaclass.formats.reader import read_all
from dnaclass.formats.rows import Column, Values
from dnaclass.formats.stream import Source
from dnaclass.jobs.work import Done, batch_jobs, run_jobs
from dnaclass.settings import CHOICES, MAX_TABULATED_K, Lengths, require, word_lengths

# Enough that distances from a table match those from the sequences to six digits.
_FEATURE_DIGITS = 10


class Tabulation:
    def __init__(self, k: Lengths, strand: str, threads: int | None) -> None:
        require(strand in CHOICES["strand"], "--strand takes forward|both")
        self._space = Composition(word_lengths(k, MAX_TABULATED_K), strand)
        self._threads = threads

    def columns(self) -> list[Column]:
        features = Column.reals(self._space.names, _FEATURE_DIGITS)
        return [Column.text("id"), Column.integer("length"), features]

    def stream(self, sources: Sequence[Source], finish: Callable[[Values], Done]) -> Iterator[Done]:
        def measure(batch: Batch) -> Done:
            records = read_records(batch, self._space, None)
            return finish([records.ids, records.lengths, self._space.measure(records)])

        width = 4 * len(self._space.names)  # a number takes more room as text
        return run_jobs(batch_jobs(read_all(sources), width, measure), self._threads)
