"""What each sample consists of."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import groupby

import numpy as np

from dnaclass.errors import UsageError
from dnaclass.formats.extensions import file_stem
from dnaclass.formats.folders import each_file
from dnaclass.formats.kraken import kraken_report
from dnaclass.formats.pairs import paired_sources
from dnaclass.formats.rows import Column, Values
from dnaclass.formats.stream import Source
from dnaclass.formats.texts import Texts
from dnaclass.jobs.classify import Classification
from dnaclass.jobs.shares import Evidence, ShareEstimator
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.settings import ClassifyOptions

_SHARE_DIGITS = 9  # so that thousands of them still sum to 1
_MOST_WIDE_CELLS = 100_000_000
_FIRST_MATE = re.compile(r"[._-]R?1(_001)?$")


@dataclass(kw_only=True)
class ProfileOptions:
    """How samples are profiled. The fields are the command line's options."""

    method: str | None = None
    rank: int | str | None = None
    paired: bool = False
    wide: bool = False
    min_confidence: float | None = None
    min_length: int = 0
    keep_outliers: bool = False
    threads: int | None = None

    def classifying(self) -> ClassifyOptions:
        names = (field.name for field in fields(self) if field.name != "wide")
        return ClassifyOptions(**{name: getattr(self, name) for name in names})


@dataclass
class Profile:
    """One sample's taxa, the largest share first and unclassified last."""

    sample: str
    taxa: Ints
    records: Ints
    bases: Ints
    shares: Floats  # NaN in a sample with no records


class Profiling:
    def __init__(
        self, model: FittedModel, options: ProfileOptions, sources: Sequence[Source]
    ) -> None:
        self.model, self.options = model, options
        self._classification = Classification(model, options.classifying())
        self.names = self._classification.names
        self._depth = model.taxonomy.depth_of(options.rank) if options.rank else None
        self._estimator = ShareEstimator(model, self._depth)
        self._inputs = _inputs_by_sample(list(each_file(sources)), options.paired)
        self.samples = list(self._inputs)
        if options.wide and "class" in self.samples:
            raise UsageError("--wide has a column `class` already. Name that sample: NAME=PATH.")

    def profiles(self, keeps_higher_ranks: bool = False) -> Iterator[Profile]:
        """All samples pass through one stream, so that small ones still fill the threads."""
        owners = [sample for sample, inputs in self._inputs.items() for _ in inputs]
        sources = [source for inputs in self._inputs.values() for source in inputs]
        stream = self._classification.stream(
            sources, lambda calls: (owners[calls.source], self._estimator.evidence(calls))
        )
        by_sample = groupby(stream, lambda pair: pair[0])
        owner, parts = next(by_sample, (None, iter(())))
        for sample in self.samples:
            total = self._estimator.no_evidence()
            if sample == owner:  # an empty sample has no part in the stream
                for _, part in parts:
                    total.add(part)
                owner, parts = next(by_sample, (None, iter(())))
            yield self._profile(sample, total, keeps_higher_ranks)

    def _profile(self, sample: str, evidence: Evidence, keeps_higher_ranks: bool) -> Profile:
        amounts = np.array([evidence.records, evidence.bases, self._estimator.records(evidence)])
        if self._depth and not keeps_higher_ranks:
            higher = np.flatnonzero(self.model.taxonomy.depths < self._depth - 1)
            amounts[:, -1] += amounts[:, higher].sum(axis=1)
            amounts[:, higher] = 0
        records, bases, estimates = amounts
        found = np.flatnonzero(records[:-1] + estimates[:-1])
        taxa = np.r_[found[np.argsort(-estimates[found], kind="stable")], len(records) - 1]
        shares = estimates[taxa] / (records.sum() or np.nan)
        counts = (column[taxa].astype(np.int64) for column in (records, bases))
        return Profile(sample, taxa, next(counts), next(counts), shares)

    def columns(self) -> list[Column]:
        classes = Column.choice("class", self.names)
        if self.options.wide:
            return [classes, Column.reals(self.samples, _SHARE_DIGITS)]
        counts = map(Column.integer, ["records", "bases"])
        return [Column.text("sample"), classes, *counts, Column.reals(["share"], _SHARE_DIGITS)]

    def values(self, profiles: Sequence[Profile]) -> Iterator[Values]:
        """In the order of `columns`."""
        if self.options.wide:
            yield shares_by_sample(profiles)
            return
        for each in profiles:
            sample = Texts.of([each.sample])[np.zeros(len(each.taxa), np.int64)]
            yield [sample, each.taxa, each.records, each.bases, each.shares]

    def kraken_report(self, profile: Profile) -> bytes:
        counts = dict(zip(profile.taxa[:-1].tolist(), profile.records.tolist(), strict=False))
        return kraken_report(self.names[:-1], self.model.ranks, counts, int(profile.records[-1]))


def shares_by_sample(profiles: Sequence[Profile], of_bases: bool = False) -> tuple[Ints, Floats]:
    """The taxa of any sample, the largest first and unclassified last, and (taxa, samples)."""
    taxa = np.unique(np.concatenate([profile.taxa for profile in profiles]))
    if len(taxa) * len(profiles) > _MOST_WIDE_CELLS:
        raise UsageError(
            f"{len(taxa):,} classes by {len(profiles):,} samples pass the limit of "
            f"{_MOST_WIDE_CELLS:,} for --wide and --plot. Use a higher --rank."
        )
    shares = np.zeros((len(taxa), len(profiles)))
    for column, each in zip(shares.T, profiles, strict=True):
        own = each.bases / (each.bases.sum() or np.nan) if of_bases else each.shares
        column[np.searchsorted(taxa, each.taxa)] = own
        if np.isnan(own[-1]):
            column[:] = np.nan
    order = np.r_[np.argsort(-np.nansum(shares[:-1], axis=1), kind="stable"), len(taxa) - 1]
    return taxa[order], shares[order]


def _inputs_by_sample(sources: Sequence[Source], paired: bool) -> dict[str, list[Source]]:
    """Inputs that the user gives one name are one sample. Files of one name go by their paths."""
    units = [mates for _, mates in paired_sources(sources)] if paired else [[s] for s in sources]
    names = [mates[0].label or _short_name(mates) for mates in units]
    uses = Counter(names)
    samples: dict[str, list[Source]] = {}
    for name, mates in zip(names, units, strict=True):
        sample = name if mates[0].label or uses[name] == 1 else mates[0].path
        samples.setdefault(sample, []).extend(mates)
    return samples


def _short_name(mates: Sequence[Source]) -> str:
    """`gut` for `reads/gut.fq.gz`, and for the pair that begins with `gut_R1.fq.gz`."""
    path = mates[0].path
    if path == "-" or path.startswith("/dev/"):
        return "stdin" if path == "-" else path
    name = file_stem(path)
    return (_FIRST_MATE.sub("", name) if len(mates) > 1 else name) or path
