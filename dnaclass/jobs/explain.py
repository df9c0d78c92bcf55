"""Say why each record's nearest class won: feature by feature, or base by base."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io import bases
from dnaclass.io.batch import Batch
from dnaclass.io.reader import read_all
from dnaclass.io.records import Records
from dnaclass.io.rows import Column, Values
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts
from dnaclass.jobs.calls import SCORE_DIGITS
from dnaclass.jobs.classify import Classification, Done, Job, batch_jobs, run_jobs
from dnaclass.learning.classifier import Classifier
from dnaclass.learning.predictor import Attributions
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import BATCH_CELLS, Array, Floats, Ints, places_within
from dnaclass.settings import ClassifyOptions, ExplainOptions
from dnaclass.stats.attribution import Rivals

_CLOSING = ["(constant)", "(others)"]
_BASES_AT_ONCE = BATCH_CELLS // 4


@dataclass
class Explained:
    """Some rows: of features with their values, or of bases with their starts."""

    records: Records
    rows: Ints  # the record of each
    places: Texts | Ints
    values: Floats | None
    contributions: Floats


class Explanation:
    def __init__(self, model: FittedModel, options: ExplainOptions) -> None:
        self.model, self.options = model, options
        chosen = ClassifyOptions(method=options.method, id_column=options.id_column)
        self._classification = Classification(model, chosen)
        self.method, self.predictor = self._classification.method, self._classification.predictor

    def columns(self) -> list[Column]:
        contribution = Column.reals(["contribution"], SCORE_DIGITS)
        if self.options.per_base:
            return [Column.text("id"), Column.integer("start"), Column.integer("end"), contribution]
        value = Column.reals(["value"], SCORE_DIGITS)
        return [Column.text("id"), Column.text("feature"), value, contribution]

    def values(self, found: Explained) -> Values:
        second: Array = found.places + 1 if found.values is None else found.values  # type: ignore[operator, assignment]
        return [found.records.ids[found.rows], found.places, second, found.contributions]

    def stream(
        self, sources: Sequence[Source], finish: Callable[[Explained], Done]
    ) -> Iterator[Done]:
        def by_feature(batch: Batch) -> Done:
            records = self._classification.records(batch)
            return finish(_closed(records, self.predictor.explain(records, self.options.top)))

        width = self.predictor.width + len(self.model.space.names) + 8 * self.options.top
        jobs = batch_jobs(read_all(sources), width, by_feature)
        return run_jobs(
            self._base_jobs(sources, finish) if self.options.per_base else jobs,
            self.options.threads,
        )

    def _base_jobs(
        self, sources: Sequence[Source], finish: Callable[[Explained], Done]
    ) -> Iterator[Job[Done]]:
        """Finding the shares is quick beside writing them, so the threads do only the writing."""
        for batch in read_all(sources):
            every = self._classification.records(batch)
            if every.sequences is None:
                raise DnaclassError(f"{batch.source} is a table, but --per-base needs sequences.")
            gaps = bases.Gaps.of(every.letters)
            every.sequences = bases.ungapped(every.letters)
            shares, firsts = self._by_base(every), np.cumsum(every.lengths) - every.lengths
            for start in range(0, len(shares), _BASES_AT_ONCE):
                numbers = np.arange(start, min(start + _BASES_AT_ONCE, len(shares)))
                rows = np.searchsorted(firsts, numbers, "right") - 1
                offsets = numbers - firsts[rows]
                places = gaps.spans(rows, offsets, offsets)[1]
                found = Explained(every, rows, places, None, shares[numbers])
                yield partial(finish, found), 40 * len(numbers)

    def _by_base(self, records: Records) -> Floats:
        """For the records' letters, back to back."""
        if not isinstance(predictor := self.predictor, Classifier):
            raise DnaclassError(f"{predictor} has no share for each base. Leave out --per-base.")
        shares = np.zeros(records.lengths.sum())
        firsts = np.cumsum(records.lengths) - records.lengths
        for index, rows in predictor.by_bin(records.lengths).items():
            scorer, own = predictor.bins[index].scorer, records[rows]
            places = firsts[rows].repeat(own.lengths) + places_within(own.lengths)
            shares[places] = scorer.by_base(own, Rivals.of(scorer.costs_in_slices(own)))
        return shares


def _closed(records: Records, found: Attributions) -> Explained:
    """With the two rows that make each record's add up to its margin."""
    count, constants = len(records), found.constants
    others = found.margins - constants - np.bincount(found.rows, found.contributions, count)
    for rest in (constants, others):
        rest[np.abs(rest) < 1e-12 * np.abs(found.margins)] = 0  # mere rounding
    sizes = np.bincount(found.rows, minlength=count) + 2
    last = np.cumsum(sizes) - 1
    # Each record's named rows move down by two for every record before it.
    named = np.arange(len(found.rows)) + 2 * found.rows

    def column(of_named: Array, of_constant: object, of_others: object) -> Array:
        out = np.empty(sizes.sum(), of_named.dtype)
        out[named], out[last - 1], out[last] = of_named, of_constant, of_others
        return out

    features, closing = found.features, Texts.of(_CLOSING)
    starts = column(features.starts, *closing.starts + len(features.data))
    ends = column(features.ends, *closing.ends + len(features.data))
    return Explained(
        records,
        np.repeat(np.arange(count), sizes),
        Texts(np.append(features.data, closing.data), starts, ends),
        column(found.values, np.nan, np.nan),
        column(found.contributions, constants, others),
    )
