"""Find the records on which a model's methods disagree, as in the contest case."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, combinations

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io.batch import Batch
from dnaclass.io.contest import bundled_path, natural_sequences
from dnaclass.io.reader import read
from dnaclass.io.records import Records
from dnaclass.io.rows import Column, Values
from dnaclass.io.stream import Source
from dnaclass.jobs.calls import SCORE_DIGITS
from dnaclass.jobs.classify import Classification, Done, batch_jobs, run_jobs
from dnaclass.jobs.summaries import AnswerLists
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.runtime.lazy import bundle
from dnaclass.settings import UNCLASSIFIED, ClassifyOptions, CompareOptions, method_names


@bundle
class Votes:
    records: Records
    nearest: Ints  # (methods, records); a tie is the class after the last, no data is -1
    scores: list[Floats]
    source: int = 0  # the index of the input

    @property
    def disputed(self) -> Flags:
        return (self.nearest != self.nearest[0]).any(axis=0)  # type: ignore[no-any-return]


class Comparison:
    def __init__(self, model: FittedModel, options: CompareOptions) -> None:
        self.model, self.options = model, options
        self.methods = method_names(options.method) or list(model.predictors)
        voting = partial(ClassifyOptions, scores=options.scores, id_column=options.id_column)
        self._voters = [Classification(model, voting(method=method)) for method in self.methods]
        if len(self.methods) < 2 and not options.all:
            raise DnaclassError(
                f"there is only {self.methods[0]}, so nothing to compare it with. Name two "
                "methods with --method, in `train` if the model lacks them, or use `classify`."
            )

    def columns(self, sources: Sequence[Source] = ()) -> list[Column]:
        classes = self.model.classes
        columns = [Column.text("id"), Column.integer("length")]
        columns += [Column.choice(n, [*classes, UNCLASSIFIED]) for n in [*self.methods, "majority"]]
        if self.options.scores:
            for method in self.methods:
                columns.append(Column.reals([f"{method}_{name}" for name in classes], SCORE_DIGITS))
        if self.options.with_filename:
            columns.append(Column.choice("file", [source.path for source in sources]))
        return columns

    def values(self, votes: Votes) -> Values:
        rows = slice(None) if self.options.all else votes.disputed
        nearest = votes.nearest[:, rows]
        scores = [block[rows] for block in votes.scores]
        ids, lengths = votes.records.ids[rows], votes.records.lengths[rows]
        files = [np.full(len(ids), votes.source)] * self.options.with_filename
        return [ids, lengths, *nearest, self._majority(nearest), *scores, *files]

    def _majority(self, nearest: Ints) -> Ints:
        """The class with more votes than any other, else unclassified."""
        unclassified = len(self.model.classes)
        is_vote = (nearest >= 0) & (nearest < unclassified)
        support = (nearest[:, None] == nearest).sum(axis=0) * is_vote
        most = support.max(axis=0)
        winner = np.take_along_axis(nearest, support.argmax(axis=0)[None], axis=0)[0]
        return np.where((support == most).sum(axis=0) == most, winner, unclassified)

    def stream(self, sources: Sequence[Source], finish: Callable[[Votes], Done]) -> Iterator[Done]:
        def vote(index: int, batch: Batch) -> Done:
            records = self._voters[0].records(batch)
            nearest, scores = [], []
            for voter in self._voters:
                predictions = voter.predictor.predict([records])
                nearest.append(
                    np.where(predictions.tied, len(self.model.classes), predictions.nearest)
                )
                if self.options.scores:
                    scores.append(predictions.scores())
            return finish(Votes(records, np.array(nearest), scores, index))

        width = sum(voter.width for voter in self._voters)
        width += len(self._voters) * len(self.model.classes) * self.options.scores
        jobs = (batch_jobs(read(each), width, partial(vote, i)) for i, each in enumerate(sources))
        return run_jobs(chain.from_iterable(jobs), self.options.threads)


class VoteCounts:
    """Each method's class counts and answers, and how often each pair agrees."""

    def __init__(self, comparison: Comparison) -> None:
        self.methods = comparison.methods
        self.names = [*comparison.model.classes, UNCLASSIFIED]
        self.records = self.disputed = 0
        self.counts = np.zeros((len(self.methods), len(self.names)), np.int64)
        self.agreements = dict.fromkeys(combinations(self.methods, 2), 0)
        self.answers = {method: AnswerLists(self.names) for method in self.methods}

    def add(self, votes: Votes) -> None:
        self.records += len(votes.records)
        self.disputed += int(votes.disputed.sum())
        for method, counts, nearest in zip(self.methods, self.counts, votes.nearest, strict=True):
            self.answers[method].add(votes.records.ids, nearest)
            counts += np.bincount(nearest % len(counts), minlength=len(counts))
        for pair, (one, two) in zip(self.agreements, combinations(votes.nearest, 2), strict=True):
            self.agreements[pair] += int(np.count_nonzero(one == two))


log = logging.getLogger("dnaclass")


def training_source() -> Source:
    return Source(bundled_path("training.fasta"))


def query_sources(model: FittedModel) -> list[Source]:
    """A21-A40 and N1-N182: the latter by their composition, unless the model needs more."""
    artificial = Source(bundled_path("artificial.fasta"))
    if model.needs_only_composition:
        log.info("Using the contest's A21-A40, and the bundled composition of N1-N182.")
        return [artificial, Source(bundled_path("natural-composition.tsv"))]
    if natural := natural_sequences():
        log.info("Using the contest's A21-A40 and N1-N182.")
        return [artificial, natural]
    log.warning(
        "Using only A21-A40: this model needs more than the bundled composition of N1-N182. "
        "Fetch those sequences with `make data`, or name your own Nat-model-data.txt."
    )
    return [artificial]
