"""What a method for patterns provides: candidates give learners, which fit scorers of costs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io.bases import ungapped
from dnaclass.io.records import Records, stretches
from dnaclass.io.stored import Stored
from dnaclass.io.texts import Texts
from dnaclass.kmers.contributions import KmerRule
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import View
from dnaclass.learning.facts import FitSummary
from dnaclass.learning.features import Space
from dnaclass.learning.motifs import STRETCH, best_stretches
from dnaclass.learning.predictor import Attributions, letters_of
from dnaclass.runtime.arrays import Floats, row_slices
from dnaclass.runtime.lazy import bundle
from dnaclass.settings import TrainOptions
from dnaclass.stats.attribution import Rivals
from dnaclass.stats.rules import Rule


class Scorer(Stored):
    """Gives each record a cost for each class: the least for the nearest, and NaN for no data."""

    strand = "both"  # or "forward", if a reverse complement may get another answer
    width: int  # about how many numbers scoring holds for each record
    features: Space | None = None  # the dense ones, if it has any
    rule: Rule  # on those

    def costs(self, records: Records) -> Floats:
        letters_of(records, self)
        return self.costs_of(self.tally(records))

    def tally(self, records: Records) -> Floats:
        """Halfway to the costs: numbers that add up over the mates of a pair or over a file."""
        raise NotImplementedError

    def costs_of(self, tally: Floats) -> Floats:
        raise NotImplementedError

    def costs_in_slices(self, records: Records) -> Floats:
        slices = row_slices(len(records), self.width) or [slice(0)]
        return np.concatenate([self.costs(records[rows]) for rows in slices])

    def explain(self, records: Records, most: int) -> Attributions:
        """By k-mers if it is a sum over them, else by the stretches whose bases count most."""
        rivals = Rivals.of(self.costs(records))
        if rules := self.kmer_rules():
            return Attributions.of_kmers(rules, records.letters, rivals, most)
        records = replace(records, sequences=ungapped(records.letters))
        shares = self.by_base(records, rivals)
        rows, starts, sums = best_stretches(shares, records.lengths, most)
        words = stretches(records.letters, rows, starts, starts + STRETCH).strings()
        names = (f"{w.upper()}@{at + 1}" for w, at in zip(words, starts.tolist(), strict=True))
        totals = np.bincount(np.arange(len(records)).repeat(records.lengths), shares, len(records))
        margins = rivals.margins
        return Attributions(rows, Texts.of(names), starts + 1.0, sums, margins, margins - totals)

    def by_base(self, records: Records, rivals: Rivals) -> Floats:
        """Each base's share in the winner's lead, for ungapped records, back to back."""
        if not (rules := self.kmer_rules()):
            raise DnaclassError(
                f"{self} is no sum over words, so it has no share for each base. Name a linear "
                "method such as fisher, or motifs."
            )
        letters = Texts.concatenate([records.letters])
        return reduce(np.add, (rule.by_base(letters, rivals) for rule in rules))

    def kmer_rules(self) -> list[KmerRule]:
        """Its costs as sums over k-mers, if they are such."""
        return []


class Learner:
    """Fits some methods on one training set."""

    methods: list[str]
    can_fit_in_parallel = True
    gives_posteriors = False  # --scores shows probabilities, and not the roots of the costs
    depends_on_length = False  # its features mean something else in records of another length
    exact_methods: Sequence[str] = ()  # their costs are -2 log posteriors, and need no calibrating
    options_used = frozenset(["prior"])  # of those for estimation; training warns of the others

    def fit(self, without: int | None) -> dict[str, Scorer]:
        """A scorer for each method, from all examples but those of the fold `without`."""
        raise NotImplementedError

    def summary(self) -> FitSummary | None:
        """Of the fit on all examples, which comes first. Remarks go to `TrainingSet.note`."""
        return None

    def views(self, usual: list[View]) -> list[View]:
        """What to hold out, from short to long."""
        return usual

    def shortcut(self, method: str, view: View, costs: Floats) -> None:
        """Fill in held-out costs without refitting, if possible. Rows left NaN get a refit."""


@bundle
class Candidate:
    """A way to learn that the search can try."""

    method: str
    features: str
    # From the most to the least regularised; the search stops when one does worse than the last.
    # Raises TooLargeError.
    learners: Callable[[TrainingSet], Sequence[Learner]]
    price: float = 0.0  # the share of the loss that it must save to be worth its slowness or risk
    only_length: int | None = None  # of the records that it can score
    is_slow: bool = (
        False  # --auto tries it last, with positions only if those have proved to matter
    )


def strands_of(options: TrainOptions) -> list[tuple[str, float]]:
    """The strands for a named method to try, with their prices.

    A forward rule is wrong on the other strand without a word, so it must be much better.
    """
    return [(options.strand, 0.0)] if options.strand else [("both", 0.0), ("forward", 0.15)]
