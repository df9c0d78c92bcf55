"""The feature table of sequences."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat

from dnaclass.io.batch import Batch
from dnaclass.io.reader import read
from dnaclass.io.rows import Column, Values
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts
from dnaclass.jobs.classify import Done, Job, run_jobs
from dnaclass.kmers.composition import Composition
from dnaclass.labels.labeller import LabelFinder
from dnaclass.learning.features import read_records
from dnaclass.runtime.arrays import row_slices
from dnaclass.settings import CHOICES, MAX_TABULATED_K, LabelOptions, Lengths, kmer_lengths, require

# Enough that distances from a table match those from the sequences to six digits.
_FEATURE_DIGITS = 10
_SEARCHED_FILES = 20


class Tabulation:
    def __init__(self, k: Lengths, strand: str, threads: int | None) -> None:
        require(strand in CHOICES["strand"], "--strand takes forward|both")
        self._space = Composition(kmer_lengths(k, MAX_TABULATED_K), strand)
        self._threads = threads
        self._finder: LabelFinder | None = None
        self._begun: Iterator[tuple[Source, Batch]] | None = None

    def keep_labels(self, sources: Sequence[Source], options: LabelOptions) -> None:
        """Add the column `class` if the start of any input has labels. Call it before `columns`."""
        batches = _batches(sources)
        first = list(islice(batches, 1))
        self._begun = chain(
            (first.pop() for _ in range(len(first))), batches
        )  # a pipe cannot be read again
        files = (source for source in sources[1:_SEARCHED_FILES] if os.path.isfile(source.path))
        starts = chain(first, (pair for file in files for pair in islice(_batches([file]), 1)))
        if (column := options.label_column) and all(batch.table is None for _, batch in first):
            require(options.labels, f"--label-column {column} needs a table, or --labels")
        self._finder = LabelFinder.of(sources, starts, options)

    def columns(self) -> list[Column]:
        features = Column.reals(self._space.names, _FEATURE_DIGITS)
        labels = [Column.text("class")] if self._finder else []
        return [Column.text("id"), Column.integer("length"), features, *labels]

    def stream(self, sources: Sequence[Source], finish: Callable[[Values], Done]) -> Iterator[Done]:
        def measure(batch: Batch, labels: list[Texts]) -> Done:
            records = read_records(batch, self._space, None)
            return finish([records.ids, records.lengths, self._space.measure(records), *labels])

        def jobs() -> Iterator[Job[Done]]:
            for source, batch in self._begun or _batches(sources):
                labels = self._labels(source, batch)
                # A number takes more room as text.
                for rows in row_slices(len(batch), 4 * len(self._space.names)):
                    work = partial(measure, batch[rows], [each[rows] for each in labels])
                    yield work, batch.held_bytes * (rows.stop - rows.start) // len(batch)
                    del work
                del batch  # a chromosome must be free to go before the next is read

        return run_jobs(jobs(), self._threads)

    def _labels(self, source: Source, batch: Batch) -> list[Texts]:
        if not self._finder:
            return []
        return [self._finder.labels(source, batch) or Texts.of([""])[0 * batch.numbers]]


def _batches(sources: Sequence[Source]) -> Iterator[tuple[Source, Batch]]:
    return chain.from_iterable(map(lambda *pair: pair, repeat(s), read(s)) for s in sources)
