"""Classify records, pairs, whole files or windows, in pieces of work that bound the memory."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io import bases
from dnaclass.io.batch import Batch
from dnaclass.io.folders import each_file
from dnaclass.io.pairs import pair_ids, paired_sources, read_mates
from dnaclass.io.reader import read
from dnaclass.io.records import Records, total_lengths, windows
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts
from dnaclass.jobs.calls import MIXED, NO_DATA, NO_NOTE, TOO_SHORT, Calls, steps_for
from dnaclass.learning.classifier import Classifier
from dnaclass.learning.features import read_records
from dnaclass.learning.outliers import STATISTICS
from dnaclass.learning.predictor import Abundances, Pool, Pooling, Predictions, Profiler
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import BATCH_CELLS, Floats, Ints, groups_of, row_slices
from dnaclass.runtime.threads import ordered_map, single_threaded_blas
from dnaclass.settings import UNCLASSIFIED, ClassifyOptions
from dnaclass.stats.calibration import NO_CLASS
from dnaclass.taxonomy.tree import Taxonomy

Done = TypeVar("Done")
# A piece of work for one thread, and the bytes of input that it keeps in memory.
Job: TypeAlias = tuple[Callable[[], Done], int]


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


# A file is mixed if this share of the bases that are called this surely has another class. A few
# stray calls in a foreign file do not count, so that must be half this share of all its bases.
_MIXED_SHARE, _SURE = 0.1, 0.9


class Vote:
    """The calls of a file's single records."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self._taxonomy = taxonomy
        self._bases, self.sure_bases = np.zeros((2, len(taxonomy.ancestors)))
        self._surest: dict[int, tuple[float, Predictions]] = {}

    def add(self, calls: Calls) -> None:
        nearest, confidence = calls.nearest, calls.predictions.confidence
        is_claimed = calls.notes == NO_NOTE
        is_sure = is_claimed & (confidence >= _SURE)
        np.add.at(self.sure_bases, nearest[is_sure], calls.lengths[is_sure])
        # A refused record speaks only if no other does.
        np.add.at(
            self._bases, nearest, calls.lengths * np.where(is_claimed, 1, 1e-9) * (nearest >= 0)
        )
        sureness = np.nan_to_num(confidence) + is_claimed
        for label, rows in groups_of(nearest):
            row = rows[np.argmax(sureness[rows])]
            if label not in self._surest or sureness[row] > self._surest[label][0]:
                self._surest[label] = sureness[row], calls.predictions[np.array([row])].detached()

    def representative(self, label: int | None = None) -> Predictions:
        """The surest record of that class, or else of the one with the most bases."""
        if label not in self._surest:
            label = int(self._bases.argmax()) if self._bases.any() else NO_CLASS
        return self._surest[label][1]

    def note_mixed(self, calls: Calls) -> None:
        """Classes count as one where they share the taxon that the file's one row claims."""
        taxonomy, sure = self._taxonomy, self.sure_bases
        is_claimed = calls.notes[0] == NO_NOTE
        taxa = taxonomy.ancestors[:, taxonomy.depths[calls.taxa[0]] if is_claimed else 0]
        others = sure.sum() - np.bincount(taxa + 1, sure).max()
        least = _MIXED_SHARE * max(sure.sum(), calls.lengths[0] / 2)
        if others > least and calls.notes[0] not in (TOO_SHORT, NO_DATA):
            calls.notes[0] = MIXED


_WINDOW_BASES = 4 << 20


