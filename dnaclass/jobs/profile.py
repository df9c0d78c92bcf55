"""What each sample consists of."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial
from itertools import groupby, pairwise, starmap
from typing import Any

import numpy as np

from dnaclass.errors import UsageError
from dnaclass.io.batch import Batch
from dnaclass.io.folders import each_file
from dnaclass.io.interchange import kraken_report
from dnaclass.io.outputs import file_stem
from dnaclass.io.pairs import pair_ids, paired_sources
from dnaclass.io.records import total_lengths
from dnaclass.io.rows import Column, Values
from dnaclass.io.sources import named_sequences
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts
from dnaclass.jobs.calls import LOW_CONFIDENCE, TOO_SHORT
from dnaclass.jobs.classify import Classification, Job, run_jobs
from dnaclass.learning.features import Columns
from dnaclass.learning.predictor import Abundances, Pool, Profiler
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import Floats, Ints, Rows
from dnaclass.settings import CHOICES, ClassifyOptions, require
from dnaclass.taxonomy.tree import NO_TAXON

_COVERAGE = ["depth", "breadth", "identity", "abundance"]
_SHARE_DIGITS = 9  # so that thousands of them still sum to 1
_MOST_WIDE_CELLS = 100_000_000
_FIRST_MATE = re.compile(r"[._-]R?1(_001)?$")

log = logging.getLogger("dnaclass")


@dataclass(kw_only=True)
class ProfileOptions:
    """How samples are profiled. The fields are the command line's options."""

    counts: Any = None  # the table's Source; in the API, any input
    method: str | None = None
    rank: int | str | None = None
    paired: bool = False
    wide: bool = False
    value: str = "share"
    min_confidence: float | None = None
    min_length: int = 0
    keep_outliers: bool = False
    threads: int | None = None

    def classifying(self) -> ClassifyOptions:
        require(self.value in CHOICES["value"], f"--value takes {'|'.join(CHOICES['value'])}")
        require(self.wide or self.value == "share", "--value needs --wide")
        require(not (self.counts and self.paired), "--counts cannot go with --paired")
        names = {field.name for field in fields(self)} - {"counts", "wide", "value"}
        return ClassifyOptions(**{name: getattr(self, name) for name in names})


@dataclass
class Profile:
    """One sample's taxa, the largest share first and unclassified last."""

    sample: str
    taxa: Ints
    records: Ints
    bases: Ints
    shares: Floats  # NaN in a sample with no records
    coverage: Floats  # (taxa, 4), in the order of _COVERAGE; NaN where there is none


