"""What is gathered from a run's calls beside its rows: records, counts, answers, warnings."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import Any

import numpy as np

from dnaclass.errors import UsageError, clipped, counted, some
from dnaclass.io.folders import each_file
from dnaclass.io.outputs import refuse_overlap
from dnaclass.io.split import RecordWriter
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts
from dnaclass.jobs.calls import Calls
from dnaclass.jobs.classify import Classification, Done
from dnaclass.learning.classifier import Classifier
from dnaclass.runtime.arrays import Flags, Ints, row_slices
from dnaclass.runtime.lazy import bundle
from dnaclass.settings import UNCLASSIFIED, require

log = logging.getLogger("dnaclass")


@bundle
class Sink:
    """`prepare` may run on any thread; `add` takes its results in the order of the input."""

    add: Callable[[Any], object]
    finish: Callable[[], object] = lambda: None
    prepare: Callable[[Calls], Any] = lambda calls: calls


def poured(
    job: Classification,
    sources: Sequence[Source],
    sinks: Sequence[Sink],
    finish: Callable[[Calls], Done],
) -> Iterator[Done]:
    """Like `job.stream`, feeding the sinks on the way and finishing them at the end."""

    def prepare(calls: Calls) -> tuple[Done, list[Any]]:
        return finish(calls), [sink.prepare(calls) for sink in sinks]

    for done, prepared in job.stream(sources, prepare):
        yield done
        for index, sink in enumerate(sinks):
            sink.add(prepared[index])
        del done, prepared  # a chromosome must be free to go before the next is read
    for sink in sinks:
        sink.finish()


def filter_records(
    job: Classification, sources: Sequence[Source], keep: Any, drop: Any, output: Any
) -> dict[str, int]:
    """Each of the last three is one value or several."""
    keep, drop, output = (
        [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]
        for given in (keep, drop, output or "-")
    )
    options, counts = job.options, np.zeros(2, np.int64)
    require(bool(keep) != bool(drop), "give either --keep CLASS or --drop CLASS")
    require(not (options.window or options.per_file), "filter takes whole records, one by one")
    require(all(source.batches is None for source in sources), "filter needs records in files")
    require(
        len(output) in (1 + (options.paired and len(sources) > 1), 1 + options.paired),
        "give -o twice for --paired R1 R2, and once for single reads",
    )
    refuse_overlap(output, [source.path for source in each_file(sources)])
    is_named = np.any([_under(name, job.names) for name in keep or drop], axis=0)

    def rendered(calls: Calls) -> tuple[Ints, list[Any]]:
        is_hit = is_named[calls.classes]
        if drop and options.min_confidence is None:
            is_hit |= _could_be(is_named[: len(job.model.classes)], calls)
        rows = is_hit if keep else ~is_hit
        mates = [calls.batches] if len(writers) == 1 else [[each] for each in calls.batches]
        parts = [writer.render(own, rows) for writer, own in zip(writers, mates, strict=True)]
        return np.bincount(rows, minlength=2), parts

    with ExitStack() as stack:
        writers = [RecordWriter(path, stack) for path in output]
        for found, parts in poured(job, sources, weaker_bins(job), rendered):
            counts += found
            for writer, part in zip(writers, parts, strict=True):
                writer.write(*part)
    return {"kept": int(counts[1]), "dropped": int(counts[0])}


def _under(name: str, taxa: Sequence[str]) -> Flags:
    """The taxon that has this name or lineage, and those below it."""
    wanted = f";{';'.join(map(str.strip, name.strip('; ').split(';')))};"
    cuts = [f";{taxon};".partition(wanted) for taxon in taxa]
    lineages = sorted({above + own for above, own, _ in cuts if own})
    if not lineages:
        from difflib import get_close_matches

        known = {part.casefold(): part for taxon in taxa for part in taxon.split(";") if part}
        near = get_close_matches(wanted.split(";")[-2].casefold(), known, 5, 0)
        raise UsageError(f"the model has no class {name}. Nearest: {some(map(known.get, near))}.")
    if wanted not in lineages and len(lineages) > 1:
        shown = " or ".join(each.strip(";") for each in lineages[:5])
        raise UsageError(f"several taxa are called {name}. Give the lineage, such as {shown}.")
    meant = wanted if wanted in lineages else lineages[0]
    return np.array([above + own == meant for above, own, _ in cuts])


def _could_be(classes: Flags, calls: Calls) -> Flags:
    """No class fits better than one of these. A host's read that is left in may get published."""
    found = calls.predictions
    fits = classes[found.nearest]
    tied = np.flatnonzero(found.tied & ~fits)
    for part in row_slices(len(tied), len(classes)):
        shares = found.probabilities(tied[part])
        fits[tied[part]] = np.isclose(shares.max(1, where=classes, initial=0), shares.max(1))
    fits &= found.nearest >= 0
    return fits if found.is_outlier is None else fits & ~found.is_outlier