class Classification:
    """One method of one model, applied with some options."""

    def __init__(self, model: FittedModel, options: ClassifyOptions) -> None:
        self.model, self.options = model, options
        self.method, taxonomy = options.method or model.primary, model.taxonomy
        self.predictor = model.predictor(self.method)
        self.names = [*taxonomy.names, UNCLASSIFIED]
        is_patterns = isinstance(self.predictor, Classifier)
        self._outlier_test = (
            model.outlier_test if is_patterns and not options.keep_outliers else None
        )
        per_class = (options.scores and not model.ranks) + options.probabilities
        per_class += is_patterns and bool(model.ranks)
        self.width = self.predictor.width + 3 * len(model.classes) * per_class
        self.width += len(model.space.names) * options.discriminants
        least = options.min_confidence
        least = model.min_confidence[self.method] if least is None else least
        depth = taxonomy.depth_of(options.rank) if options.rank else len(model.ranks)
        self._steps = steps_for(taxonomy, depth, least, options.min_length, options.keep_outliers)

    def stream(self, sources: Sequence[Source], finish: Callable[[Calls], Done]) -> Iterator[Done]:
        """`finish` runs on the worker threads too. Results come in the order of the input."""

        def finished(source: int, job: Callable[[], Calls]) -> Done:
            calls = job()
            calls.source = source
            return finish(calls)

        def jobs() -> Iterator[Job[Done]]:
            for index, group in groups:
                for job, held in self._jobs(group):
                    yield partial(finished, index, job), held
                    del job

        groups: Sequence[tuple[int, Sequence[Source]]]
        if self.options.paired:
            groups = paired_sources(sources)
        elif self.options.per_file:
            groups = [
                (i, [file]) for i, source in enumerate(sources) for file in each_file([source])
            ]
        else:
            groups = [(index, [source]) for index, source in enumerate(sources)]
        return run_jobs(jobs(), self.options.threads)

    def _jobs(self, sources: Sequence[Source]) -> Iterator[Job[Calls]]:
        if self.options.per_file:
            calls = self._of_file(sources)
            return iter([(lambda: calls, 0)])
        if self.options.window:
            return self._window_jobs(sources[0], self.options.window)
        return self.jobs_on(sources, self.of_batches)

    def jobs_on(self, sources: Sequence[Source], work: Callable[..., Done]) -> Iterator[Job[Done]]:
        """`work` takes a batch of one input, or a batch of each mate."""
        if not self.options.paired:
            return batch_jobs(read(sources[0]), self.width, work)
        pairs = read_mates(sources, max(1, BATCH_CELLS // self.width))
        return ((partial(work, one, two), one.held_bytes) for one, two in pairs)

    def id_column(self, batch: Batch) -> str | None:
        """The one asked for, else the one from training if this table has it too."""
        trained = self.model.provenance.options.get("id_column")
        has_it = batch.table is not None and trained in batch.table.layout.names
        return self.options.id_column or (trained if has_it else None)

    def records(self, batch: Batch) -> Records:
        options = self.options
        if (options.paired or options.per_file or options.window) and batch.table is batch:
            raise DnaclassError(
                f"{batch.source} is a table, but --paired, --per-file and --window need sequences."
            )
        return read_records(batch, self.model.space, self.id_column(batch))

    def of_batches(self, *batches: Batch) -> Calls:
        calls = self.of_records(*(mates := [self.records(batch) for batch in batches]))
        calls.batches = batches
        if len(mates) > 1:
            calls.ids = pair_ids(mates[0].ids, mates[1].ids, batches)
        return calls

    def of_records(self, *mates: Records) -> Calls:
        found, lengths = self.predictor.predict(mates), total_lengths(mates)
        if mates[0].sequences is not None and (test := self._outlier_test):
            found.is_outlier = test.refuse(test.sums(mates, found.nearest), lengths)
        calls = self.of_predictions(mates[0].ids, lengths, found)
        calls.records = mates[0] if self.options.discriminants else None
        return calls

    def of_predictions(self, ids: Texts, lengths: Ints, predictions: Predictions) -> Calls:
        notes, last = np.full(len(ids), NO_NOTE), len(self.names) - 1
        calls = Calls(
            ids, lengths, predictions, predictions.nearest, predictions.confidence, notes, last
        )
        for step in self._steps:
            step(calls)
        return calls

    def _of_file(self, sources: Sequence[Source]) -> Calls:
        predictor, test, vote = self.predictor, self._outlier_test, Vote(self.model.taxonomy)
        pool: Pool[Any] | None = predictor.pool() if isinstance(predictor, Pooling) else None
        pool = predictor.sample() if isinstance(predictor, Profiler) else pool
        checks_mixing = not (self.model.is_forced_choice and isinstance(predictor, Pooling))

        def measured(*mates: Records) -> tuple[list[Calls], Floats, Any]:
            """The records' own calls, their length and outlier statistics, and their evidence."""
            calls = [self.of_records(mate) for mate in mates if checks_mixing or test]
            sums = np.zeros(STATISTICS + 2)
            sums[0] = sum(mate.lengths.sum() for mate in mates)
            for mate, own in zip(mates, calls, strict=False):
                sums[1:] += test.sums([mate], own.nearest).sum(axis=0) if test else 0
            return calls, sums, pool and pool.measure(mates, np.ones(len(mates[0]), np.int64))

        jobs = self.jobs_on(sources, lambda *batches: measured(*map(self.records, batches)))
        nothing = measured(Records.of_sequences(Texts.of([""]), Texts.of([""])))
        totals = np.zeros(STATISTICS + 2)
        for own, sums, evidence in chain([nothing], run_jobs(jobs, self.options.threads)):
            totals += sums
            for each in own:
                vote.add(each)
            if pool:
                pool.add(evidence)
        found = pool.result() if pool else vote.representative()
        lengths = totals[:1].astype(np.int64)
        if isinstance(found, Abundances):
            vote.sure_bases, is_whole = found.amounts[1], found.is_whole
            label = vote.sure_bases.argmax()
            found = vote.representative(label if is_whole[label] else None)
            found.is_outlier = ~is_whole[[label]]
        if test:
            found.is_outlier = test.refuse(totals[None, 1:], lengths)
        calls = self.of_predictions(Texts.of([sources[0].label or sources[0].path]), lengths, found)
        if checks_mixing:
            vote.note_mixed(calls)
        return calls

    def _window_jobs(self, source: Source, size: int) -> Iterator[Job[Calls]]:
        def classify(
            records: Records, gaps: bases.Gaps, rows: Ints, starts: Ints, ends: Ints
        ) -> Calls:
            calls = self.of_records(records.fragments(rows, starts, ends))
            calls.spans = gaps.spans(rows, starts, ends)
            return calls

        step = self.options.step or size
        at_once = max(1, min(_WINDOW_BASES // size, BATCH_CELLS // max(32, self.width)))
        for batch in read(source):
            records = self.records(batch)
            gaps = bases.Gaps.of(records.letters)
            records.sequences = bases.ungapped(records.letters)
            for spans in windows(records.lengths, size, step, at_once):
                # The job that ends a batch stands for all of it, so it is gone before the next.
                is_last = (
                    spans[0][-1] == len(records) - 1 and spans[2][-1] + step > records.lengths[-1]
                )
                yield partial(classify, records, gaps, *spans), batch.held_bytes if is_last else 0
            del batch, records
