"""What a family of methods provides, and what training gives it to learn from.

A family offers learners, a learner fits scorers, a scorer gives records their costs, and a
calibration turns costs into verdicts.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.families.anatomy import Anatomy
from dnaclass.families.reasons import Reasons as Reasons
from dnaclass.features.columns import Space
from dnaclass.features.examples import Examples
from dnaclass.features.records import Records
from dnaclass.features.word_shares import WordRule
from dnaclass.formats.stored import Stored
from dnaclass.labels.taxonomy import Taxonomy
from dnaclass.numerics.attribution import Rivals
from dnaclass.numerics.confidence import POSTERIOR
from dnaclass.runtime.arrays import Flags, Floats, Ints, row_slices
from dnaclass.runtime.bundles import bundle
from dnaclass.settings import TrainOptions

FOREIGN, UNTESTED, PROVEN = -1, 0, 1


@bundle
class Verdicts:
    """What one method says of some records, before any threshold."""

    nearest: Ints  # NO_CLASS where there is no data
    confidence: Floats  # that `nearest` is right
    tied: Flags
    # FOREIGN makes an outlier. Only the UNTESTED go on to the model's own outlier test.
    membership: Ints | None = None
    # (records, ranks): that the lineage of `nearest` is right down to each rank. Without it, the
    # probabilities of the classes are added up.
    by_rank: Floats | None = None
    # (records, a few): the classes that fit a tied record equally, then NO_CLASS.
    equals: Ints | None = None
    # How much of the record is matched by words of the model, from 0 to 1, if the family matches.
    support: Floats | None = None
    # (records, classes). The model fills these in from the calibration, for jobs that want them.
    scores: Floats | None = None
    probabilities: Floats | None = None


class Scorer(Stored):
    """Records to costs: as a rule one for each class, the least for the nearest, NaN for no data.

    A scorer that shortlists the classes gives columns of its own, the same number for every record.
    It then overrides `nearest`, and its learner gives the calibration that reads them.
    """

    strand = "both"  # or "forward", if a reverse complement may get another answer
    can_tally = True  # otherwise a file is called by its single records
    width: int  # about how many numbers scoring holds for each record

    @property
    def features(self) -> Space | None:
        """The dense features, if `costs_at` can score those in place of the records."""
        return None

    def costs_at(self, features: Floats) -> Floats:
        raise NotImplementedError

    def costs(self, records: Records) -> Floats:
        if records.sequences is None:
            raise DnaclassError(f"a feature table cannot give {self}. Give the sequences.")
        return self.costs_of(self.tally(records))

    def tally(self, records: Records) -> Floats:
        """Halfway to the costs: numbers that add up over the mates of a pair or over a file."""
        raise NotImplementedError

    def costs_of(self, tally: Floats) -> Floats:
        raise NotImplementedError

    def pair_costs(self, first: Records, second: Records) -> Floats:
        """Under a forward scorer, `second` has already been turned to the strand of `first`."""
        return self.costs_of(self.tally(first) + self.tally(second))

    def costs_in_slices(self, records: Records) -> Floats:
        slices = row_slices(len(records), self.width) or [slice(0)]
        return np.concatenate([self.costs(records[rows]) for rows in slices])

    @staticmethod
    def nearest(costs: Floats) -> Ints:
        """Negative for a tie or no data."""
        decision = POSTERIOR.decide(costs, np.ones(len(costs), np.int64))
        return np.where(decision.tied, -1, decision.nearest)

    def plane_features(self, records: Records) -> Floats:
        """What records are drawn by: dense features, or else their class scores and GC content."""
        if self.features:
            return self.features.measure(records)
        costs, bases = self.costs(records), records.values
        gc = (bases[:, 1] + bases[:, 2]) / np.maximum(bases.sum(axis=1), 1)
        return np.column_stack([costs.mean(axis=1, keepdims=True) - costs, gc])

    def explain(self, records: Records, most: int) -> Reasons:
        """Why the nearest class won, in up to `most` named features for each record."""
        rivals = Rivals.of(self.costs(records))
        if not (rules := self.word_rules()):
            raise DnaclassError(f"{self} cannot be explained.")
        return Reasons.of_words(rules, records.letters, rivals, most)

    def word_rules(self) -> list[WordRule]:
        """Its costs as sums over words, if they are such."""
        return []


class Calibration(Stored):
    """Reads a scorer's costs. `lengths` are in bases, and negative where unknown."""

    min_confidence = 0.0  # the default of --min-confidence
    gives_ranks = False  # its verdicts have `by_rank` whenever the classes are lineages
    gives_posteriors = True  # as its scores, rather than distances

    def verdicts(self, costs: Floats, lengths: Ints) -> Verdicts:
        raise NotImplementedError

    def membership_of_rows(self, costs: Floats, lengths: Ints) -> Ints | None:
        """For the rows of a table, which have no bases to test."""
        return None

    def probabilities(self, costs: Floats, lengths: Ints) -> Floats:
        """Shape (records, classes). Each row sums to 1."""
        raise NotImplementedError

    def scores(self, costs: Floats, lengths: Ints) -> Floats:
        """What --scores shows for each class."""
        return self.probabilities(costs, lengths)