class ClassCounts:
    """The records and bases in each class, as --summary writes them."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.names = [*classes, UNCLASSIFIED]
        self.records = np.zeros(len(self.names), np.int64)
        self.bases = np.zeros(len(self.names), np.int64)

    def add(self, calls: Calls) -> None:
        classes = calls.classes
        np.add.at(self.records, classes, calls.copies)
        np.add.at(self.bases, classes, np.maximum(calls.lengths, 0) * calls.copies)

    def as_json(self) -> dict[str, Any]:
        counts = zip(self.names, self.records.tolist(), self.bases.tolist(), strict=True)
        return {
            "records": int(self.records.sum()),
            "bases": int(self.bases.sum()),
            "classes": {name: {"records": n, "bases": size} for name, n, size in counts},
        }


def weaker_bins(job: Classification) -> list[Sink]:
    """A sink, if the method has bins of lengths, that says how many rows fell to a weaker one."""
    classifier, measures, options = job.predictor, job.model.validation.by_length, job.options
    if not isinstance(classifier, Classifier) or len(classifier.bins) == 1:
        return []
    counts = np.zeros(len(classifier.bins), np.int64)
    is_measured = len(measures) == len(counts) and job.method == job.model.primary

    def count(calls: Calls) -> Ints:
        bins = classifier.bins_of(calls.lengths)
        if options.per_file or options.paired:
            bins[:] = (len(counts) - 1) * options.per_file
        return np.bincount(bins, minlength=len(counts))

    def finish() -> None:
        for index in np.flatnonzero(counts).tolist():
            rows = f"{counts[index]:,} of {counted(counts.sum(), 'row')}"
            fell = f"{rows} fell to the rule for {classifier.lengths_of(index)}"
            if not is_measured and index != classifier.usual:
                log.warning(f"{fell}, not that for {classifier.lengths_of(classifier.usual)}.")
            elif (
                is_measured
                and (own := measures[index]).accuracy < measures[classifier.usual].accuracy
            ):
                usual, (low, high) = measures[classifier.usual], own.interval
                log.log(
                    logging.WARNING if high < usual.interval[0] else logging.INFO,
                    f"{fell}. Held out, it was right on {own.accuracy:.1%} "
                    f"({low:.1%} to {high:.1%}), against {usual.accuracy:.1%} at "
                    f"{classifier.lengths_of(classifier.usual)}.",
                )

    return [Sink(counts.__iadd__, finish, count)]


_MOST_RECORDS = 250  # the contest has 202
_MOST_CLASSES = 12
_MOST_LETTERS = 1_500  # of all the IDs, which must be quicker to read as lists than as rows
_NUMBERED = re.compile(r"([A-Z])\d+")


class AnswerLists:
    """One method's answers. Once they are too many to list, `add` does nothing."""

    def __init__(self, names: Sequence[str]) -> None:
        """`names` ends with unclassified, which a negative class means too."""
        self._names = names
        self._answers: list[tuple[str, int]] = []
        self._records = self._letters = 0

    @property
    def _is_small(self) -> bool:
        return self._records <= _MOST_RECORDS and self._letters <= _MOST_LETTERS

    def add(self, ids: Texts, classes: Ints) -> None:
        if self._is_small:
            self._records += len(ids)
            self._letters += int(ids.sizes.sum())
        if self._is_small:
            labels = (len(self._names) - 1 if label < 0 else label for label in classes.tolist())
            self._answers += zip(ids.strings(), labels, strict=True)

    def groups(self) -> list[tuple[str, dict[str, list[str]]]]:
        """Each series of IDs, such as `A21-A40`, with each class's numbers. Else one, untitled."""
        if not self._is_small or not 0 < len({c for _, c in self._answers}) <= _MOST_CLASSES:
            return []
        series = [list(run) for _, run in groupby(self._answers, lambda answer: answer[0][:1])]
        is_numbered = all(_NUMBERED.fullmatch(id) for id, _ in self._answers)
        if not is_numbered or len(series) > 2 or min(map(len, series)) < 10:
            return [("", self._lists(self._answers, 0))]
        return [(f"{run[0][0]}-{run[-1][0]}", self._lists(run, 1)) for run in series]

    def _lists(self, answers: list[tuple[str, int]], skipped: int) -> dict[str, list[str]]:
        return {
            self._names[label]: [id[skipped:] for id, each in answers if each == label]
            for label in sorted({label for _, label in answers})
        }

    def paragraphs(self, method: str) -> list[str]:
        """For each series, a title and then an indented line for each class."""
        return [
            "\n  ".join(
                [
                    f"By {method}{series and f', of {series}'}:",
                    *(f"{clipped(name)}: {', '.join(ids)}" for name, ids in lists.items()),
                ]
            )
            for series, lists in self.groups()
        ]
