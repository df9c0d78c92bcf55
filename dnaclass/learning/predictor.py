"""What the jobs see of a trained method: a predictor, and what only some predictors can do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io.records import Records
from dnaclass.io.stored import Stored
from dnaclass.io.texts import Texts
from dnaclass.kmers.contributions import KmerRule
from dnaclass.runtime.arrays import Flags, Floats, Ints, Rows
from dnaclass.runtime.lazy import bundle
from dnaclass.stats.attribution import NO_COLUMN, Largest, Rivals

Pooled = TypeVar("Pooled")
ByClass: TypeAlias = Callable[[Rows], Floats]  # for some records, a number for each class


@bundle
class Predictions:
    """What one method says of some records, before any threshold."""

    nearest: Ints  # NO_CLASS where there is no data
    confidence: Floats  # that `nearest` is right
    tied: Flags
    # Classes may be many, so these two are worked out only for the rows that are asked for.
    probabilities: ByClass
    distances: ByClass | None = None  # if --scores shows those instead
    is_outlier: Flags | None = None  # None leaves that to the model's test of composition
    # (records, ranks): that the lineage of `nearest` is right down to each rank.
    by_rank: Floats | None = None
    # From an `Aligner`: the number of the reference behind `nearest`, and the identity to it.
    reference: Ints | None = None
    identity: Floats | None = None
    candidates: ByClass | None = None  # a padded list of the classes that are at least as close
    logits: ByClass | None = None  # log probabilities but for a constant, before any smoothing

    def scores(self) -> Floats:
        return (self.distances or self.probabilities)(slice(None))

    def log_odds(self) -> Floats:
        """Of each class against the rest, which are summed apart so that nothing saturates."""
        logits = self.logits or (lambda rows: np.log(self.probabilities(rows).clip(1e-300)))
        padded = np.pad(logits(slice(None)), ((0, 0), (1, 1)), constant_values=-np.inf)
        with np.errstate(invalid="ignore"):  # NaN stands for no data
            before = np.logaddexp.accumulate(padded[:, :-2], axis=1)
            after = np.logaddexp.accumulate(padded[:, :1:-1], axis=1)[:, ::-1]
            return np.asarray(padded[:, 1:-1] - np.logaddexp(before, after))

    def __getitem__(self, rows: Ints) -> "Predictions":
        def taken(value: Any) -> Any:
            return (lambda asked: value(rows[asked])) if callable(value) else value[rows]

        return Predictions(**{k: taken(v) for k, v in vars(self).items() if v is not None})

    def detached(self) -> "Predictions":
        """Of a few records, holding nothing of the batch that they came from."""
        probabilities = self.probabilities(slice(None)).__getitem__
        return replace(self, probabilities=probabilities, candidates=None, logits=None)

    @staticmethod
    def merged(parts: Sequence["Predictions"], rows: Sequence[Any]) -> "Predictions":
        """Each part is of its `rows`, and those are every record once."""

        def joined(values: list[Any]) -> Any:
            if callable(values[0]):
                return lambda asked: joined([each(slice(None)) for each in values])[asked]
            return np.concatenate(values)[order]

        if len(parts) == 1:
            return parts[0]
        order = np.argsort(np.concatenate(rows))
        columns = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
        return Predictions(**{k: joined(v) for k, v in columns.items() if v[0] is not None})


class Predictor(Stored):
    """A trained method. Its `str` says what it goes by."""

    width: int  # about how many numbers predicting holds for each record

    def predict(self, mates: Sequence[Records]) -> Predictions:
        """Of single records, or of the two mates of each pair. Threads may call it at once."""
        raise NotImplementedError

    def explain(self, records: Records, most: int) -> "Attributions":
        """Why the nearest class won, in up to `most` named features for each record."""
        raise NotImplementedError

    def coordinates(self, records: Records) -> Floats:
        """What figures place the records by."""
        raise NotImplementedError


@bundle
class Abundances:
    """What a sample consists of. Classes that are not there have no records."""

    amounts: Floats  # (3, classes): the records, their bases, and the records with those unseen
    twins: Ints  # for each class: the first that the sample cannot tell from it
    is_whole: Flags  # the class matches enough of the sample to stand for all of it
    coverage: Floats  # (3, classes): depth, breadth and identity, or NaN
    remarks: list[tuple[int, str]]  # a class, and what matches it but is left unclassified


class Pool(Generic[Pooled]):
    """The evidence of all the records of a file or sample."""

    def measure(self, mates: Sequence[Records], copies: Ints) -> Any:
        """What some records add, each standing for `copies`. Threads may call it at once."""
        raise NotImplementedError

    def add(self, measured: Any) -> None:
        """Called in the order of the input."""
        raise NotImplementedError

    def result(self) -> Pooled:
        raise NotImplementedError


@runtime_checkable
class Pooling(Protocol):
    """A predictor that can call many records as one. Otherwise their votes call a file."""

    def pool(self) -> Pool[Predictions]: ...


@runtime_checkable
class Profiler(Protocol):
    """A predictor that can say more of a sample than the count of its calls does."""

    def sample(self) -> Pool[Abundances]: ...


@runtime_checkable
class Aligner(Protocol):
    """A predictor whose calls rest on references that it can name."""

    def reference_names(self, numbers: Ints) -> Texts: ...


def letters_of(records: Records, needed_by: object) -> Texts:
    if records.sequences is None:
        raise DnaclassError(f"a feature table cannot give {needed_by}. Give the sequences.")
    return records.sequences


@bundle
class Attributions:
    """Rows of `explain`, in the order of their records."""

    rows: Ints  # the record that each belongs to
    features: Texts
    values: Floats
    contributions: Floats
    # For each record: the runner-up's cost less the winner's, and the part that no feature moves.
    margins: Floats
    constants: Floats

    @classmethod
    def merged(cls, parts: Sequence["Attributions"], rows: Sequence[Any]) -> "Attributions":
        """As `Predictions.merged`."""
        if len(parts) == 1:
            return parts[0]
        owners = np.concatenate([own[p.rows] for own, p in zip(rows, parts, strict=True)])
        order, by_record = np.argsort(owners, kind="stable"), np.argsort(np.concatenate(rows))
        return cls(
            owners[order],
            Texts.concatenate([part.features for part in parts])[order],
            np.concatenate([part.values for part in parts])[order],
            np.concatenate([part.contributions for part in parts])[order],
            np.concatenate([part.margins for part in parts])[by_record],
            np.concatenate([part.constants for part in parts])[by_record],
        )

    @classmethod
    def of(cls, found: Largest, rivals: Rivals, names: Callable[[Ints], Texts]) -> "Attributions":
        is_named = (found.columns != NO_COLUMN) & ~np.isnan(rivals.margins)[:, None]
        return cls(
            np.nonzero(is_named)[0], names(found.columns[is_named]), found.values[is_named],
            found.contributions[is_named], rivals.margins, rivals.margins - found.totals,
        )  # fmt: skip

    @classmethod
    def of_kmers(
        cls, rules: Sequence[KmerRule], sequences: Texts, rivals: Rivals, most: int
    ) -> "Attributions":
        parts = [cls.of(r.largest(sequences, rivals, most), rivals, r.blocks.names) for r in rules]
        if len(parts) == 1:
            return parts[0]
        whole = cls.merged(parts, [np.arange(len(sequences))] * len(parts))
        order = np.lexsort([-np.abs(whole.contributions), whole.rows])
        order = order[np.arange(len(order)) - whole.rows.searchsorted(whole.rows) < most]
        constants = rivals.margins - sum(part.margins - part.constants for part in parts)
        listed = whole.features[order], whole.values[order], whole.contributions[order]
        return cls(whole.rows[order], *listed, rivals.margins, constants)