@bundle
class View:
    """Examples to hold out, as they are or cut to one length."""

    examples: Examples
    length: int  # the usual one


@bundle
class HeldOut:
    """The costs of a view's examples, each from a fit without its fold. NaN if there was none."""

    view: View
    costs: Floats
    calls: Ints  # the scorer's `nearest`
    judgeable: Flags  # the example has costs, and its class has examples in another fold


class Learner:
    """Fits some methods of one family on one training set."""

    methods: list[str]
    can_fit_in_parallel = True
    gives_posteriors = False  # --scores shows probabilities, and not the roots of the costs
    tests_membership = False  # its verdicts leave nothing UNTESTED, so no Markov chains are fitted
    exact_methods: Sequence[str] = ()  # their costs are -2 log posteriors, and need no calibrating
    options_used = frozenset(["prior"])  # of those for estimation; training warns of the others
    scheme = ""  # how its records are held out, if not by the planned folds
    is_simulated = False  # its views are made from the very records that it was fitted on

    def fit(self, without: int | None) -> dict[str, Scorer]:
        """A scorer for each method, from all examples but those of the fold `without`."""
        raise NotImplementedError

    def anatomy(self) -> Anatomy | None:
        """Of the fit on all examples, which comes first. Remarks go to `TrainingSet.note`."""
        return None

    def views(self, usual: Callable[[], list[View]]) -> list[View]:
        """What to hold out, from short to long. By default, the sample's crops and then itself."""
        return usual()

    def shortcut(self, method: str, view: View) -> Floats | None:
        """Held-out costs without refitting, if there is a way. Rows of NaN get a refit."""
        return None

    def calibration(self, method: str, held_out: Sequence[HeldOut]) -> Calibration | None:
        """None asks for the usual one: a softmax whose sharpness depends on length."""
        return None


class TrainingSet:
    """The labelled input, which can be read again and again, and what training does with it."""

    classes: list[str]
    taxonomy: Taxonomy
    sizes: Ints  # the examples of each class
    priors: Floats
    space: Space
    has_sequences: bool
    bases: int
    common_length: int | None  # the one length of all the examples
    piece_length: int | None  # if any record was cut
    fold_count: int
    leaves_one_out: bool
    options: TrainOptions
    sample: Examples  # all the examples if they are few, and always some of every class

    @property
    def count(self) -> int:
        return int(self.sizes.sum())

    def __iter__(self) -> Iterator[Examples]:
        """Batches of examples: the records, long ones in pieces. Threads may each iterate."""
        raise NotImplementedError

    def wholes(self) -> Iterator[tuple[int, Examples]]:
        """Batches of the uncut records, each with the index of its input."""
        raise NotImplementedError

    def drawn(self, most: int) -> Examples:
        """All the examples, or about `most` of them at random, with some from every class."""
        raise NotImplementedError

    def narrowed(self, examples: Examples) -> "TrainingSet":
        """The same classes and options, with only these examples."""
        raise NotImplementedError

    def stretches(self, length: int) -> Examples:
        """Pieces of a length beyond `piece_length`, each within one fold."""
        raise NotImplementedError

    def note(self, text: str, is_warning: bool = False) -> None:
        """Something that training did or found, for its summary and for `inspect`."""
        raise NotImplementedError

    def hold_out(self, learner: Learner, views: Sequence[View]) -> dict[str, list[HeldOut]]:
        """The one held-out loop: for each of the learner's methods, each view's costs."""
        raise NotImplementedError

    def general(self) -> Learner:
        """The best of the candidates of --auto, if one must serve every length."""
        raise NotImplementedError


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


def strands_of(options: TrainOptions) -> list[tuple[str, float]]:
    """The strands for a named method to try, with their prices.

    A forward rule is wrong on the other strand without a word, so it must be much better.
    """
    return [(options.strand, 0.0)] if options.strand else [("both", 0.0), ("forward", 0.15)]


class Family:
    """All of one method. A family's module names an instance FAMILY."""

    keeps_genes_whole = False  # it is offered gene-sized records uncut, whatever lies among them
    is_quick_to_refit = False  # so leave-one-out is the default on more records

    def serves(self, method: str, options: TrainOptions) -> bool:
        """Asked for the methods on its line of the registry, since families may share a name."""
        return True

    def named(self, methods: list[str], data: TrainingSet) -> list[Candidate]:
        """For --method. The search picks among several, and the first wins ties."""
        raise NotImplementedError

    def check_size(self, method: str, data: TrainingSet) -> None:
        """Raise TooLargeError before any work, if the method would pass a limit."""

    def candidates(self, data: TrainingSet) -> list[Candidate]:
        """What it offers --auto."""
        return []

    def leader(self, data: TrainingSet) -> Learner | None:
        """Asked first by --auto. A family whose evidence the classes show takes over from it."""
        return None