class Profiling:
    def __init__(
        self, model: FittedModel, options: ProfileOptions, sources: Sequence[Source]
    ) -> None:
        self.model, self.options = model, options
        self._classification = Classification(model, options.classifying())
        self.names = self._classification.names
        self._depth = model.taxonomy.depth_of(options.rank) if options.rank else None
        self._inputs = _inputs_by_sample(list(each_file(sources)), options.paired)
        is_genomes = isinstance(self._classification.predictor, Profiler)
        self._has_coverage = is_genomes and not options.counts
        require(
            self._has_coverage or options.value != "abundance",
            "--value abundance needs a model of genomes, and no --counts",
        )
        self._rows_count = type(model.space) is Columns or any(s.sequence_column for s in sources)
        counted = self._counted(sources) if options.counts else None
        self.samples, sums = counted or (list(self._inputs), self._measured())
        self.profiles = map(self._profile, self.samples, sums)  # samples are read on demand
        if options.wide and "class" in self.samples:
            raise UsageError("--wide has a column `class` already. Name that sample: NAME=PATH.")

    def _counted(self, asvs: Sequence[Source]) -> tuple[list[str], Iterable[Floats]]:
        """The table's samples, and the amounts of each. An ASV is classified once for all."""
        from dnaclass.io.counts import Counts

        counts, ids, found = Counts(self.options.counts), [], []
        asvs = asvs or [named_sequences(bases := counts.sequences(), bases)]
        for calls in self._classification.stream(asvs, lambda calls: calls):
            ids += calls.ids.strings()
            found.append([calls.classes, np.maximum(calls.lengths, 0)])
        (samples, matrix), both = counts.by_sample(ids), np.hstack(found)
        rows = starmap(slice, pairwise(matrix.indptr))
        return samples, (self._amounts(matrix.data[r], *both[:, matrix.indices[r]]) for r in rows)

    def _measured(self) -> Iterator[Floats]:
        """All samples pass through one stream, so that small ones still fill the threads."""
        job, predictor = self._classification, self._classification.predictor
        # --keep-outliers asks for a forced choice, which leaves nothing to estimate.
        is_estimated = self._has_coverage and not self.options.keep_outliers
        pools: dict[str, Pool[Abundances]] = {}

        def jobs() -> Iterator[Job[tuple[str, Floats, Any]]]:
            for sample, inputs in self._inputs.items():
                if is_estimated:
                    pools[sample] = predictor.sample()  # type: ignore[attr-defined]
                yield partial(lambda name: (name, np.zeros(1), None), sample), 0
                for mates in inputs:
                    yield from job.jobs_on(mates, partial(self._measure, sample, pools.get(sample)))

        for sample, parts in groupby(run_jobs(jobs(), self.options.threads), lambda part: part[0]):
            amounts = np.zeros((6, len(self.names)))
            for _, own, evidence in parts:
                amounts += own
                if evidence is not None:
                    pools[sample].add(evidence)
            if is_estimated:
                self._move(amounts, found := pools.pop(sample).result())
                for label, remark in found.remarks:
                    say = log.info if found.amounts.any() else log.warning
                    say(f"In {sample}, {self.model.taxonomy.own_name(label)} matches {remark}.")
            yield amounts

    def _measure(
        self, sample: str, pool: Pool[Abundances] | None, *batches: Batch
    ) -> tuple[str, Floats, Any]:
        """The records and bases by taxon. Those that go to the pool are unclassified so far."""
        job, options, copies = self._classification, self.options, batches[0].copies()
        if (table := batches[0].table) and not self._rows_count and table.layout.holds_counts:
            raise UsageError(
                f"{table.source} looks like a table of counts: give it with --counts. To count "
                "each row once, name its --sequence-column."
            )
        if pool is None:
            calls = job.of_batches(*batches)
            taxa, lengths, evidence = calls.classes, np.maximum(calls.lengths, 0), None
        else:
            mates = [job.records(batch) for batch in batches]
            taxa, lengths = np.full(len(copies), len(self.names) - 1), total_lengths(mates)
            rows: Rows = slice(None)
            if len(mates) > 1:
                pair_ids(mates[0].ids, mates[1].ids, batches)  # refuses mates out of step
            if options.min_length or options.min_confidence:
                rows = ~np.isin(job.of_records(*mates).notes, (TOO_SHORT, LOW_CONFIDENCE))
            evidence = pool.measure([mate[rows] for mate in mates], copies[rows])
        return sample, self._amounts(copies, taxa, lengths), evidence

    def _amounts(self, copies: Ints, taxa: Ints, lengths: Ints) -> Floats:
        """By taxon: records, bases, estimated records, and three empty rows for the coverage."""
        sums = [np.bincount(taxa, each, len(self.names)) for each in (copies, copies * lengths)]
        return np.vstack([*sums, sums[0], np.zeros((3, len(self.names)))])

    def _move(self, amounts: Floats, found: Abundances) -> None:
        """From unclassified to each class's taxon, or to the one that it shares with its twins."""
        lineages = self.model.taxonomy.ancestors[:, : self._depth]
        is_shared = lineages != NO_TAXON
        np.logical_and.at(is_shared, found.twins, lineages == lineages[found.twins])
        is_shared = np.where(is_shared.any(axis=1, keepdims=True), is_shared, lineages != NO_TAXON)
        homes = lineages[np.arange(len(lineages)), -1 - is_shared[:, ::-1].argmax(axis=1)]
        # Depths add up, and weigh the breadths and identities.
        depth, breadth, identity = np.nan_to_num(found.coverage)
        moved = np.vstack([found.amounts, depth, depth * breadth, depth * identity])
        np.add.at(amounts.T, homes, moved.T)
        amounts[:3, -1] -= found.amounts.sum(axis=1)

    def _profile(self, sample: str, amounts: Floats) -> Profile:
        # Running totals are rounded, so that the whole numbers still add up.
        records, bases = np.diff(amounts[:2].cumsum(axis=1).round(), prepend=0).astype(np.int64)
        found, estimates = np.flatnonzero(records[:-1]), amounts[2].clip(0).round(6)
        taxa = np.r_[found[np.argsort(-estimates[found], kind="stable")], len(records) - 1]
        shares = estimates[taxa] / (estimates[taxa].sum() or np.nan)
        depth = np.where(amounts[3] > 0, amounts[3], np.nan)[taxa]
        depth[-1] = np.nan
        coverage = np.column_stack(
            [depth, *amounts[4:, taxa] / depth, depth / (np.nansum(depth) or 1)]
        )
        return Profile(sample, taxa, records[taxa], bases[taxa], shares, coverage)

    def columns(self) -> list[Column]:
        classes = Column.choice("class", self.names)
        if self.options.wide:
            digits = 15 if self.options.value == "records" else _SHARE_DIGITS
            return [classes, Column.reals(self.samples, digits)]
        counts = map(Column.integer, ["records", "bases"])
        shares = Column.reals(["share"], _SHARE_DIGITS)
        coverage = [Column.reals(_COVERAGE, 6)] * self._has_coverage
        return [Column.text("sample"), classes, *counts, shares, *coverage]

    def values(self, profiles: Iterable[Profile]) -> Iterator[Values]:
        """In the order of `columns`."""
        if self.options.wide:
            yield shares_by_sample(list(profiles), self.options.value)
            return
        for each in profiles:
            sample = Texts.of([each.sample])[np.zeros(len(each.taxa), np.int64)]
            coverage = [each.coverage] * self._has_coverage
            yield [sample, each.taxa, each.records, each.bases, each.shares, *coverage]

    def kraken_report(self, profile: Profile) -> bytes:
        counts = dict(zip(profile.taxa[:-1].tolist(), profile.records.tolist(), strict=False))
        model, unclassified = self.model, int(profile.records[-1])
        return kraken_report(self.names[:-1], model.taxids, model.ranks, counts, unclassified)


