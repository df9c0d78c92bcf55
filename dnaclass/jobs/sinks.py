"""Sinks take a run's calls, batch by batch, and then finish."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dnaclass.errors import counted
from dnaclass.formats.stream import Source
from dnaclass.jobs.calls import Calls
from dnaclass.jobs.classify import Classification
from dnaclass.jobs.work import Done
from dnaclass.runtime.arrays import Ints
from dnaclass.runtime.bundles import bundle
from dnaclass.settings import UNCLASSIFIED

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


def weaker_bands(job: Classification) -> list[Sink]:
    """A sink, if the method has bands, that says how many rows fell to a less accurate one."""
    classifier, measures = job.classifier, job.model.validation.bands
    if len(classifier.bands) == 1:
        return []
    counts = np.zeros(len(classifier.bands), np.int64)
    is_measured = len(measures) == len(counts) and classifier is job.model.classifier(None)

    def count(calls: Calls) -> Ints:
        return np.bincount(job.bands_of(calls.lengths), minlength=len(counts))

    def finish() -> None:
        for band in np.flatnonzero(counts).tolist():
            rows = f"{counts[band]:,} of {counted(counts.sum(), 'row')}"
            fell = f"{rows} fell to the rule for {classifier.lengths_of(band)}"
            if not is_measured and band != classifier.usual:
                log.warning(f"{fell}, not that for {classifier.lengths_of(classifier.usual)}.")
            elif (
                is_measured
                and (own := measures[band]).accuracy < measures[classifier.usual].accuracy
            ):
                usual, (low, high) = measures[classifier.usual], own.interval
                log.log(
                    logging.WARNING if high < usual.interval[0] else logging.INFO,
                    f"{fell}. Held out, it was right on {own.accuracy:.1%} "
                    f"({low:.1%} to {high:.1%}), against {usual.accuracy:.1%} at "
                    f"{classifier.lengths_of(classifier.usual)}.",
                )

    return [Sink(counts.__iadd__, finish, count)]
