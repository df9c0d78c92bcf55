"""Classify records, pairs, whole files or windows, as a stream of batches of calls."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from dnaclass.classifiers import Classifier
from dnaclass.errors import DnaclassError
from dnaclass.features.columns import read_records
from dnaclass.features.records import Records, windows
from dnaclass.features.typicality import STATISTICS
from dnaclass.formats import bases
from dnaclass.formats.batch import Batch, SequenceBatch
from dnaclass.formats.pairs import pair_ids, read_pairs
from dnaclass.formats.reader import read, read_all
from dnaclass.formats.rows import Column, Values
from dnaclass.formats.stream import Source
from dnaclass.formats.table import TableBatch
from dnaclass.formats.texts import Texts
from dnaclass.model.fitted import FittedModel
from dnaclass.numerics.confidence import NO_CLASS
from dnaclass.runtime.arrays import BATCH_CELLS, Flags, Floats, Ints, row_slices
from dnaclass.runtime.threads import ordered_map, single_threaded_blas
from dnaclass.settings import UNCLASSIFIED, ClassifyOptions, require

Done = TypeVar("Done")
# A piece of work for one thread, and the bytes of input that it keeps in memory.
Job: TypeAlias = tuple[Callable[[], Done], int]

NOTES = ("tie", "no-data", "too-short", "low-confidence", "outlier")
TIE, NO_DATA, TOO_SHORT, LOW_CONFIDENCE, OUTLIER = range(len(NOTES))
NO_NOTE = -1
SCORE_DIGITS = 8
_WINDOW_BASES = 4 << 20


@dataclass
class Calls:
    """The answers for some rows."""

    ids: Texts
    lengths: Ints
    costs: Floats
    nearest: Ints
    confidence: Floats
    notes: Ints
    source: int = 0  # the index of the input
    batches: Sequence[Batch] = ()  # the rows' records, in each file of a pair
    spans: list[Ints] = field(default_factory=list)  # the starts and ends of windows

    @property
    def classes(self) -> Ints:
        """Unclassified is the class after the last."""
        return np.where(self.notes == NO_NOTE, self.nearest, self.costs.shape[1])


def run_jobs(jobs: Iterator[Job[Done]], threads: int | None) -> Iterator[Done]:
    with single_threaded_blas():
        yield from ordered_map(lambda job: job[0](), jobs, threads, lambda job: job[1])


def batch_jobs(
    batches: Iterator[Batch], width: int, work: Callable[[Batch], Done]
) -> Iterator[Job[Done]]:
    """Jobs small enough that `width` numbers for each of their records take little memory."""
    for batch in batches:
        for rows in row_slices(len(batch), width):
            yield (
                partial(work, batch[rows]),
                batch.held_bytes * (rows.stop - rows.start) // len(batch),
            )
        del batch  # a chromosome must be free to go before the next is read


class Classification:
    """One method of one model, applied with some options."""

    def __init__(self, model: FittedModel, options: ClassifyOptions) -> None:
        self.model, self.options = model, options
        self.classifier: Classifier = model.classifier(options.method)
        self._outlier_test = None if options.keep_outliers else model.outlier_test
        self.width = self.classifier.scorer.width + (3 * len(model.classes) * options.scores)

    def columns(self, sources: Sequence[Source] = ()) -> list[Column]:
        options, classes = self.options, self.model.classes
        columns = [Column.text("id")]
        if options.window:
            columns += [Column.integer("start"), Column.integer("end")]
        columns += [
            Column.integer("length"),
            Column.choice("class", [*classes, UNCLASSIFIED]),
            Column.reals(["confidence"], 7),
            Column.choice("nearest", classes),
            Column.choice("note", NOTES),
        ]
        if options.scores:
            columns.append(Column.reals([f"score_{name}" for name in classes], SCORE_DIGITS))
        if options.with_filename:
            columns.append(Column.choice("file", [source.path for source in sources]))
        return columns

    def values(self, calls: Calls) -> Values:
        """In the order of `columns`."""
        values = [calls.ids, *calls.spans, calls.lengths, calls.classes]
        values += [calls.confidence, calls.nearest, calls.notes]
        if self.options.scores:
            values.append(self.classifier.scores(calls.costs, calls.lengths))
        if self.options.with_filename:
            values.append(np.full(len(calls.ids), calls.source))
        return values  # type: ignore[return-value]

    def stream(self, sources: Sequence[Source], finish: Callable[[Calls], Done]) -> Iterator[Done]:
        """`finish` runs on the worker threads too. Results come in the order of the input."""

        def finished(source: int, job: Callable[[], Calls]) -> Done:
            calls = job()
            calls.source = source
            return finish(calls)

        def jobs() -> Iterator[Job[Done]]:
            step = 2 if self.options.paired else 1
            for index in range(0, len(sources), step):
                for job, held in self._jobs(sources[index : index + step]):
                    yield partial(finished, index, job), held
                    del job

        is_even = sources and not len(sources) % 2
        require(is_even or not self.options.paired, "--paired needs the inputs in twos: R1 R2")
        return run_jobs(jobs(), self.options.threads)

    def _jobs(self, sources: Sequence[Source]) -> Iterator[Job[Calls]]:
        if self.options.per_file:
            return iter([(partial(self._of_evidence, *self._file_evidence(sources)), 0)])
        if self.options.paired:
            return self._pair_jobs(*sources)
        if self.options.window:
            return self._window_jobs(sources[0], self.options.window)
        return batch_jobs(read(sources[0]), self.width, self._of_batch)

    def id_column(self, batch: Batch) -> str | None:
        """The one asked for, else the one from training if this table has it too."""
        trained = self.model.provenance.options.get("id_column")
        has_it = isinstance(batch, TableBatch) and trained in batch.layout.names
        return self.options.id_column or (trained if has_it else None)

    def records(self, batch: Batch) -> Records:
        return read_records(batch, self.model.space, self.id_column(batch))

    def _of_batch(self, batch: Batch) -> Calls:
        calls = self.of_records(self.records(batch))
        calls.batches = [batch]
        return calls

    def of_records(self, records: Records) -> Calls:
        calls = self.of_costs(records.ids, records.lengths, self.classifier.scorer.costs(records))
        if records.sequences is not None and self._outlier_test:
            self._refuse(
                calls, self._outlier_test.chains.statistics(records.letters, calls.nearest)
            )
        elif self.classifier.distance_limits and not self.options.keep_outliers:
            closeness = -calls.costs.min(axis=1, keepdims=True)
            refused = self.classifier.distance_limits.refuse(closeness, calls.lengths)
            _note_outliers(calls, refused)
        return calls

    def of_costs(self, ids: Texts, lengths: Ints, costs: Floats) -> Calls:
        decision = self.classifier.calibration.decide(costs, lengths)
        notes = np.full(len(ids), NO_NOTE)  # later reasons take precedence
        if self.options.min_confidence:
            notes[decision.confidence < self.options.min_confidence] = LOW_CONFIDENCE
        notes[decision.tied] = TIE
        if self.options.min_length:
            notes[(lengths >= 0) & (lengths < self.options.min_length)] = TOO_SHORT
        notes[decision.nearest == NO_CLASS] = NO_DATA
        return Calls(ids, lengths, costs, decision.nearest, decision.confidence, notes)

    def _refuse(self, calls: Calls, statistics: Floats) -> None:
        assert self._outlier_test
        _note_outliers(calls, self._outlier_test.limits.refuse(statistics, calls.lengths))

    def _sequence_records(self, batch: Batch) -> Records:
        if not isinstance(batch, SequenceBatch):
            raise DnaclassError(
                f"{batch.source} is a table, but --paired, --per-file and --window need sequences."
            )
        return self.records(batch)

    def _evidence(self, records: Records) -> Floats:
        """What adds up over records: the length, the outlier statistics by weight, the tally."""
        tally = self.classifier.scorer.tally(records)
        weighted = np.zeros((len(records), STATISTICS + 1))
        if self._outlier_test:
            nearest = np.nan_to_num(self.classifier.scorer.costs_of(tally)).argmin(axis=1)
            statistics = self._outlier_test.chains.statistics(records.letters, nearest)
            weights = (records.lengths * ~np.isnan(statistics[:, 0]))[:, None]
            weighted = np.hstack([np.nan_to_num(statistics) * weights, weights])
        return np.column_stack([records.lengths, weighted, tally])

    def _of_evidence(self, ids: Texts, evidence: Floats) -> Calls:
        lengths, sums, weights, tally = np.split(evidence, [1, STATISTICS + 1, STATISTICS + 2], 1)
        costs = self.classifier.scorer.costs_of(tally)
        calls = self.of_costs(ids, lengths[:, 0].astype(np.int64), costs)
        if self._outlier_test:
            self._refuse(calls, sums / np.where(weights > 0, weights, np.nan))
        return calls

    def _file_evidence(self, sources: Sequence[Source]) -> tuple[Texts, Floats]:
        def summed(batch: Batch) -> Floats:
            return self._evidence(self._sequence_records(batch)).sum(axis=0, keepdims=True)  # type: ignore[no-any-return]

        jobs = batch_jobs(read_all(sources), self.width, summed)
        empty = Records.of_sequences(Texts.of([""]), Texts.of([""]))
        total = sum(run_jobs(jobs, self.options.threads), self._evidence(empty))
        return Texts.of([sources[0].label or sources[0].path]), total

    def _pair_jobs(self, first: Source, second: Source) -> Iterator[Job[Calls]]:
        def classify(*mates: Batch) -> Calls:
            one, two = map(self._sequence_records, mates)
            ids = pair_ids(one.ids, two.ids, mates)
            calls = self._of_evidence(ids, self._evidence(one) + self._evidence(two))
            calls.batches = mates
            return calls

        for one, two in read_pairs(first, second, max(1, BATCH_CELLS // self.width)):
            yield partial(classify, one, two), one.held_bytes

    def _window_jobs(self, source: Source, size: int) -> Iterator[Job[Calls]]:
        def classify(records: Records, rows: Ints, starts: Ints, ends: Ints) -> Calls:
            calls = self.of_records(records.pieces(rows, starts, ends))
            calls.spans = [starts, ends]
            return calls

        step = self.options.step or size
        at_once = max(1, min(_WINDOW_BASES // size, BATCH_CELLS // max(32, self.width)))
        for batch in read(source):
            records = self._sequence_records(batch)
            records.sequences = bases.squeezed(records.letters)
            for spans in windows(records.lengths, size, step, at_once):
                # The job that ends a batch stands for all of it, so it is gone before the next.
                is_last = (
                    spans[0][-1] == len(records) - 1 and spans[2][-1] + step > records.lengths[-1]
                )
                yield partial(classify, records, *spans), batch.held_bytes if is_last else 0
            del batch, records


def _note_outliers(calls: Calls, refused: Flags) -> None:
    calls.notes[refused & (calls.notes != TOO_SHORT) & (calls.notes != NO_DATA)] = OUTLIER


class ClassCounts:
    """The records and bases in each class, as --summary writes them."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.names = [*classes, UNCLASSIFIED]
        self.records = np.zeros(len(self.names), np.int64)
        self.bases = np.zeros(len(self.names), np.int64)

    def add(self, calls: Calls) -> None:
        classes, size = calls.classes, len(self.names)
        self.records += np.bincount(classes, minlength=size)
        self.bases += np.bincount(classes, np.maximum(calls.lengths, 0), size).astype(np.int64)

    def as_json(self) -> dict[str, object]:
        counts = zip(self.names, self.records.tolist(), self.bases.tolist(), strict=True)
        return {
            "records": int(self.records.sum()),
            "bases": int(self.bases.sum()),
            "classes": {name: {"records": n, "bases": size} for name, n, size in counts},
        }
