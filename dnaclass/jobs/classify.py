"""Classify records, pairs, whole files or windows, as a stream of batches of calls."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.families.interface import FOREIGN, UNTESTED, Verdicts
from dnaclass.features.columns import read_records
from dnaclass.features.records import Records, windows
from dnaclass.features.typicality import STATISTICS
from dnaclass.formats import bases
from dnaclass.formats.batch import Batch, SequenceBatch
from dnaclass.formats.folders import each_file
from dnaclass.formats.pairs import pair_ids, paired_sources, read_mates
from dnaclass.formats.reader import read
from dnaclass.formats.stream import Source
from dnaclass.formats.texts import Texts
from dnaclass.jobs.calls import NO_NOTE, Calls, steps_for
from dnaclass.jobs.pooling import Poll
from dnaclass.jobs.work import Done, Job, batch_jobs, run_jobs
from dnaclass.model.classifier import Band, Wanted, read_costs
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import BATCH_CELLS, Floats, Ints
from dnaclass.settings import UNCLASSIFIED, ClassifyOptions

LINEAGE_CONFIDENCE = 0.8
_WINDOW_BASES = 4 << 20


class Classification:
    """One method of one model, applied with some options."""

    def __init__(self, model: FittedModel, options: ClassifyOptions) -> None:
        self.model, self.options = model, options
        self.classifier, taxonomy = model.classifier(options.method), model.taxonomy
        self.names = [*taxonomy.names, UNCLASSIFIED]
        self._outlier_test = None if options.keep_outliers else model.outlier_test
        calibration = self.classifier.calibration
        must_sum_ranks = bool(model.ranks) and not calibration.gives_ranks
        self.wanted = Wanted(
            options.scores and not model.ranks, options.probabilities or must_sum_ranks
        )
        per_class = self.wanted.scores + self.wanted.probabilities
        self.width = self.classifier.width + 3 * len(model.classes) * per_class
        least = options.min_confidence
        if least is None:
            least = LINEAGE_CONFIDENCE if model.ranks else calibration.min_confidence
        depth = taxonomy.depth_of(options.rank) if options.rank else len(model.ranks)
        self._steps = steps_for(taxonomy, depth, least, options.min_length, options.keep_outliers)

    def bands_of(self, lengths: Ints) -> Ints:
        """The band that scored each row."""
        if self.options.per_file or self.options.paired:
            return np.full(len(lengths), (len(self.classifier.bands) - 1) * self.options.per_file)
        return self.classifier.bands_of(lengths)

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
        if self.options.paired:
            return self._mate_jobs(sources, self._of_pairs)
        if self.options.window:
            return self._window_jobs(sources[0], self.options.window)
        return batch_jobs(read(sources[0]), self.width, self._of_batch)

    def id_column(self, batch: Batch) -> str | None:
        """The one asked for, else the one from training if this table has it too."""
        trained = self.model.provenance.options.get("id_column")
        has_it = batch.table is not None and trained in batch.table.layout.names
        return self.options.id_column or (trained if has_it else None)

    def records(self, batch: Batch) -> Records:
        return read_records(batch, self.model.space, self.id_column(batch))

    def _of_batch(self, batch: Batch) -> Calls:
        calls = self.of_records(self.records(batch))
        calls.batches = [batch]
        return calls

    def of_records(self, records: Records) -> Calls:
        verdicts = self.classifier.judge(records, self.wanted)
        if records.sequences is not None and self._outlier_test:
            statistics = self._outlier_test.chains.statistics(records.letters, verdicts.nearest)
            self._test(verdicts, statistics, records.lengths)
        return self.of_verdicts(records.ids, records.lengths, verdicts)

    def of_verdicts(self, ids: Texts, lengths: Ints, verdicts: Verdicts) -> Calls:
        notes, last = np.full(len(ids), NO_NOTE), len(self.names) - 1
        calls = Calls(ids, lengths, verdicts, verdicts.nearest, verdicts.confidence, notes, last)
        for step in self._steps:
            step(calls)
        return calls

    def _test(self, verdicts: Verdicts, statistics: Floats, lengths: Ints) -> None:
        assert self._outlier_test
        known = UNTESTED if verdicts.membership is None else verdicts.membership
        is_foreign = self._outlier_test.limits.refuse(statistics, lengths) & (known == UNTESTED)
        verdicts.membership = np.where(is_foreign, FOREIGN, known)

    def _summed_statistics(self, records: Records, nearest: Ints) -> Floats:
        """The outlier statistics times a weight, then that weight: these add up over records."""
        if not self._outlier_test:
            return np.zeros((len(records), STATISTICS + 1))
        statistics = self._outlier_test.chains.statistics(records.letters, nearest)
        weights = (records.lengths * ~np.isnan(statistics[:, 0]))[:, None]
        return np.hstack([np.nan_to_num(statistics) * weights, weights])

    def _test_sums(self, verdicts: Verdicts, sums: Floats, lengths: Ints) -> None:
        weights = np.where(sums[:, -1:] > 0, sums[:, -1:], np.nan)
        self._test(verdicts, sums[:, :-1] / weights, lengths)

    def _sequence_records(self, batch: Batch) -> Records:
        if not isinstance(batch, SequenceBatch):
            raise DnaclassError(
                f"{batch.source} is a table, but --paired, --per-file and --window need sequences."
            )
        return self.records(batch)

    def _on_one_strand(self, batches: Sequence[Batch], band: Band) -> list[Records]:
        """A second mate was read from the other strand."""
        first, *rest = map(self._sequence_records, batches)
        return [
            first,
            *(each.turned() if band.scorer.strand == "forward" else each for each in rest),
        ]

    def _mate_jobs(
        self, sources: Sequence[Source], work: Callable[..., Done]
    ) -> Iterator[Job[Done]]:
        for one, two in read_mates(sources, max(1, BATCH_CELLS // self.width)):
            yield partial(work, one, two), one.held_bytes

    def _of_pairs(self, *mates: Batch) -> Calls:
        band = self.classifier.bands[0]
        one, two = self._on_one_strand(mates, band)
        ids, lengths = pair_ids(one.ids, two.ids, mates), one.lengths + two.lengths
        verdicts = read_costs(band, band.scorer.pair_costs(one, two), lengths, self.wanted)
        if self._outlier_test:
            first, second = (self._summed_statistics(each, verdicts.nearest) for each in (one, two))
            self._test_sums(verdicts, first + second, lengths)
        calls = self.of_verdicts(ids, lengths, verdicts)
        calls.batches = mates
        return calls

    def _of_file(self, sources: Sequence[Source]) -> Calls:
        band, paired = self.classifier.bands[-1], self.options.paired
        checks_mixing = "auto" in self.model.provenance.options or band.calibration.gives_ranks
        poll = Poll(self.model.taxonomy, keeps_surest=not band.scorer.can_tally)

        def summed(records: Records) -> tuple[Calls | None, list[Floats]]:
            """The records' own calls, and their length, outlier statistics and tally."""
            calls = self.of_records(records) if checks_mixing or self._outlier_test else None
            nearest = calls.nearest if calls else records.lengths * 0
            parts = [records.lengths, self._summed_statistics(records, nearest)]
            parts += [band.scorer.tally(records)] if band.scorer.can_tally else []
            return calls, [part.sum(axis=0, keepdims=True) for part in parts]

        def work(*batches: Batch) -> list[tuple[Calls | None, list[Floats]]]:
            return [summed(records) for records in self._on_one_strand(batches, band)]

        single = batch_jobs(read(sources[0]), self.width, work)
        found = run_jobs(self._mate_jobs(sources, work) if paired else single, self.options.threads)
        nothing, totals = (
            summed(Records.of_sequences(Texts.of([""]), Texts.of([""]))),
            list[Floats](),
        )
        for own, sums in chain([nothing], chain.from_iterable(found)):
            totals = [*map(np.add, totals, sums)] or sums
            if own:
                poll.add(own)
        lengths, statistics, *tally = totals[0].astype(np.int64), *totals[1:]
        if tally:
            verdicts = read_costs(band, band.scorer.costs_of(tally[0]), lengths, self.wanted)
        else:
            verdicts = poll.representative()
        if self._outlier_test:
            self._test_sums(verdicts, statistics, lengths)
        calls = self.of_verdicts(Texts.of([sources[0].label or sources[0].path]), lengths, verdicts)
        if checks_mixing:
            poll.note_mixed(calls)
        return calls

    def _window_jobs(self, source: Source, size: int) -> Iterator[Job[Calls]]:
        def classify(
            records: Records, gaps: bases.Gaps, rows: Ints, starts: Ints, ends: Ints
        ) -> Calls:
            calls = self.of_records(records.pieces(rows, starts, ends))
            calls.spans = gaps.spans(rows, starts, ends)
            return calls

        step = self.options.step or size
        at_once = max(1, min(_WINDOW_BASES // size, BATCH_CELLS // max(32, self.width)))
        for batch in read(source):
            records = self._sequence_records(batch)
            gaps = bases.Gaps.of(records.letters)
            records.sequences = bases.squeezed(records.letters)
            for spans in windows(records.lengths, size, step, at_once):
                # The job that ends a batch stands for all of it, so it is gone before the next.
                is_last = (
                    spans[0][-1] == len(records) - 1 and spans[2][-1] + step > records.lengths[-1]
                )
                yield partial(classify, records, gaps, *spans), batch.held_bytes if is_last else 0
            del batch, records