def shares_by_sample(profiles: Sequence[Profile], value: str = "share") -> tuple[Ints, Floats]:
    """The taxa of any sample, the largest first and unclassified last, and (taxa, samples)."""
    taxa = np.unique(np.concatenate([profile.taxa for profile in profiles]))
    if len(taxa) * len(profiles) > _MOST_WIDE_CELLS:
        raise UsageError(
            f"{len(taxa):,} classes by {len(profiles):,} samples pass the limit of "
            f"{_MOST_WIDE_CELLS:,} for --wide and --plot. Use a higher --rank."
        )
    shares = np.zeros((len(taxa), len(profiles)))
    for column, each in zip(shares.T, profiles, strict=True):
        own: Any = {
            "share": each.shares,
            "records": each.records,
            "abundance": np.nan_to_num(each.coverage[:, -1]),
            "bases": each.bases / (each.bases.sum() or np.nan),
        }[value]
        column[np.searchsorted(taxa, each.taxa)] = own
        if np.isnan(own[-1]):
            column[:] = np.nan
    order = np.r_[np.argsort(-np.nansum(shares[:-1], axis=1), kind="stable"), len(taxa) - 1]
    return taxa[order], shares[order]


def _inputs_by_sample(sources: Sequence[Source], paired: bool) -> dict[str, list[Any]]:
    """Inputs that the user gives one name are one sample. Files of one name go by their paths."""
    units = [mates for _, mates in paired_sources(sources)] if paired else [[s] for s in sources]
    names = [mates[0].label or _short_name(mates) for mates in units]
    uses = Counter(names)
    samples: dict[str, list[Any]] = {}
    for name, mates in zip(names, units, strict=True):
        sample = name if mates[0].label or uses[name] == 1 else mates[0].path
        samples.setdefault(sample, []).append(mates)
    return samples


def _short_name(mates: Sequence[Source]) -> str:
    """`gut` for `reads/gut.fq.gz`, and for the pair that begins with `gut_R1.fq.gz`."""
    path = mates[0].path
    if path == "-" or path.startswith("/dev/"):
        return "stdin" if path == "-" else path
    name = file_stem(path)
    return (_FIRST_MATE.sub("", name) if len(mates) > 1 else name) or path
